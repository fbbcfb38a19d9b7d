//! Resolving an EC2NodeClass's `amiSelectorTerms` to the AMIs in its status.

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::made_up_image;
use crate::{
    base::{Json, Minor, hash},
    model::{Key, World, kubelet_of, pool_of},
};

/// An AMI, with what is known of it.
struct Found {
    id: String,
    name: String,
    kubelet: Option<Minor>,
}

/// The paths of an alias's parameters at `version`, for x86 and for Arm.
fn parameters(alias: &str, version: Minor) -> Vec<String> {
    let (family, release) = alias.split_once('@').unwrap_or((alias, "latest"));
    let folder =
        |name: &str| if release == "latest" { "recommended".to_owned() } else { format!("{name}-{version}-{release}") };
    let eks = format!("/aws/service/eks/optimized-ami/{version}/amazon-linux");
    let path = |cpu: &str| match family {
        "al2023" => format!("{eks}-2023/{cpu}/standard/{}", folder(&format!("amazon-eks-node-al2023-{cpu}-standard"))),
        "al2" if cpu == "arm64" => format!("{eks}-2-arm64/{}", folder("amazon-eks-arm64-node")),
        "al2" => format!("{eks}-2/{}", folder("amazon-eks-node")),
        "bottlerocket" => {
            format!("/aws/service/bottlerocket/aws-k8s-{version}/{cpu}/{}", release.trim_start_matches('v'))
        }
        _ => format!(
            "/aws/service/ami-windows-latest/Windows_Server-{}-English-Core-EKS_Optimized-{version}",
            family.trim_start_matches("windows")
        ),
    };
    vec![path("x86_64") + "/image_id", path("arm64") + "/image_id"]
}

fn alias_of(class: &Value) -> Option<&str> {
    class["spec"]["amiSelectorTerms"][0]["alias"].as_str()
}

impl World {
    /// Auto Mode's nodes have none.
    pub(super) fn class_of(&self, node: &Value) -> Option<&Value> {
        let reference = &self.pool_spec(pool_of(node))["template"]["spec"]["nodeClassRef"];
        let key = Key::new("ec2nodeclasses", "", reference.text("/name"));
        self.cluster.objects.get(&key).filter(|_| reference["kind"] == "EC2NodeClass")
    }

    /// The AMI and the kubelet of a new node like this one, unless its class has no image.
    pub(super) fn image_for(&self, node: &Value) -> Option<(String, Minor)> {
        let Some(class) = self.class_of(node) else {
            return Some((made_up_image(self.auto_version()), self.auto_version()));
        };
        let is_arm = node["metadata"]["labels"]["kubernetes.io/arch"] == "arm64";
        let fits = |image: &&Value| ["arm64", "aarch64"].iter().any(|it| image.text("/name").contains(it)) == is_arm;
        let images = class.list("/status/amis");
        let id = images.iter().find(fits).or(images.first())?.text("/id");
        Some((id.to_owned(), *self.cluster.karpenter.kubelets.get(id)?))
    }

    /// Auto Mode may be slow to follow an upgrade, but EKS never lets its nodes be ahead of a rollback.
    fn auto_version(&self) -> Minor {
        self.karpenter_version().min(self.cluster.control_plane.version)
    }

    pub(super) fn has_drifted(&self, node: &Value) -> bool {
        let Some(class) = self.class_of(node) else { return kubelet_of(node) != Some(self.auto_version()) };
        let images = class.list("/status/amis");
        !images.is_empty() && images.iter().all(|image| image["id"] != self.claimed_image(node))
    }

    /// The kubelet that the class gives new nodes once Karpenter knows the cluster to be at `version`.
    pub(super) fn kubelet_at(&self, class: &Value, version: Minor) -> Option<Minor> {
        let is_published = |alias| parameters(alias, version).iter().any(|it| self.region.parameters.contains_key(it));
        if alias_of(class).is_some_and(is_published) {
            return Some(version);
        }
        self.cluster.karpenter.kubelets.get(class.text("/status/amis/0/id")).copied()
    }

