//! Karpenter's NodePools, which Auto Mode has too, with their node classes and their NodeClaims.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{api::ListParams, core::Request};
use serde::{Deserialize, de::IgnoredAny};
use stepup_core::{
    base::{Class, Result},
    cluster::{Allowance, DisruptionBudget, NodeClaims, NodeClass, NodePool, NodePools, Schedule, StartingNode},
};

use crate::{Kube, unexpected};

const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

const NODE_CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

#[derive(Deserialize)]
struct PoolObject {
    metadata: Name,
    spec: PoolSpec,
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
    termination_grace_period: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ClassRef {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
struct Disruption {
    budgets: Option<Vec<Budget>>,
}

#[derive(Deserialize)]
struct Budget {
    nodes: String,
    schedule: Option<String>,
    duration: Option<String>,
    reasons: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ClaimObject {
    metadata: ObjectMeta,
    #[serde(default)]
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    node_name: Option<String>,
    #[serde(rename = "imageID")]
    image_id: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Kube {
    /// None where neither Karpenter nor Auto Mode has brought that kind.
    pub async fn node_pools(&self) -> Result<NodePools> {
        #[derive(Deserialize)]
        struct FirstPage {
            items: Vec<IgnoredAny>,
        }

        let first: Option<FirstPage> =
            self.find(Request::new(NODE_POOLS).list(&ListParams::default().limit(1))).await?;
        if first.is_none_or(|page| page.items.is_empty()) {
            return Ok(NodePools::default());
        }
        let objects: Vec<PoolObject> = self.list(NODE_POOLS, ListParams::default(), |it| Ok(Some(it))).await?;
        // A cluster that has Auto Mode alone does not know that kind.
        if objects.iter().all(|pool| pool.class_name().is_none()) {
            return Ok(NodePools { all: pools(objects, &BTreeMap::new())?, claims: None });
        }
        let all = pools(objects, &self.node_classes().await?)?;
        match self.node_claims().await {
            Err(error) if error.class == Class::AccessDenied => Ok(NodePools { all, claims: None }),
            claims => Ok(NodePools { all, claims: Some(claims?) }),
        }
    }

    async fn node_claims(&self) -> Result<NodeClaims> {
        let mut claims = NodeClaims::default();
        let note = |ClaimObject { metadata, status }| {
            let Some(image) = status.image_id else { return Ok(()) };
            let is_initialized = status.conditions.iter().any(|it| it.r#type == "Initialized" && it.status == "True");
            let pool = metadata.labels.and_then(|mut labels| labels.remove("karpenter.sh/nodepool"));
            if let (Some(claim), Some(pool), Some(since)) = (metadata.name, pool, metadata.creation_timestamp)
                && !is_initialized
                && metadata.deletion_timestamp.is_none()
            {
                claims.starting.push(StartingNode {
                    claim,
                    pool: pool.into(),
                    image: image.as_str().into(),
                    since: since.0,
                });
            }
            claims.images.extend(status.node_name.map(|node| (node.into(), image.into())));
            Ok(())
        };
        self.visit(NODE_CLAIMS, ListParams::default(), note).await?;
        Ok(claims)
    }
}

/// Without those whose class is missing, which can launch nothing.
fn pools(objects: Vec<PoolObject>, classes: &BTreeMap<String, NodeClass>) -> Result<Vec<NodePool>> {
    let mut all = Vec::new();
    for object in objects {
        let class = match object.class_name().map(|name| classes.get(name)) {
            Some(None) => continue,
            found => found.flatten().cloned(),
        };
        let PoolSpec { template, disruption } = object.spec;
        let budgets = match disruption.budgets {
            Some(budgets) => {
                budgets.into_iter().filter(Budget::limits_drift).map(Budget::read).collect::<Result<_>>()?
            }
            None => vec![DisruptionBudget { nodes: Allowance::Percent(10), schedule: None }],
        };
        // Auto Mode gives every NodeClaim one.
        let has_grace_period = class.is_none() || template.spec.termination_grace_period.is_some();
        all.push(NodePool { name: object.metadata.name.into(), class, budgets, has_grace_period });
    }
    Ok(all)
}

impl PoolObject {
    fn class_name(&self) -> Option<&str> {
        let ClassRef { kind, name } = &self.spec.template.spec.node_class_ref;
        (kind == "EC2NodeClass").then_some(name)
    }
}

impl Budget {
    fn limits_drift(&self) -> bool {
        self.reasons.as_ref().is_none_or(|reasons| reasons.iter().any(|reason| reason == "Drifted"))
    }

    fn read(self) -> Result<DisruptionBudget> {
        let unreadable = || Class::Unexpected.error("a NodePool's budget is neither a number nor a percentage");
        let duration = self.duration.map_or(Ok(SignedDuration::ZERO), |text| text.parse());
        let duration = duration.map_err(|error| unexpected("the duration of a NodePool's budget", &error))?;
        Ok(DisruptionBudget {
            nodes: Allowance::parse(&self.nodes).ok_or_else(unreadable)?,
            schedule: self.schedule.map(|cron| Schedule { cron, duration }),
        })
    }
}
