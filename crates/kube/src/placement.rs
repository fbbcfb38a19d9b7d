//! What a pod asks of its node, and the zones to which volumes tie it.

use k8s_openapi::api::core::v1::{
    self as api, NodeSelectorRequirement, NodeSelectorTerm, ObjectReference, VolumeNodeAffinity,
};
use kube::core::params::ListParams;
use serde::Deserialize;
use stepup_core::{
    base::Result,
    cluster::{LabelRequirement, Placement, Tags, Toleration, ZonalVolume, is_zone_label},
};

use crate::Kube;

/// A volume's other members, which can hold a driver's options, are never decoded.
#[derive(Deserialize)]
struct VolumeObject {
    spec: VolumeSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeSpec {
    claim_ref: Option<ObjectReference>,
    node_affinity: Option<VolumeNodeAffinity>,
}

impl Kube {
    pub async fn zonal_volumes(&self) -> Result<Vec<ZonalVolume>> {
        self.list("/api/v1/persistentvolumes", ListParams::default(), |object| Ok(zonal(object))).await
    }
}

fn zonal(VolumeObject { spec }: VolumeObject) -> Option<ZonalVolume> {
    let (claim, terms) = (spec.claim_ref?, spec.node_affinity?.required?.node_selector_terms);
    let requirements = terms.into_iter().flat_map(|term| term.match_expressions).flatten();
    let zones =
        requirements.filter(|it| is_zone_label(&it.key) && it.operator == "In").flat_map(|it| it.values).flatten();
    let volume = ZonalVolume { namespace: claim.namespace?, claim: claim.name?, zones: zones.collect() };
    (!volume.zones.is_empty()).then_some(volume)
}

/// A requirement on a number or on a node's name is left out, and so taken to be met.
pub(crate) fn of(
    selector: &Tags,
    terms: &[NodeSelectorTerm],
    tolerations: &[api::Toleration],
    claims: Vec<String>,
) -> Placement {
    let selected = || {
        selector.iter().map(|(key, value)| LabelRequirement {
            key: key.clone(),
            values: Some(vec![value.clone()]),
            must_have: true,
        })
    };
    let whole = |term: &NodeSelectorTerm| {
        selected().chain(term.match_expressions.iter().flatten().filter_map(requirement)).collect()
    };
    let terms = if terms.is_empty() { vec![selected().collect()] } else { terms.iter().map(whole).collect() };
    Placement { terms, tolerations: tolerations.iter().map(toleration).collect(), claims }
}

fn requirement(
    NodeSelectorRequirement { key, operator, values }: &NodeSelectorRequirement,
) -> Option<LabelRequirement> {
    let must_have = match operator.as_str() {
        "In" | "Exists" => true,
        "NotIn" | "DoesNotExist" => false,
        _ => return None,
    };
    Some(LabelRequirement { key: key.clone(), values: values.clone().filter(|it| !it.is_empty()), must_have })
}

fn toleration(given: &api::Toleration) -> Toleration {
    let named = |part: &Option<String>| part.clone().filter(|it| !it.is_empty());
    let takes_any_value = given.operator.as_deref() == Some("Exists");
    let value = (!takes_any_value).then(|| given.value.clone().unwrap_or_default());
    Toleration { key: named(&given.key), value, effect: named(&given.effect) }
}
