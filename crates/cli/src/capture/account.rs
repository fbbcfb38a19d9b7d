//! What SSM, EC2, ECR, CloudWatch and Service Quotas say.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use stepup_core::{
    cluster::{Alarm, AlarmState, AvailableVersions, CapacityType, Pin, QuotaCode, Snapshot, TagSurvey},
    images::{Ami, EcrRepository, Image},
};
use stepup_survey::Draft;

use crate::session::Reading;

pub(super) fn parameters(available: &AvailableVersions) -> Map<String, Value> {
    let mut all = Map::new();
    for ((ami_type, version), images) in &available.images {
        let Some(channel) = ami_type.channel(*version) else { continue };
        for (index, image) in images.iter().enumerate() {
            let folder = match &image.release {
                Some(release) if index > 0 => format!("{}/{release}", channel.folder),
                _ => channel.recommended(),
            };
            let release = channel.release_leaf().zip(image.release.as_ref().map(ToString::to_string));
            let leaves = release.into_iter().chain(image.ami.as_ref().map(|ami| ("image_id", ami.to_string())));
            let dated = |value| json!({"Value": value, "LastModifiedDate": image.published});
            all.extend(leaves.map(|(leaf, value)| (format!("{folder}/{leaf}"), dated(value))));
        }
    }
    let named = available.custom.values().chain(available.pinned.values()).flat_map(|images| images.named.values());
    all.extend(named.filter_map(|named| Some((named.parameter.clone()?, json!(named.id.as_ref()?)))));
    all
}

/// The parameters that node classes read. Which of an alias's variants an image is decides nothing.
pub(super) fn pins(Draft { available, .. }: &Draft, live: &Snapshot) -> Map<String, Value> {
    let mut all = Map::new();
    for ((alias, version), images) in &available.aliases {
        all.extend(alias.parameters(*version).into_iter().zip(images.iter().map(|id| json!(id))));
    }
    for class in live.pools.classes() {
        if let Some(Pin::Parameters(values)) = class.pin() {
            all.extend(values.iter().map(|(name, id)| (name.clone(), json!(id))));
        }
    }
    let known = parameters(available);
    all.retain(|name, _| !known.contains_key(name));
    all
}

pub(super) fn alarm(Alarm { name, state, .. }: &Alarm) -> Value {
    let state = match state {
        AlarmState::Ok => "OK",
        AlarmState::Firing => "ALARM",
        AlarmState::WithoutData => "INSUFFICIENT_DATA",
    };
    json!({"AlarmName": name, "StateValue": state})
}

/// An image is taken to have the kubelet that it is wanted for. Only a canary could tell otherwise.
pub(super) fn images(available: &AvailableVersions, live: &Snapshot) -> Value {
    let mut all = BTreeMap::new();
    let oldest_in =
        |group| live.nodes.iter().filter(|node| node.group.as_ref() == Some(group)).map(|it| it.kubelet).min();
    let of_groups = available.custom.iter().map(|(group, images)| (images, oldest_in(group)));
    for (images, kubelet) in available.pinned.values().map(|images| (images, None)).chain(of_groups) {
        let named = images.named.iter().filter_map(|(version, named)| Some((named.ami.as_ref()?, Some(*version))));
        let related = images.related.iter().map(|ami| (ami, None));
        for (ami, kubelet) in related.chain(named).chain(images.current.iter().map(|ami| (ami, kubelet))) {
            let Ami { id, name, owner, architecture, is_available, created, root_device } = ami;
            let image = json!({
                "ImageId": id,
                "Name": name,
                "OwnerId": owner,
                "Architecture": architecture,
                "State": if *is_available { "available" } else { "pending" },
                "CreationDate": created,
                "RootDeviceName": root_device,
                "kubeletVersion": kubelet.map(|minor| format!("v{minor}.0")),
            });
            all.insert(id, image);
        }
    }
    all.into_values().collect()
}

/// Each image of a self-managed workload, with its repository in EKS's registry and what was learnt of its tags.
fn surveys<'a>(
    Reading { survey, draft, .. }: &'a Reading<'_>,
) -> impl Iterator<Item = (&'a Image, &'static str, &'a TagSurvey)> {
    survey.snapshot.workloads.iter().flat_map(|live| {
        let tags = draft.available.tags.get(&live.id);
        let init = || Some((&live.init.as_ref()?.image, live.id.init_repository()?, tags?.init.as_ref()?));
        tags.map(|tags| (&live.image, live.id.repository(), &tags.main)).into_iter().chain(init())
    })
}

pub(super) fn registry(reading: &Reading<'_>) -> Map<String, Value> {
    let region = &reading.survey.request.cluster.location.region;
    let listed = surveys(reading).filter_map(|(image, upstream, survey)| match survey {
        TagSurvey::Confirmed(known) => Some((image.name.clone(), known)),
        TagSurvey::Silent { upstream: known, .. } => {
            Some((EcrRepository::of_eks(region, upstream).uri(), known.as_ref()?))
        }
    });
    listed.map(|(repository, known)| (repository, json!(Vec::from_iter(known.keys())))).collect()
}

/// An ECR mirror that cannot say what it has behaves as a pull-through cache does.
pub(super) fn caches(reading: &Reading<'_>) -> Value {
    let silent = surveys(reading).filter(|(.., survey)| matches!(survey, TagSurvey::Silent { upstream: Some(_), .. }));
    silent.filter_map(|(image, ..)| Some(image.ecr_repository()?.name.split_once('/')?.0.to_owned())).collect()
}

pub(super) fn faults(reading: &Reading<'_>) -> Value {
    let is_denied = surveys(reading).any(|(.., survey)| matches!(survey, TagSurvey::Silent { upstream: None, .. }));
    let denial = json!({"error": {"action": "ecr:BatchGetImage", "code": "AccessDeniedException", "times": 1_000_000}});
    is_denied.then_some(denial).into_iter().collect()
}

pub(super) fn subnets(Reading { survey, inspection, .. }: &Reading<'_>) -> Value {
    let Some(known) = &inspection.subnets else { return Value::Null };
    let deleted = survey.snapshot.cluster.subnets.iter().filter(|id| known.iter().all(|subnet| subnet.id != **id));
    let existing = known.iter().map(|subnet| {
        let cidr = subnet.cidr.map(|cidr| cidr.to_string()).unwrap_or_default();
        json!({"SubnetId": subnet.id, "AvailabilityZone": subnet.zone, "CidrBlock": cidr, "AvailableIpAddressCount": subnet.free})
    });
    existing.chain(deleted.map(|id| json!({"SubnetId": id, "State": "deleted"}))).collect()
}

pub(super) fn quotas(Reading { survey, inspection, .. }: &Reading<'_>) -> Map<String, Value> {
    let live = &survey.snapshot;
    let of_nodes = |code: QuotaCode| -> usize {
        let charged = live.nodes.iter().filter(|node| {
            let capacity_type = node
                .group
                .as_ref()
                .and_then(|name| live.group(name))
                .map_or(CapacityType::OnDemand, |it| it.capacity_type);
            node.machine.instance_type.as_ref().and_then(|it| QuotaCode::of(it, capacity_type)) == Some(code)
        });
        charged.filter_map(|node| node.machine.vcpus).sum()
    };
    let quotas = inspection.quotas.iter().map(|(&code, quota)| {
        (
            code.as_str().to_owned(),
            json!({"limit": quota.limit, "usedElsewhere": quota.used.saturating_sub(of_nodes(code))}),
        )
    });
    quotas.collect()
}
