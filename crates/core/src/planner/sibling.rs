//! The Amazon Linux 2023 group to make beside one of Amazon Linux 2, which cannot change its operating system in place.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    base::{TEXT_CHARS_MAX, text::shell_word},
    cluster::{CapacityType, Nodegroup, Snapshot, Tags, is_refused_by_kubelets},
};

struct Sibling<'a> {
    cluster: &'a str,
    group: &'a Nodegroup,
    name: String,
    types: BTreeSet<&'a str>,
    labels: Vec<(&'a String, &'a String)>,
    max: usize,
}

/// The group to make, for both tools. If their labels and subnets would not fit in a finding, they are left out.
pub(super) fn remedy(cluster: &str, snapshot: &Snapshot, group: &Nodegroup) -> String {
    let whole = remedies(cluster, snapshot, group).join(" ");
    if whole.chars().count() <= TEXT_CHARS_MAX {
        return whole;
    }
    let bare = Nodegroup { labels: Tags::new(), taints: Vec::new(), subnets: Vec::new(), ..group.clone() };
    format!(
        "Give the new group the old one's subnets, labels and taints. {}",
        remedies(cluster, snapshot, &bare).join(" ")
    )
}

fn remedies(cluster: &str, snapshot: &Snapshot, group: &Nodegroup) -> [String; 2] {
    let launched = snapshot.nodes_of(&group.name).filter_map(|node| node.machine.instance_type.as_ref());
    let stem = group.tags.get("alpha.eksctl.io/nodegroup-name").map_or(group.name.as_str(), String::as_str);
    let sibling = Sibling {
        cluster,
        group,
        name: format!("{}-al2023", stem.chars().take(56).collect::<String>()),
        types: group.instance_types.iter().chain(launched).map(|it| it.as_str()).collect(),
        labels: group
            .labels
            .iter()
            .filter(|(key, _)| !key.contains("eksctl.io/") && !is_refused_by_kubelets(key))
            .collect(),
        max: group.max_size.max(group.desired_size).max(1),
    };
    let request = format!(
        "\"nodegroups\": {{{}: {{\"drainInto\": {}}}}}",
        Value::from(group.name.as_str()),
        Value::from(&*sibling.name)
    );
    [
        format!("Make a group beside it, and add {request} to the request. {}", sibling.for_eksctl()),
        sibling.for_terraform(),
    ]
}

