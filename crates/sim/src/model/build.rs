//! From a scenario to a world: whatever is left out gets a healthy default.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{Audience, ClusterId, Event, Key, LiveCluster, Region, Relays, World, iam::Grants};
use crate::{
    base::{Json, KubernetesEndpoint, Minor, fill_members, hash, members, without_nulls},
    scenario::{ClusterVersion, Fault, Scenario},
};

const SUBNETS: [&str; 3] = ["subnet-0a000000000000001", "subnet-0b000000000000002", "subnet-0c000000000000003"];

type Deploy = fn(&World) -> Result<Grants, String>;

impl World {
    /// There is one of `endpoints` for each cluster.
    /// `deploy` makes the deployment's roles, for which a cluster and its stacks must be there.
    pub(crate) fn new(
        mut scenario: Scenario,
        endpoints: Vec<KubernetesEndpoint>,
        audience: Audience,
        deploy: Deploy,
    ) -> Result<Self, String> {
        let others = std::mem::take(&mut scenario.other_clusters);
        let clusters = [scenario].into_iter().chain(others).zip(endpoints).enumerate();
        let mut worlds = clusters
            .map(|(index, (scenario, endpoint))| Self::of_one(ClusterId(index), scenario, endpoint, audience, deploy));
        let mut world = worlds.next().ok_or("the scenario has no cluster")??;
        for other in worlds {
            world.absorb(other?);
        }
        Ok(world)
    }

    fn of_one(
        id: ClusterId,
        scenario: Scenario,
        endpoint: KubernetesEndpoint,
        audience: Audience,
        deploy: Deploy,
    ) -> Result<Self, String> {
        let mut world = Self {
            random: fastrand::Rng::with_seed(scenario.seed),
            faults: scenario.faults.clone(),
            region: Region::of(&scenario),
            cluster: LiveCluster::of(id, &scenario, endpoint),
            unselected: Vec::new(),
            other_regions: Vec::new(),
            scenario: Arc::new(scenario),
            second: 0,
            audience,
            sessions: BTreeMap::new(),
            bucket: BTreeMap::new(),
            executions: BTreeMap::new(),
            orders: Vec::new(),
            task_tokens: BTreeSet::new(),
            notices: Vec::new(),
            bus: Vec::new(),
            hook_invocations: Vec::new(),
            grants: Grants::default(),
            relays: Relays::default(),
            calls: BTreeMap::new(),
            function: None,
            acting: None,
            is_killed: false,
            last_stale_read: None,
            traffic: None,
            pasts: Vec::new(),
            writes: Vec::new(),
            violations: Vec::new(),
            losses: Vec::new(),
            agenda: BTreeMap::new(),
            // Made-up ids come from it, and differ between clusters.
            serial: id.0 as u64 * 1_000_000,
        };
        let has_subnets = world
            .cluster
            .control_plane
            .rest
            .get("resourcesVpcConfig")
            .is_some_and(|vpc| vpc.get("subnetIds").is_some());
        world.fill_cluster();
        world.fill_versions();
        world.publish_parameters();
        world.name_relay()?;
        world.fill_images();
        world.fill_stacks()?;
        world.fill_from_templates(has_subnets)?;
        world.fill_groups()?;
        world.fill_launch_templates();
        world.fill_subnets();
        world.fill_addons()?;
        world.fill_insights();
        world.grants = deploy(&world)?;
        // An API server takes `null` for a member that is left out.
        let manifests = world.scenario.kubernetes.clone();
        let (nodes, others) = manifests.into_iter().map(without_nulls).partition(|manifest| manifest["kind"] == "Node");
        world.register_nodes(nodes);
        world.fill_scaling_groups()?;
        world.apply_manifests(others);
        world.start_karpenter();
        world.cluster.first_images = world.nodes().map(|node| world.image_on(node)).collect();
        for fault in world.faults.clone() {
            match fault {
                Fault::OutsideCall { second, action, input } => {
                    world.schedule(second, Event::OutsideCall { action, input })
                }
                Fault::OutsideApply { second, manifest } => world.schedule(second, Event::OutsideApply(manifest)),
                Fault::OutsideDelete { second, manifest } => {
                    world.schedule(second, Event::OutsideDelete(Key::of(&manifest)))
                }
                Fault::NodeDies { second, name, seconds } => world.schedule(second, Event::NodeDies(name, seconds)),
                Fault::GroupScales { second, name, desired_size } => {
                    world.schedule(second, Event::GroupScales(name, desired_size))
                }
                Fault::AlarmChanges { second, name, state } => world.schedule(second, Event::AlarmChanges(name, state)),
                Fault::ParameterChanges { second, name, value } => {
                    world.schedule(second, Event::ParameterChanges(name, value))
                }
                _ => {}
            }
        }

        Ok(world)
    }

