//! Stock node images: SSM's public parameters, and the releases that EKS accepts.

use jiff::Timestamp;

use super::World;
use crate::{
    base::{Minor, hash, numbers},
    scenario::{Fault, ParameterValue},
};

const AMI_TYPES: &str = "AL2_x86_64 AL2_x86_64_GPU AL2_ARM_64 AL2023_x86_64_STANDARD AL2023_x86_64_NVIDIA \
    AL2023_x86_64_NEURON AL2023_ARM_64_STANDARD AL2023_ARM_64_NVIDIA BOTTLEROCKET_x86_64 BOTTLEROCKET_x86_64_FIPS \
    BOTTLEROCKET_x86_64_NVIDIA BOTTLEROCKET_x86_64_NVIDIA_FIPS BOTTLEROCKET_ARM_64 BOTTLEROCKET_ARM_64_FIPS \
    BOTTLEROCKET_ARM_64_NVIDIA BOTTLEROCKET_ARM_64_NVIDIA_FIPS WINDOWS_CORE_2019_x86_64 WINDOWS_CORE_2022_x86_64 \
    WINDOWS_CORE_2025_x86_64 WINDOWS_FULL_2019_x86_64 WINDOWS_FULL_2022_x86_64 WINDOWS_FULL_2025_x86_64";

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub(crate) value: String,
    pub(crate) modified: Timestamp,
}

/// Where one type's images for one version are published.
enum Publication {
    AmazonLinux(String),
    Bottlerocket(String),
    Windows(String),
}

