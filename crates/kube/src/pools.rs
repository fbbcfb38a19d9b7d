//! Karpenter's NodePools, which Auto Mode has too, and their node classes.

use std::collections::BTreeMap;

use kube::{api::ListParams, core::Request};
use serde::{Deserialize, de::IgnoredAny};
use stepup_core::{
    base::Result,
    cluster::{Alias, DisruptionBudget, ImageSource, NodePool},
};

use crate::Kube;

const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

#[derive(Deserialize)]
struct Object<Spec> {
    metadata: Name,
    spec: Spec,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

#[derive(Deserialize)]
struct PoolSpec {
    template: Template,
    #[serde(default)]
    disruption: Disruption,
}

#[derive(Deserialize)]
struct Template {
    spec: ClaimSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSpec {
    node_class_ref: ClassRef,
}

#[derive(Deserialize)]
struct ClassRef {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Disruption {
    budgets: Vec<Budget>,
}

#[derive(Deserialize)]
struct Budget {
    nodes: String,
    schedule: Option<String>,
    reasons: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClassSpec {
    ami_selector_terms: Vec<Term>,
}

#[derive(Deserialize)]
struct Term {
    alias: Option<String>,
}

impl Kube {
    /// None where neither Karpenter nor Auto Mode has brought that kind.
    pub async fn node_pools(&self) -> Result<Vec<NodePool>> {
        if self.find::<IgnoredAny>(Request::new(NODE_POOLS).list(&ListParams::default().limit(1))).await?.is_none() {
            return Ok(Vec::new());
        }
        let pools: Vec<Object<PoolSpec>> = self.list(NODE_POOLS, ListParams::default(), |it| Ok(Some(it))).await?;
        let class_of = |pool: &Object<PoolSpec>| {
            Some(&pool.spec.template.spec.node_class_ref)
                .filter(|it| it.kind == "EC2NodeClass")
                .map(|it| it.name.clone())
        };
        // A cluster that has Auto Mode alone does not know that kind.
        let classes = if pools.iter().any(|pool| class_of(pool).is_some()) {
            self.node_classes().await?
        } else {
            BTreeMap::new()
        };
        let convert = |pool: &Object<PoolSpec>| {
            let images = class_of(pool).map_or(Some(&ImageSource::Aws), |class| classes.get(&class))?.clone();
            let budget =
                pool.spec.disruption.budgets.iter().map(Budget::on_drift).max().unwrap_or(DisruptionBudget::Open);
            Some(NodePool { name: pool.metadata.name.as_str().into(), images, budget })
        };
        Ok(pools.iter().filter_map(convert).collect())
    }

    async fn node_classes(&self) -> Result<BTreeMap<String, ImageSource>> {
        let convert = |class: Object<ClassSpec>| {
            let alias = class.spec.ami_selector_terms.into_iter().find_map(|term| term.alias);
            Ok(Some((class.metadata.name, alias.map_or(ImageSource::Pinned, |it| ImageSource::Alias(Alias(it))))))
        };
        Ok(self
            .list("/apis/karpenter.k8s.aws/v1/ec2nodeclasses", ListParams::default(), convert)
            .await?
            .into_iter()
            .collect())
    }
}

impl Budget {
    fn on_drift(&self) -> DisruptionBudget {
        let applies = self.reasons.as_ref().is_none_or(|reasons| reasons.iter().any(|reason| reason == "Drifted"));
        match (applies && self.nodes.trim_end_matches('%') == "0", &self.schedule) {
            (false, _) => DisruptionBudget::Open,
            (true, Some(_)) => DisruptionBudget::Scheduled,
            (true, None) => DisruptionBudget::Zero,
        }
    }
}