    /// Every version that the scenario can meet.
    pub(crate) fn minors(&self) -> impl Iterator<Item = Minor> + use<> {
        let groups = self.cluster.nodegroups.iter().filter_map(|group| group.version);
        let offered = self.region.cluster_versions.iter().map(|offer| offer.cluster_version);
        let all: BTreeSet<_> =
            groups.chain(offered).chain([self.cluster.control_plane.version]).map(|minor| minor.0).collect();
        all.first().zip(all.last()).map(|(first, last)| *first..=*last).into_iter().flatten().map(Minor)
    }

    fn common(&self) -> Value {
        json!({"createdAt": self.days_ago(400).as_second(), "health": {"issues": []}, "tags": {}})
    }

    fn fill_cluster(&mut self) {
        // Subnets that the scenario lists are the cluster's, unless it says which are.
        let listed: Vec<_> = self.region.subnets.iter().map(|subnet| subnet.text("/SubnetId")).collect();
        let subnets = if listed.len() > 1 { listed } else { listed.into_iter().chain(SUBNETS).take(3).collect() };
        let defaults = json!({
            "arn": self.region.arn("eks", &format!("cluster/{}", self.cluster.control_plane.name)),
            "roleArn": self.region.arn("iam", &format!("role/{}-cluster", self.cluster.control_plane.name)),
            "platformVersion": "eks.12",
            "resourcesVpcConfig": {"subnetIds": subnets, "endpointPublicAccess": true, "endpointPrivateAccess": true},
            "accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"},
            "upgradePolicy": {"supportType": "EXTENDED"},
        });
        for defaults in [defaults, self.common()] {
            fill_members(&mut self.cluster.control_plane.rest, members(defaults));
        }
    }

    fn fill_versions(&mut self) {
        let versions = &mut self.region.cluster_versions;
        if versions.is_empty() {
            let offer = |minor| ClusterVersion {
                cluster_version: Minor(minor),
                rest: members(json!({"defaultVersion": minor == 36})),
            };
            versions.extend((30..=37).rev().map(offer));
        }
        for offer in versions {
            let defaults = json!({"clusterType": "eks", "defaultVersion": false, "versionStatus": "STANDARD_SUPPORT"});
            fill_members(&mut offer.rest, members(defaults));
        }
    }

    fn fill_groups(&mut self) -> Result<(), String> {
        let cluster = self.cluster.control_plane.name.clone();
        let mut groups = self.cluster.nodegroups.clone();
        for group in &mut groups {
            let (name, version) =
                (&group.nodegroup_name, *group.version.get_or_insert(self.cluster.control_plane.version));
            if group.release_version.is_empty() {
                let in_template = group.template().and_then(|(id, number)| self.template_version(id, number));
                let in_template =
                    in_template.and_then(|it| it["LaunchTemplateData"]["ImageId"].as_str()).map(str::to_owned);
                let newest =
                    in_template.or_else(|| self.accepted_releases(&group.ami_type, version).into_iter().next());
                group.release_version = newest
                    .ok_or_else(|| format!("nodegroups: {name:?} needs a `releaseVersion`, as there is no default"))?;
            }
            let size = &mut group.scaling_config;
            let desired = *size.desired_size.get_or_insert(size.min_size.unwrap_or(2));
            if desired > 1_000 {
                return Err(format!("nodegroups: {name:?} has a `desiredSize` above the simulator's 1,000"));
            }
            size.min_size.get_or_insert(desired.min(1));
            size.max_size.get_or_insert(desired.max(1));
            let defaults = json!({
                "clusterName": cluster,
                "nodegroupArn": self.region.arn("eks", &format!("nodegroup/{cluster}/{name}/{}", hash(name, 8))),
                "nodeRole": self.region.arn("iam", &format!("role/{cluster}-nodes")),
                "capacityType": "ON_DEMAND",
                "subnets": self.cluster_subnets(),
                "resources": {"autoScalingGroups": [{"name": format!("eks-{name}-{}", hash(name, 8))}]},
            });
            for defaults in [defaults, self.common()] {
                fill_members(&mut group.rest, members(defaults));
            }
            group.rest.entry("updateConfig").or_insert(json!({"maxUnavailable": 1}));
        }
        self.cluster.first_releases =
            groups.iter().map(|it| (it.ami_type.clone(), it.version, it.release_version.clone())).collect();
        self.cluster.nodegroups = groups;
        Ok(())
    }

    fn fill_addons(&mut self) -> Result<(), String> {
        let cluster = self.cluster.control_plane.name.clone();
        let mut addons = self.cluster.addons.clone();
        for addon in &mut addons {
            let name = &addon.addon_name;
            if addon.addon_version.is_empty() {
                let default =
                    self.catalogue(name, self.cluster.control_plane.version).into_iter().find(|offer| offer.is_default);
                addon.addon_version =
                    default.ok_or_else(|| format!("addons: {name:?} needs an `addonVersion`"))?.version;
            }
            let arn = self.region.arn("eks", &format!("addon/{cluster}/{name}/{}", hash(name, 8)));
            for defaults in [json!({"clusterName": cluster, "addonArn": arn}), self.common()] {
                fill_members(&mut addon.rest, members(defaults));
            }
        }
        self.cluster.addons = addons;
        self.publish_catalogues();
        Ok(())
    }
}
