//! A random cluster that can be upgraded, and the request for it.

use std::fmt;

use serde_json::{Map, Value, json};

use super::Dice;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Minor(pub(super) u32);

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

pub(super) struct Cluster {
    pub(super) version: Minor,
    pub(super) target: Minor,
    pub(super) owner: Owner,
    pub(super) groups: Vec<Group>,
    pub(super) addons: Vec<Addon>,
    /// Whether its upgrade is followed by a rollback.
    pub(super) goes_back: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Nobody,
    Eksctl,
    Cdk,
    /// One hand-written stack, in which a single parameter feeds every version.
    Platform,
    /// A stack of its own, nested in another.
    Nested,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Image {
    Stock(&'static str),
    Ubuntu,
    InHouse,
}

pub(super) struct Group {
    pub(super) name: String,
    pub(super) image: Image,
    pub(super) version: Minor,
    pub(super) size: u32,
    pub(super) is_self_managed: bool,
    pub(super) owner: Owner,
}

pub(super) struct Addon {
    pub(super) name: &'static str,
    pub(super) version: Option<&'static str>,
    pub(super) owner: Owner,
    is_configured: bool,
}

impl Image {
    /// Each line has serials 0 and 1 of every version, and 1 is the newer.
    pub(super) fn id(self, version: Minor, serial: u32) -> String {
        format!("ami-0{}{:014}{serial}", if self == Self::Ubuntu { 'a' } else { 'b' }, version.0)
    }
}

impl Group {
    fn roll(index: u32, cluster: (Minor, Minor, Owner), dice: &mut Dice) -> Self {
        let (version, target, cluster_owner) = cluster;
        let image = match dice.within(0..=9) {
            0 | 1 => Image::Ubuntu,
            2 => Image::InHouse,
            3 | 4 => Image::Stock(dice.pick(["BOTTLEROCKET_x86_64", "BOTTLEROCKET_ARM_64_NVIDIA"])),
            5 if index > 0 => Image::Stock("WINDOWS_CORE_2022_x86_64"),
            6 | 7 if target <= Minor(32) => Image::Stock("AL2_x86_64"),
            _ => Image::Stock(dice.pick(["AL2023_x86_64_STANDARD", "AL2023_ARM_64_STANDARD", "AL2023_x86_64_NVIDIA"])),
        };
        let owner = match dice.pick([Owner::Nobody, Owner::Eksctl, Owner::Nested, cluster_owner, cluster_owner]) {
            Owner::Nested if !matches!(image, Image::Stock(_)) => Owner::Nobody,
            owner => owner,
        };
        let lag = if owner == Owner::Platform { 0 } else { dice.pick([0, 0, 0, 0, 1, 1, 2]) };
        // The system's pods need somewhere to run.
        let size = if index == 0 { dice.within(2..=3) } else { dice.within(0..=3) };
        let is_self_managed = !matches!(image, Image::Stock(_)) && owner != Owner::Cdk && dice.one_in(2);
        Self { name: format!("group-{index}"), is_self_managed, image, version: Minor(version.0 - lag), size, owner }
    }

    pub(super) fn is_custom(&self) -> bool {
        !matches!(self.image, Image::Stock(_))
    }

    pub(super) fn is_in_a_stack(&self) -> bool {
        self.owner != Owner::Nobody
    }

    pub(super) fn template_id(&self) -> String {
        format!("lt-0{:0>16}", self.name.trim_start_matches("group-"))
    }

    fn describe(&self) -> Value {
        json!({
            "nodegroupName": self.name,
            "amiType": if let Image::Stock(ami_type) = self.image { ami_type } else { "CUSTOM" },
            "version": self.version.to_string(),
            "scalingConfig": {"minSize": 0, "maxSize": 6, "desiredSize": self.size},
        })
    }
}

impl Cluster {
    pub(super) fn roll(dice: &mut Dice) -> Self {
        let version = Minor(dice.within(30..=34));
        let target = Minor(version.0 + dice.pick([1, 1, 1, 2, 2, 3]));
        let owner = dice.pick([Owner::Nobody, Owner::Nobody, Owner::Eksctl, Owner::Cdk, Owner::Platform]);
        let groups = (0..dice.within(1..=4)).map(|index| Group::roll(index, (version, target, owner), dice)).collect();
        let all = [
            ("kube-proxy", None),
            ("coredns", Some("v1.11.3-eksbuild.2")),
            ("vpc-cni", Some(dice.pick(["v1.19.1-eksbuild.1", "v1.20.1-eksbuild.1"]))),
            ("aws-ebs-csi-driver", Some("v1.40.0-eksbuild.1")),
        ];
        // The first three are self-managed unless they are listed.
        let addons = all.into_iter().filter_map(|(name, version)| {
            let is_in_stack = owner == Owner::Platform && version.is_some() && dice.one_in(2);
            let owner = if is_in_stack { owner } else { Owner::Nobody };
            let is_configured = !is_in_stack && dice.one_in(3);
            dice.one_in(2).then_some(Addon { name, version, owner, is_configured })
        });
        let addons = addons.collect();
        Self { version, target, owner, groups, addons, goes_back: target.0 == version.0 + 1 && dice.one_in(4) }
    }

    pub(super) fn hops(&self) -> u32 {
        self.target.0 - self.version.0
    }

    pub(super) fn request(&self, dice: &mut Dice) -> Value {
        let options = |group: &Group| {
            let parameter = (group.image == Image::InHouse).then_some("/golden/{version}");
            // A nested stack cannot be lent the flag, which rightly blocks the run.
            (
                group.name.clone(),
                json!({"force": dice.one_in(4) && group.owner != Owner::Nested, "imageParameter": parameter}),
            )
        };
        json!({
            "nodegroups": self.groups.iter().map(options).collect::<Value>(),
            "cluster": "shop",
            "targetVersion": self.target.to_string(),
            "nodeRolls": dice.pick(["everyHop", "everyHop", "fewest"]),
            "maxConcurrentGroups": dice.within(1..=4),
            "firstGroupAlone": dice.one_in(2),
            "stacks": if dice.one_in(10) { "bypass" } else { "update" },
            "soakMinutes": dice.pick([0, 0, 0, 2]),
            "window": dice.one_in(10).then(|| json!({"hours": "09:00-10:00"})),
        })
    }

    pub(super) fn nodegroups(&self) -> Value {
        let describe = |group: &Group| {
            let mut described = group.describe();
            if group.is_custom() {
                described["launchTemplate"] = json!({"id": group.template_id(), "version": "1"});
            }
            described
        };
        self.groups.iter().filter(|group| !group.is_self_managed).map(describe).collect()
    }

    pub(super) fn launch_templates(&self) -> Value {
        let template = |group: &Group| {
            let data = json!({"ImageId": group.image.id(group.version, 0), "InstanceType": "m6i.large"});
            json!({"LaunchTemplateId": group.template_id(), "VersionNumber": 1, "LaunchTemplateData": data})
        };
        self.groups.iter().filter(|group| group.is_custom()).map(template).collect()
    }

    /// Each version at which a group with that image may find itself.
    fn versions_of(&self, image: Image) -> impl Iterator<Item = Minor> {
        let oldest = self.groups.iter().filter(|group| group.image == image).map(|group| group.version).min();
        oldest.into_iter().flat_map(|oldest| oldest.0..=self.target.0).map(Minor)
    }

    pub(super) fn images(&self) -> Value {
        let image = |line: Image, version: Minor, serial: u32| {
            let month = 6 + serial;
            let name = match line {
                Image::Ubuntu => format!(
                    "ubuntu-eks/k8s_{version}/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260{month}01"
                ),
                _ => format!("golden-{}-{serial}", version.0),
            };
            json!({"ImageId": line.id(version, serial), "Name": name, "CreationDate": format!("2026-0{month}-01T08:00:00.000Z"), "kubeletVersion": format!("v{version}.4")})
        };
        let lines = [Image::Ubuntu, Image::InHouse].into_iter();
        lines
            .flat_map(|line| self.versions_of(line).flat_map(move |it| [0, 1].map(|serial| image(line, it, serial))))
            .collect()
    }

    pub(super) fn parameters(&self) -> Value {
        self.versions_of(Image::InHouse).map(|it| (format!("/golden/{it}"), Image::InHouse.id(it, 1))).collect()
    }

    pub(super) fn managed_addons(&self) -> Value {
        let describe = |addon: &Addon| {
            let mut members = Map::from_iter([("addonName".to_owned(), addon.name.into())]);
            members.extend(addon.version.map(|version| ("addonVersion".to_owned(), version.into())));
            let settings =
                [("configurationValues", "{}"), ("serviceAccountRoleArn", "arn:aws:iam::111122223333:role/addon")];
            if addon.is_configured {
                members.extend(settings.map(|(key, it)| (key.into(), it.into())));
            }
            members
        };
        self.addons.iter().map(describe).collect()
    }

    pub(super) fn applications(&self, dice: &mut Dice) -> Vec<Value> {
        let metadata = json!({"name": "web", "namespace": "shop"});
        let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}});
        let all = [
            json!({"kind": "Deployment", "metadata": metadata, "spec": {"replicas": 3}}),
            json!({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget}),
        ];
        if dice.one_in(2) { all.into() } else { Vec::new() }
    }
}
