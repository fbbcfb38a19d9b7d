//! EKS's add-on catalogue, and the registries that hold the add-ons' images.

use super::{World, workloads::split_image};
use crate::{
    base::{Minor, hash},
    scenario::AddonOffer,
};

/// The add-ons that every cluster starts with: name, workload kind, workload and repository.
pub(crate) const DEFAULT_ADDONS: [(&str, &str, &str, &str); 3] = [
    ("kube-proxy", "DaemonSet", "kube-proxy", "eks/kube-proxy"),
    ("coredns", "Deployment", "coredns", "eks/coredns"),
    ("vpc-cni", "DaemonSet", "aws-node", "amazon-k8s-cni"),
];

pub(crate) struct CatalogueEntry {
    pub(crate) version: String,
    pub(crate) is_default: bool,
}

fn kube_proxy(minor: Minor) -> String {
    let (patch, build) = match minor.0 {
        32 => (13, 65),
        33 => (10, 62),
        34 => (6, 62),
        35 => (3, 62),
        36 => (0, 58),
        37 => (0, 32),
        _ => (14, 20),
    };
    format!("v{minor}.{patch}-eksbuild.{build}")
}

fn coredns(minor: Minor) -> String {
    match minor.0 {
        ..=32 => "v1.11.4-eksbuild.48",
        33 | 34 => "v1.13.2-eksbuild.19",
        _ => "v1.14.3-eksbuild.11",
    }
    .to_owned()
}

/// The tag under which EKS publishes an add-on version. kube-proxy's were minimal ones until 1.34.
pub(crate) fn tag_of(addon: &str, version: &str) -> String {
    let is_minimal = addon == "kube-proxy" && Minor::within(version) < Some(Minor(34));
    if is_minimal { version.replace("-eksbuild", "-minimal-eksbuild") } else { version.to_owned() }
}

impl World {
    pub(crate) fn catalogue(&self, addon: &str, minor: Minor) -> Vec<CatalogueEntry> {
        let given = self.region.addon_versions.get(addon).and_then(|minors| minors.get(&minor));
        let offers = given.cloned().unwrap_or_else(|| self.default_catalogue(addon, minor));
        let flagged = offers.iter().position(|offer| matches!(offer, AddonOffer::Flagged { default: true, .. }));
        let offer = |(index, offer): (usize, &AddonOffer)| CatalogueEntry {
            version: offer.version().to_owned(),
            is_default: index == flagged.unwrap_or(0),
        };
        offers.iter().enumerate().map(offer).collect()
    }

    /// Unless the scenario says otherwise, any configuration will do.
    pub(crate) fn addon_schema(&self, addon: &str, version: &str) -> serde_json::Value {
        let given = self.scenario.addon_schemas.get(addon).and_then(|versions| versions.get(version));
        given.cloned().unwrap_or_else(|| serde_json::json!({}))
    }

    fn default_catalogue(&self, addon: &str, minor: Minor) -> Vec<AddonOffer> {
        let mut versions = match addon {
            "kube-proxy" => vec![kube_proxy(minor), kube_proxy(minor.back(1)), format!("v{minor}.0-eksbuild.2")],
            "coredns" => vec![coredns(minor), coredns(minor.back(1))],
            "vpc-cni" => (9..=21).rev().map(|minor| format!("v1.{minor}.1-eksbuild.1")).collect(),
            _ => Vec::new(),
        };
        // What is installed is compatible, unless the scenario says otherwise.
        let installed = self.cluster.addon(addon).map(|it| it.addon_version.clone()).filter(|it| !it.is_empty());
        versions.extend(
            installed
                .filter(|it| !versions.contains(it) && (addon != "kube-proxy" || Minor::within(it) <= Some(minor))),
        );
        versions.dedup();
        versions.into_iter().map(AddonOffer::Plain).collect()
    }

    /// Fixes the default catalogues, which must not move with the installed versions.
    pub(crate) fn publish_catalogues(&mut self) {
        let installed = self.cluster.addons.iter().map(|addon| addon.addon_name.clone());
        for addon in installed.collect::<Vec<_>>() {
            for minor in self.minors() {
                let default = self.default_catalogue(&addon, minor);
                self.region.addon_versions.entry(addon.clone()).or_default().entry(minor).or_insert(default);
            }
        }
    }

    /// The URI of one of EKS's repositories in this region.
    pub(crate) fn eks_repository(&self, name: &str) -> String {
        let account = match self.region.name.as_str() {
            "af-south-1" => "877085696533",
            "ap-east-1" => "800184023465",
            "cn-north-1" => "918309763551",
            "cn-northwest-1" => "961992271922",
            "eu-south-1" => "590381155156",
            "me-south-1" => "558608220178",
            "us-gov-east-1" => "151742754352",
            "us-gov-west-1" => "013241004608",
            _ => "602401143452",
        };
        repository_uri(account, &self.region.name, name)
    }

    /// The tags that a node could pull. `None` for a repository that the simulator knows nothing about.
    pub(crate) fn tags(&self, repository: &str) -> Option<Vec<String>> {
        if let Some(given) = self.scenario.registry.get(repository) {
            return Some(given.clone());
        }
        let last_segment = |path: &'_ str| path.rsplit('/').next().map(str::to_owned);
        let published =
            DEFAULT_ADDONS.iter().map(|&(addon, .., name)| (addon, name)).chain([("vpc-cni", "amazon-k8s-cni-init")]);
        let (addon, name) = published.into_iter().find(|(_, name)| last_segment(name) == last_segment(repository))?;
        // Anything else of the same name is a complete mirror.
        let published = self.scenario.registry.get(&self.eks_repository(name)).cloned();
        Some(published.unwrap_or_else(|| {
            let offers = self.minors().flat_map(|minor| self.catalogue(addon, minor));
            let tags: Vec<_> = offers.map(|offer| tag_of(addon, &offer.version)).collect();
            if addon != "vpc-cni" {
                return tags;
            }
            // The CNI's own releases are there too, beside EKS's builds of them.
            let releases = tags.iter().filter_map(|tag| Some(tag.split_once('-')?.0.to_owned()));
            releases.chain(tags.clone()).collect()
        }))
    }

    pub(crate) fn image_exists(&self, image: &str) -> bool {
        let (repository, tag, digest) = split_image(image);
        self.cluster.running_images.contains(image)
            || self.tags(repository).is_none_or(|tags| match digest {
                Some(digest) => tags.iter().any(|tag| digest_of(tag) == digest),
                None => tags.iter().any(|known| known == tag),
            })
    }

    /// Whether the registry's API reports the image. A pull-through cache holds only what has been pulled.
    pub(crate) fn image_is_listed(&self, image: &str) -> bool {
        self.cluster.running_images.contains(image) || (!self.is_cache(image) && self.image_exists(image))
    }

    pub(crate) fn is_cache(&self, image: &str) -> bool {
        let path = image.split_once('/').map_or("", |(_, path)| path);
        image.starts_with(&self.region.account)
            && self.scenario.pull_through_caches.iter().any(|it| path.starts_with(&format!("{it}/")))
    }
}

pub(crate) fn repository_uri(account: &str, region: &str, name: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("{account}.dkr.ecr.{region}.{domain}/{name}")
}

pub(crate) fn digest_of(tag: &str) -> String {
    format!("sha256:{}", hash(tag, 64))
}
