//! Images, launch templates, and the instances that are launched outside any group.

use serde_json::{Value, json};

use super::{ClusterId, Event, World, images::Parameter, objects::Key};
use crate::{
    base::{Json, Minor, hash},
    scenario::{Fault, Nodegroup},
};

/// From TerminateInstances until the instance, and with it its Node, is gone.
const SHUTDOWN_SECONDS: u32 = 30;

#[derive(Clone)]
pub(crate) struct Instance {
    pub(crate) cluster: ClusterId,
    pub(crate) id: String,
    pub(crate) image: String,
    pub(crate) tags: Vec<Value>,
    pub(crate) state: InstanceState,
    pub(crate) console: String,
    /// The group whose role and user data it has. Without those it cannot join.
    group: Option<Nodegroup>,
    node: Option<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum InstanceState {
    Running,
    ShuttingDown,
    Terminated,
}

impl World {
    /// Completes the listed images, and publishes Canonical's parameter for each of its own.
    pub(crate) fn fill_images(&mut self) {
        let (created, account) = (self.days_ago(30), self.region.account.clone());
        for image in &mut self.region.images {
            let id = image.text("/ImageId").to_owned();
            image.fill(json!({"Name": id, "OwnerId": account, "State": "available", "Architecture": "x86_64", "CreationDate": created}));
            let root = if image.text("/Name").starts_with("ubuntu") { "/dev/sda1" } else { "/dev/xvda" };
            image.fill(json!({"RootDeviceName": root}));
            let version = image.text("/Name").split(['_', '-', '/']).find_map(|word| word.parse::<Minor>().ok());
            image.fill(version.map_or(json!({}), |version| json!({"kubeletVersion": format!("v{version}.4")})));
            let words: Vec<_> = image.text("/Name").split('/').collect();
            if let ([product, _, _, volume, file], Some(version)) = (&words[..], version)
                && let ["ubuntu", _, release, architecture, "server", serial] = file.split('-').collect::<Vec<_>>()[..]
            {
                let (product, volume) =
                    (product.trim_start_matches("ubuntu-"), if volume.ends_with("gp3") { "gp3" } else { "gp2" });
                let name = format!(
                    "/aws/service/canonical/ubuntu/{product}/{release}/{version}/stable/{serial}/{architecture}/hvm/ebs-{volume}/ami-id"
                );
                if !self.scenario.parameters.contains_key(&name) {
                    self.region.parameters.insert(name, Parameter { value: id, modified: created });
                }
            }
        }
    }

    pub(crate) fn root_device_of(&self, image: &str) -> &str {
        let listed = self.region.images.iter().find(|it| it["ImageId"] == image);
        listed.map_or("/dev/xvda", |image| image.text("/RootDeviceName"))
    }

    pub(crate) fn fill_launch_templates(&mut self) {
        let mut groups = self.cluster.nodegroups.clone();
        for group in groups.iter_mut().filter(|group| group.is_custom() || group.rest.contains_key("launchTemplate")) {
            let template = group.rest.entry("launchTemplate").or_insert(json!({}));
            let number = template["version"]
                .as_u64()
                .map_or_else(|| template["version"].as_str().unwrap_or("1").to_owned(), |it| it.to_string());
            *template.slot(&["version"]) = number.into();
            template
                .fill(json!({"id": format!("lt-0{}", hash(&group.nodegroup_name, 16)), "name": group.nodegroup_name}));
            if let Some((id, number)) =
                group.template().filter(|(id, number)| self.template_version(id, *number).is_none())
            {
                let data = if group.is_custom() { json!({"ImageId": group.release_version}) } else { json!({}) };
                self.region
                    .launch_template_versions
                    .push(json!({"LaunchTemplateId": id, "VersionNumber": number, "LaunchTemplateData": data}));
            }
        }
        self.cluster.nodegroups = groups;
        let all = self.region.launch_template_versions.clone();
        for version in &mut self.region.launch_template_versions {
            let siblings = || all.iter().filter(|it| it["LaunchTemplateId"] == version["LaunchTemplateId"]);
            let is_first = siblings().all(|it| it["VersionNumber"].as_u64() >= version["VersionNumber"].as_u64());
            let is_default = is_first && siblings().all(|it| it["DefaultVersion"] != true);
            version.fill(json!({"DefaultVersion": is_default, "VersionNumber": 1, "LaunchTemplateData": {}}));
        }
    }

    pub(crate) fn template_versions<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Value> {
        self.region.launch_template_versions.iter().filter(move |version| version["LaunchTemplateId"] == id)
    }

    pub(crate) fn template_version<'a>(&'a self, id: &'a str, number: u64) -> Option<&'a Value> {
        self.template_versions(id).find(|version| version["VersionNumber"] == number)
    }

    /// `3`, `$Latest` or, also when it is empty, `$Default`.
    pub(crate) fn template_number(&self, id: &str, version: &str) -> Option<u64> {
        let is_meant = |it: &&Value| match version {
            "$Latest" => true,
            "$Default" | "" => it["DefaultVersion"] == true,
            number => it["VersionNumber"].as_u64() == number.parse().ok(),
        };
        self.template_versions(id).filter(is_meant).filter_map(|it| it["VersionNumber"].as_u64()).max()
    }

