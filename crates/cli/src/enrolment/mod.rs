//! What a cluster needs before a deployment can work in it: an access entry for each role, and their RBAC rules.

mod survey;

use serde::Serialize;
use serde_json::Value;
use stepup_core::base::ClusterArn;

use crate::Failure;

const RBAC: &str = include_str!("../../../../infra/rbac.yaml");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Reader,
    Both,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Language {
    /// The RBAC objects, with the access entries as comments
    Yaml,
    Terraform,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    cluster: ClusterArn,
    access_entries: Vec<Entry>,
    manifests: Vec<Value>,
    /// Of `manifests`, as they are shipped.
    #[serde(skip)]
    texts: Vec<&'static str>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    principal_arn: String,
    kubernetes_group: String,
}

impl Enrolment {
    pub fn new(cluster: ClusterArn, role_prefix: &str, reach: Reach) -> Result<Self, Failure> {
        // It ends up in source code and in commands.
        if role_prefix.is_empty() || !role_prefix.bytes().all(|b| b.is_ascii_alphanumeric() || b"_+=.@-".contains(&b)) {
            return Err(Failure::Request(format!(
                "{role_prefix:?} is no RolePrefix: give the deployment's, such as stepup"
            )));
        }
        let roles: &[&str] = if reach == Reach::Both { &["reader", "operator"] } else { &["reader"] };
        let entry = |role| Entry {
            principal_arn: cluster.location.role_arn(&format!("{role_prefix}-{role}")),
            kubernetes_group: format!("stepup:{role}"),
        };
        let (access_entries, mut manifests, mut texts) = (roles.iter().map(entry).collect(), Vec::new(), Vec::new());
        for text in RBAC.split("\n---\n").map(str::trim) {
            let manifest = Value::from(stepup_sim::read_object(text.as_bytes()).map_err(std::io::Error::other)?);
            if roles.iter().any(|role| manifest["metadata"]["name"] == format!("stepup-{role}")) {
                manifests.push(manifest);
                texts.push(text);
            }
        }
        Ok(Self { cluster, access_entries, manifests, texts })
    }

    pub fn source(&self, language: Language) -> String {
        let (name, region) = (&self.cluster.name, &self.cluster.location.region);
        let entries = self.access_entries.iter().map(|Entry { principal_arn: arn, kubernetes_group: group }| match language {
            Language::Yaml => format!(
                "# aws eks create-access-entry --region {region} --cluster-name {name} --principal-arn {arn} --kubernetes-groups {group}\n"
            ),
            Language::Terraform => format!(
                "resource \"aws_eks_access_entry\" \"{}\" {{\n  cluster_name      = \"{name}\"\n  principal_arn     = \"{arn}\"\n  \
                 kubernetes_groups = [\"{group}\"]\n}}\n\n",
                group.replace(':', "_")
            ),
        });
        let objects = self.manifests.iter().zip(&self.texts).map(|(manifest, text)| match language {
            Language::Yaml => format!("---\n{text}\n"),
            Language::Terraform => format!(
                "resource \"kubernetes_manifest\" \"{}\" {{\n  manifest = yamldecode(<<YAML\n{text}\nYAML\n  )\n}}\n\n",
                title(manifest).replace([' ', '-'], "_").to_lowercase()
            ),
        });
        entries.chain(objects).collect()
    }
}

/// "ClusterRole stepup-reader".
fn title(manifest: &Value) -> String {
    [&manifest["kind"], &manifest["metadata"]["name"]].map(|part| part.as_str().unwrap_or("")).join(" ")
}