fn publication(ami_type: &str, version: Minor) -> Option<Publication> {
    AMI_TYPES.split_whitespace().find(|known| *known == ami_type)?;
    let words = ami_type.replace("x86_64", "x86").replace("ARM_64", "arm64").to_lowercase();
    let words: Vec<_> = words.split('_').map(|word| if word == "x86" { "x86_64" } else { word }).collect();
    let linux = |name: String| {
        Publication::AmazonLinux(format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-{name}"))
    };
    match words[..] {
        ["al2", ..] if version > Minor(32) => None,
        ["al2", "x86_64"] => Some(linux("2".to_owned())),
        ["al2", .., variant] => Some(linux(format!("2-{variant}"))),
        ["al2023", architecture, variant] => Some(linux(format!("2023/{architecture}/{variant}"))),
        ["bottlerocket", architecture, ref flavours @ ..] => {
            let flavours: String = flavours.iter().flat_map(|flavour| ["-", flavour]).collect();
            Some(Publication::Bottlerocket(format!(
                "/aws/service/bottlerocket/aws-k8s-{version}{flavours}/{architecture}"
            )))
        }
        ["windows", _, "2025", _] if version < Minor(35) => None,
        ["windows", edition, year, _] => {
            let edition = if edition == "core" { "Core" } else { "Full" };
            let name = format!("Windows_Server-{year}-English-{edition}-EKS_Optimized-{version}");
            Some(Publication::Windows(format!("/aws/service/ami-windows-latest/{name}")))
        }
        _ => None,
    }
}

/// Orders the releases of one type.
pub(crate) fn release_rank(ami_type: &str, release: &str) -> Vec<u64> {
    let (version, suffix) = release.split_once('-').unwrap_or((release, ""));
    numbers(if ami_type.starts_with("BOTTLEROCKET") { version } else { suffix })
}

impl World {
    /// Publishes a month-old recommended release, and one before it, for every type and version.
    pub(crate) fn publish_parameters(&mut self) {
        let (new, old) = (self.days_ago(30), self.days_ago(90));
        let versions = if self.scenario.no_other_parameters { Vec::new() } else { self.minors().collect() };
        for (ami_type, version) in
            versions.into_iter().flat_map(|version| AMI_TYPES.split_whitespace().map(move |it| (it, version)))
        {
            match publication(ami_type, version) {
                Some(Publication::AmazonLinux(path)) => {
                    let release = |patch, date: Timestamp| format!("{version}.{patch}-{}", date.strftime("%Y%m%d"));
                    let variant = path
                        .split_once("-2023/")
                        .map(|(_, it)| format!("al2023-{}-", it.replace('/', "-")))
                        .unwrap_or_default();
                    let folder = |date: Timestamp| {
                        format!("{path}/amazon-eks-node-{variant}{version}-v{}", date.strftime("%Y%m%d"))
                    };
                    self.publish(
                        &format!("{path}/recommended"),
                        Some(("release_version", &release(9, new))),
                        new,
                        &path,
                    );
                    self.publish(&folder(new), Some(("release_version", &release(9, new))), new, &path);
                    self.publish(&folder(old), Some(("release_version", &release(7, old))), old, &path);
                }
                Some(Publication::Bottlerocket(path)) => {
                    for (folder, release, date) in [
                        ("latest", "1.52.0-b7ac6e1a", new),
                        ("1.52.0", "1.52.0-b7ac6e1a", new),
                        ("1.50.0", "1.50.0-3c8e11f4", old),
                    ] {
                        self.publish(&format!("{path}/{folder}"), Some(("image_version", release)), date, &path);
                    }
                }
                Some(Publication::Windows(path)) => self.publish(&path, None, new, &path),
                None => {}
            }
        }
        for (name, given) in self.scenario.parameters.clone() {
            match given {
                None => self.region.parameters.remove(&name),
                Some(ParameterValue::MonthOld(value)) => {
                    self.region.parameters.insert(name, Parameter { value, modified: new })
                }
                Some(ParameterValue::Dated { value, last_modified_date: modified }) => {
                    self.region.parameters.insert(name, Parameter { value, modified })
                }
            };
        }
    }

    fn publish(&mut self, folder: &str, release: Option<(&str, &str)>, modified: Timestamp, publication: &str) {
        let ami = format!("ami-0{}", hash(format!("{publication}{modified}"), 16));
        for (leaf, value) in release.into_iter().chain([("image_id", ami.as_str())]) {
            self.region.parameters.insert(format!("{folder}/{leaf}"), Parameter { value: value.to_owned(), modified });
        }
        let is_as_json = self.has_fault(|fault| matches!(fault, Fault::DatedImagesAsJson(true)));
        if let Some(("release_version", release)) = release
            && is_as_json
            && !folder.ends_with("/recommended")
        {
            self.region.parameters.remove(&format!("{folder}/release_version"));
            let value =
                serde_json::json!({"schema_version": "2", "image_id": ami, "release_version": release}).to_string();
            self.region.parameters.insert(folder.to_owned(), Parameter { value, modified });
        }
    }

    /// Each release on the type's shelf with its AMI, the recommended one first.
    fn published_releases(&self, ami_type: &str, version: Minor) -> Vec<(String, String)> {
        let (path, leaf, first) = match publication(ami_type, version) {
            None => return Vec::new(),
            Some(Publication::AmazonLinux(path)) => (path, "/release_version", "/recommended"),
            Some(Publication::Bottlerocket(path)) => (path, "/image_version", "/latest"),
            Some(Publication::Windows(path)) => {
                let release =
                    |it: &Parameter| (format!("{version}-{}", it.modified.strftime("%Y.%m.%d")), it.value.clone());
                return Vec::from_iter(self.region.parameters.get(&format!("{path}/image_id")).map(release));
            }
        };
        let below = self.parameters_below(&path);
        let in_json = |text: &str| {
            Some(serde_json::from_str::<serde_json::Value>(text).ok()?["release_version"].as_str()?.to_owned())
        };
        let mut found: Vec<_> = below
            .filter_map(|(name, Parameter { value, .. })| match name.strip_suffix(leaf) {
                Some(folder) => Some((folder, value.clone())),
                None => Some((name.as_str(), in_json(value)?)),
            })
            .collect();
        found.retain(|(_, release)| leaf == "/image_version" || Minor::within(release) == Some(version));
        found.sort_by_key(|(folder, release)| {
            std::cmp::Reverse((folder.ends_with(first), release_rank(ami_type, release)))
        });
        let ami = |folder| {
            self.region.parameters.get(&format!("{folder}/image_id")).map_or_else(String::new, |it| it.value.clone())
        };
        found.into_iter().map(|(folder, release)| (release, ami(folder))).collect()
    }

    /// The parameters of the node groups' own shelves. A scenario that starts later would get other defaults.
    pub(crate) fn parameters_in_use(&self) -> impl Iterator<Item = (String, Option<ParameterValue>)> {
        let publications =
            self.cluster.nodegroups.iter().filter_map(|group| publication(&group.ami_type, group.version?));
        publications.flat_map(
            |(Publication::AmazonLinux(path) | Publication::Bottlerocket(path) | Publication::Windows(path))| {
                self.parameters_below(&path).map(|(name, Parameter { value, modified })| {
                    (name.clone(), Some(ParameterValue::Dated { value: value.clone(), last_modified_date: *modified }))
                })
            },
        )
    }

    pub(crate) fn published_versions(&self) -> impl Iterator<Item = (String, Option<ParameterValue>)> {
        let below = self.parameters_below("/eks-stepup/versions");
        below.map(|(name, it)| (name.clone(), Some(ParameterValue::MonthOld(it.value.clone()))))
    }

    pub(crate) fn parameters_below<'a>(
        &'a self,
        path: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Parameter)> + use<'a> {
        let prefix = format!("{}/", path.trim_end_matches('/'));
        self.region.parameters.range(prefix.clone()..).take_while(move |(name, _)| name.starts_with(&prefix))
    }

    /// What EKS accepts for this type and version. The first is what it chooses by itself.
    pub(crate) fn accepted_releases(&self, ami_type: &str, version: Minor) -> Vec<String> {
        if let Some(given) = self.scenario.releases.get(ami_type).and_then(|versions| versions.get(&version)) {
            return given.clone();
        }
        if ami_type != "CUSTOM" && !AMI_TYPES.split_whitespace().any(|known| known == ami_type) {
            // A type newer than the simulator.
            return vec![format!("{version}.9-{}", self.days_ago(30).strftime("%Y%m%d"))];
        }
        self.published_releases(ami_type, version).into_iter().map(|(release, _)| release).collect()
    }

    pub(crate) fn ami_of(&self, ami_type: &str, version: Minor, release: &str) -> String {
        match self
            .published_releases(ami_type, version)
            .into_iter()
            .find(|(published_releases, _)| published_releases == release)
        {
            Some((_, ami)) => ami,
            None if ami_type == "CUSTOM" => release.to_owned(),
            None => format!("ami-0{}", hash(format!("{ami_type}{version}{release}"), 16)),
        }
    }
}