    pub(crate) fn add_template_version(&mut self, id: &str, data: &Value) -> Value {
        let number = self.template_number(id, "$Latest").unwrap_or(0).saturating_add(1);
        let name = self.template_versions(id).find_map(|it| it["LaunchTemplateName"].as_str()).unwrap_or(id);
        let version = json!({"LaunchTemplateId": id, "LaunchTemplateName": name, "VersionNumber": number, "DefaultVersion": false, "LaunchTemplateData": data});
        self.region.launch_template_versions.push(version.clone());
        version
    }

    /// The copy of a group's launch template that EKS makes for its Auto Scaling group.
    pub(crate) fn managed_template(&self, group: &Nodegroup) -> Value {
        let mut data = json!({
            "ImageId": self.image_of(group).0,
            "IamInstanceProfile": {"Name": format!("eks-{}", hash(&group.nodegroup_name, 8))},
            "NetworkInterfaces": [{"DeviceIndex": 0, "Groups": ["sg-0c1a55e5000000001"]}],
        });
        let own = group.template().and_then(|(id, number)| self.template_version(id, number));
        data.fill(own.map_or(json!({}), |version| version["LaunchTemplateData"].clone()));
        json!({"LaunchTemplateId": format!("lt-0e{}", hash(&group.nodegroup_name, 15)), "VersionNumber": 1, "LaunchTemplateData": data})
    }

    fn add_instance(&mut self, image: &str, release: &str, group: Option<Nodegroup>, tags: Vec<Value>) -> String {
        let complaint = self.faults.iter().find_map(|fault| match fault {
            Fault::NeverJoins { image: bad, console_output } if bad == image || bad == release => {
                Some(console_output.as_str())
            }
            _ => None,
        });
        let complaint = complaint.or_else(|| self.boot_trouble(group.as_ref()?));
        let console =
            format!("[    0.000000] Linux version 6.8.0\r\n{}\r\n", complaint.unwrap_or("Cloud-init finished"));
        let id = format!("i-0{}", hash(format!("instance {}", self.region.instances.len()), 16));
        self.region.instances.push(Instance {
            cluster: self.cluster.id,
            id: id.clone(),
            image: image.to_owned(),
            tags,
            state: InstanceState::Running,
            console,
            group,
            node: None,
        });
        id
    }

    pub(crate) fn launch_instance(&mut self, image: &str, group: Option<Nodegroup>, tags: Vec<Value>) -> String {
        let group =
            group.map(|group| Nodegroup { ami_type: "CUSTOM".to_owned(), release_version: image.to_owned(), ..group });
        self.schedule(self.scenario.seconds.boot, Event::Instance(self.region.instances.len()));
        self.add_instance(image, image, group, tags)
    }

    /// One that a group launched, that never joined, and that EKS has given up on.
    pub(crate) fn lose_instance(&mut self, image: &str, release: &str) -> String {
        let id = self.add_instance(image, release, None, Vec::new());
        if let Some(instance) = self.region.instances.last_mut() {
            instance.state = InstanceState::Terminated;
        }
        id
    }

    pub(crate) fn terminate_instance(&mut self, index: usize) {
        if let Some(instance) = self.region.instances.get_mut(index).filter(|it| it.state == InstanceState::Running) {
            instance.state = InstanceState::ShuttingDown;
            self.schedule(SHUTDOWN_SECONDS, Event::Instance(index));
        }
    }

    pub(crate) fn move_instance(&mut self, index: usize) {
        let Some(instance) = self.region.instances.get_mut(index) else { return };
        if instance.state != InstanceState::Running {
            instance.state = InstanceState::Terminated;
            if let Some(node) = instance.node.take() {
                self.cluster.objects.remove(&node);
            }
            return;
        }
        let (id, group) = (instance.id.clone(), instance.group.clone());
        let Some(group) = group.filter(|group| self.can_join(group)) else { return };
        let mut node = self.new_node(Some(&group), self.now());
        *node.slot(&["spec", "providerID"]) = format!("aws:///{}a/{id}", self.region.name).into();
        if self.has_fault(|fault| matches!(fault, Fault::StrayPod(true))) {
            let metadata = json!({"namespace": "default", "name": format!("stray-{index}")});
            self.cluster.objects.put(json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node["metadata"]["name"], "containers": []}}));
        }
        if let Some(instance) = self.region.instances.get_mut(index) {
            instance.node = Some(Key::of(&node));
        }
        self.cluster.joined_images.insert(group.release_version);
        self.cluster.objects.put(node);
    }

    pub(crate) fn is_canary(&self, node: &Value) -> bool {
        self.region
            .instances
            .iter()
            .any(|instance| instance.node.as_ref().is_some_and(|key| node["metadata"]["name"] == key.name))
    }
}

/// Takes the snapshots of some devices out of a launch template's data.
pub(crate) fn drop_snapshots(data: &mut Value, is_meant: impl Fn(&str) -> bool) {
    let mappings = data.get_mut("BlockDeviceMappings").and_then(Value::as_array_mut);
    for mapping in mappings.into_iter().flatten().filter(|it| is_meant(it.text("/DeviceName"))) {
        if let Some(volume) = mapping.get_mut("Ebs").and_then(Value::as_object_mut) {
            volume.shift_remove("SnapshotId");
        }
    }
}
