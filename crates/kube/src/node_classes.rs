//! Reading EC2NodeClasses, and moving their pins.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{
    Request,
    params::{ListParams, Patch, PatchParams},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use stepup_core::{
    base::{AmiId, Result},
    cluster::{Alias, ImageSource, NodeClass, Pin},
};

use crate::{Kube, workloads::managed_by};

const NODE_CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";

#[derive(Deserialize)]
struct ClassObject {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    ami_selector_terms: Vec<Term>,
    ami_family: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    alias: Option<Alias>,
    id: Option<AmiId>,
    ssm_parameter: Option<String>,
}

#[derive(Default, Deserialize)]
struct Status {
    amis: Option<Vec<Image>>,
}

#[derive(Deserialize)]
struct Image {
    id: AmiId,
    #[serde(default)]
    name: String,
}

impl Kube {
    pub(crate) async fn node_classes(&self) -> Result<BTreeMap<String, NodeClass>> {
        let convert = |ClassObject { mut metadata, spec, status }| {
            let Some(name) = metadata.name.take() else { return Ok(None) };
            let class = NodeClass {
                name: name.as_str().into(),
                source: source(&spec.ami_selector_terms),
                has_family: spec.ami_family.is_some(),
                managed_by: managed_by(metadata),
                images: status.amis.into_iter().flatten().map(|image| (image.id, image.name)).collect(),
            };
            Ok(Some((name, class)))
        };
        Ok(self.list(NODE_CLASSES, ListParams::default(), convert).await?.into_iter().collect())
    }

    /// Gives the class these `terms` in place of its own.
    async fn select_images(&self, class: &NodeClass, terms: Vec<Value>) -> Result<()> {
        let mut spec = json!({"amiSelectorTerms": terms});
        // Without an alias Karpenter must be told the family. With one, the same family changes nothing.
        if let Some(family) = class.alias().and_then(Alias::family)
            && !class.has_family
            && terms.iter().all(|term| term.get("alias").is_none())
        {
            spec["amiFamily"] = family.into();
        }
        let params = PatchParams { field_manager: Some("eks-stepup".to_owned()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"spec": spec}));
        self.send::<IgnoredAny>(Request::new(NODE_CLASSES).patch(class.name.as_str(), &params, &patch)).await.map(drop)
    }

    pub async fn pin_alias(&self, class: &NodeClass, alias: &Alias) -> Result<()> {
        self.select_images(class, vec![json!({"alias": alias})]).await
    }

    pub async fn pin_ids(&self, class: &NodeClass, ids: &[AmiId]) -> Result<()> {
        self.select_images(class, ids.iter().map(|id| json!({"id": id})).collect()).await
    }
}

fn source(terms: &[Term]) -> ImageSource {
    if let Some(alias) = terms.iter().find_map(|term| term.alias.clone()) {
        ImageSource::Pinned(Pin::Alias(alias))
    } else if let Some(ids) = terms.iter().map(|term| term.id.clone()).collect() {
        ImageSource::Pinned(Pin::Ids(ids))
    } else if let Some(names) = terms.iter().map(|term| term.ssm_parameter.clone()).collect() {
        ImageSource::Parameters(names)
    } else {
        ImageSource::Search
    }
}