/// As a string of HCL's, in which `${` and `%{` would begin a template.
fn hcl(text: &str) -> String {
    Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

fn joined(items: impl IntoIterator<Item = String>, glue: &str) -> String {
    Vec::from_iter(items).join(glue)
}

impl Sibling<'_> {
    fn ami_type(&self) -> &'static str {
        let has_family =
            |families: &[&str]| self.types.iter().any(|it| families.iter().any(|family| it.starts_with(family)));
        // Graviton's families have a `g` after their generation.
        let is_graviton =
            |name: &&str| name.split_once(|c: char| c.is_ascii_digit()).is_some_and(|(_, rest)| rest.starts_with('g'));
        let is_arm = self.group.ami_type.is_arm() || self.types.iter().any(is_graviton);
        match (is_arm, self.group.ami_type.to_string().ends_with("_GPU") || has_family(&["g", "p"])) {
            _ if has_family(&["inf", "trn"]) => "AL2023_x86_64_NEURON",
            (true, true) => "AL2023_ARM_64_NVIDIA",
            (true, false) => "AL2023_ARM_64_STANDARD",
            (false, true) => "AL2023_x86_64_NVIDIA",
            (false, false) => "AL2023_x86_64_STANDARD",
        }
    }

    fn for_eksctl(&self) -> String {
        let Self { cluster, group, name, types, labels, max } = self;
        let lists = [
            ("instance-types", joined(types.iter().map(ToString::to_string), ",")),
            ("subnet-ids", joined(group.subnets.iter().map(ToString::to_string), ",")),
            ("node-labels", joined(labels.iter().map(|(key, value)| format!("{key}={value}")), ",")),
        ];
        let given = lists.iter().filter(|(_, list)| !list.is_empty());
        let flags = joined(given.map(|(flag, list)| format!(" --{flag} {}", shell_word(list))), "");
        let spot = if group.capacity_type == CapacityType::Spot { " --spot" } else { "" };
        let taints =
            if group.taints.is_empty() { "" } else { " Its taints need a config file, which `--dry-run` writes." };
        format!(
            "With eksctl: `eksctl create nodegroup --cluster {cluster} --name {} --managed --node-ami-family AmazonLinux2023 \
             --nodes {} --nodes-min 0 --nodes-max {max}{flags}{spot}`. Add `--node-private-networking` if those subnets are private.{taints}",
            shell_word(name),
            group.desired_size,
        )
    }

    fn for_terraform(&self) -> String {
        let Self { cluster, group, name, types, labels, max } = self;
        let mut lines = vec![
            format!("cluster_name = {}", hcl(cluster)),
            format!("node_group_name = {}", hcl(name)),
            format!("node_role_arn = {}", hcl(group.node_role.as_deref().unwrap_or("THE NODE ROLE'S ARN"))),
            format!("ami_type = {}", hcl(self.ami_type())),
            format!("instance_types = [{}]", joined(types.iter().map(|it| hcl(it)), ", ")),
            format!("subnet_ids = [{}]", joined(group.subnets.iter().map(|it| hcl(it.as_str())), ", ")),
        ];
        if group.capacity_type == CapacityType::Spot {
            lines.push("capacity_type = \"SPOT\"".to_owned());
        }
        if !labels.is_empty() {
            lines.push(format!(
                "labels = {{ {} }}",
                joined(labels.iter().map(|(key, value)| format!("{} = {}", hcl(key), hcl(value))), ", ")
            ));
        }
        for taint in &group.taints {
            let effect = taint.effect_for_eks();
            lines.push(format!(
                "taint {{\n    key = {}\n    value = {}\n    effect = {}\n  }}",
                hcl(&taint.key),
                hcl(&taint.value),
                hcl(&effect)
            ));
        }
        lines.push(format!("scaling_config {{\n    min_size = 0\n    desired_size = 0\n    max_size = {max}\n  }}"));
        lines.push("lifecycle { ignore_changes = [scaling_config[0].desired_size] }".to_owned());
        let label = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!(
            "\n# With Terraform:\nresource \"aws_eks_node_group\" \"group_{label}\" {{\n  {}\n}}",
            lines.join("\n  ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cluster::Taint, fixtures};

    #[test]
    fn the_sibling_keeps_what_decides_where_pods_run() {
        let mut group = fixtures::group("general", "AL2_x86_64_GPU", 32, 2);
        group.instance_types = vec!["g5.xlarge".into()];
        group.labels =
            [("team".into(), "it's ${x}".into()), ("alpha.eksctl.io/nodegroup-name".into(), "general".into())].into();
        group.taints = vec![Taint { key: "gpu".into(), value: "yes".into(), effect: "PreferNoSchedule".into() }];
        let [eksctl, terraform] = remedies("shop", &Snapshot { nodes: Vec::new(), ..fixtures::snapshot(32) }, &group);
        assert!(eksctl.contains(r#"{"general": {"drainInto": "general-al2023"}}"#), "{eksctl}");
        assert!(
            eksctl.contains(r"--instance-types 'g5.xlarge'") && eksctl.contains(r"--node-labels 'team=it'\''s ${x}'`"),
            "{eksctl}"
        );
        for line in ["\"AL2023_x86_64_NVIDIA\"", "{ \"team\" = \"it's $${x}\" }", "effect = \"PREFER_NO_SCHEDULE\""] {
            assert!(terraform.contains(line), "{terraform}");
        }
    }
}