    pub(super) fn resolve_class(&mut self, key: &Key) {
        let Some(mut class) = self.cluster.objects.get(key).cloned() else { return };
        let version = self.karpenter_version();
        let mut found: Vec<_> =
            class.list("/spec/amiSelectorTerms").iter().flat_map(|it| self.find(it, version)).collect();
        let is_refused = alias_of(&class).is_some_and(|alias| alias.starts_with("al2@")) && version > Minor(32);
        if found.is_empty() && !is_refused {
            // An alias that is not published is an error, which leaves the status as it is. A scenario's class has had one.
            let kept = class
                .list("/status/amis")
                .iter()
                .map(|it| Found { name: it.text("/name").to_owned(), ..self.describe(it.text("/id")) });
            found = kept.collect();
            if found.is_empty() {
                found.push(self.describe(&format!("ami-0{}", hash(class["spec"].to_string(), 16))));
            }
        }
        let is_first = !self.cluster.karpenter.kubelets.contains_key(class.text("/status/amis/0/id"));
        let is_member = |node: &&Value| self.class_of(node).is_some_and(|it| Key::of(it) == *key);
        let in_use = if is_first { self.nodes().filter(is_member).filter_map(kubelet_of).max() } else { None };
        for Found { id, kubelet, .. } in &found {
            self.cluster.karpenter.kubelets.entry(id.clone()).or_insert(kubelet.or(in_use).unwrap_or(version));
        }
        *class.slot(&["status", "amis"]) = found.iter().map(|it| json!({"id": it.id, "name": it.name})).collect();
        self.cluster.objects.put(class);
    }

    fn find(&self, term: &Value, version: Minor) -> Vec<Found> {
        let value_of = |name: &str| self.region.parameters.get(name).map(|it| self.describe(&it.value));
        if let Some(alias) = term["alias"].as_str() {
            let found = parameters(alias, version).into_iter().filter_map(|name| value_of(&name));
            found.map(|image| Found { kubelet: Some(version), ..image }).collect()
        } else if let Some(id) = term["id"].as_str() {
            vec![self.describe(id)]
        } else if let Some(name) = term["ssmParameter"].as_str() {
            Vec::from_iter(value_of(name))
        } else {
            let is_named =
                |image: &&Value| WildMatch::new(term["name"].as_str().unwrap_or("*")).matches(image.text("/Name"));
            let has_tags = |image: &&Value| {
                let has = |(key, value): (&String, &Value)| {
                    image.list("/Tags").iter().any(|it| it["Key"] == *key && (value == "*" || it["Value"] == *value))
                };
                term["tags"].as_object().into_iter().flatten().all(has)
            };
            let newest =
                self.region.images.iter().filter(is_named).filter(has_tags).max_by_key(|it| it.text("/CreationDate"));
            Vec::from_iter(newest.map(|image| self.describe(image.text("/ImageId"))))
        }
    }

    /// By the scenario's `images` or, for a stock image, by the parameter that publishes it.
    fn describe(&self, id: &str) -> Found {
        if let Some(image) = self.region.images.iter().find(|image| image["ImageId"] == id) {
            let kubelet = Minor::within(image.text("/kubeletVersion"));
            return Found { id: id.to_owned(), name: image.text("/Name").to_owned(), kubelet };
        }
        let published = self.parameters_below("/aws/service").filter(|(_, parameter)| parameter.value == id);
        let stock = published.filter_map(|(path, _)| match path.split('/').collect::<Vec<_>>()[..] {
            [_, _, _, "eks", _, version, .., name, _] if name != "recommended" => Some((name.to_owned(), version)),
            [_, _, _, "bottlerocket", variant, cpu, release, _] if release != "latest" => {
                Some((format!("bottlerocket-{variant}-{cpu}-v{release}"), variant.split('-').nth(2)?))
            }
            _ => None,
        });
        let (name, version) = stock.last().unwrap_or((id.to_owned(), ""));
        Found { id: id.to_owned(), name, kubelet: version.parse().ok() }
    }
}
