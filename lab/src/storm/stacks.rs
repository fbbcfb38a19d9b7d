//! The CloudFormation stacks that own a generated cluster's parts.

use serde_json::{Map, Value, json};

use super::{
    Dice,
    cluster::{Cluster, Group, Image, Owner},
};

const SUBNETS: [&str; 3] = ["subnet-0a000000000000001", "subnet-0b000000000000002", "subnet-0c000000000000003"];

#[derive(Default)]
struct Stack {
    resources: Map<String, Value>,
    physical_ids: Map<String, Value>,
    parameters: Map<String, Value>,
}

pub(super) fn of(cluster: &Cluster, dice: &mut Dice) -> Vec<Value> {
    let version = cluster.version.to_string();
    let (mut main, mut stacks) = (Stack::default(), Vec::new());
    let written = if cluster.owner == Owner::Platform { main.parameter("Version", &version) } else { version.into() };
    main.add(
        "ControlPlane",
        "EKS::Cluster",
        "shop",
        json!({"Version": written, "ResourcesVpcConfig": {"SubnetIds": SUBNETS}}),
    );
    for (index, addon) in cluster.addons.iter().filter(|addon| addon.owner == Owner::Platform).enumerate() {
        let properties = json!({"ClusterName": "shop", "AddonName": addon.name, "AddonVersion": addon.version});
        main.add(&format!("Addon{index}"), "EKS::Addon", &format!("shop|{}", addon.name), properties);
    }
    for group in &cluster.groups {
        match group.owner {
            Owner::Nobody => {}
            Owner::Cdk | Owner::Platform => main.add_group(group, &written, dice),
            Owner::Eksctl => {
                let mut own = Stack::default();
                own.add_group(group, &group.version.to_string().into(), dice);
                stacks.push(own.describe(&format!("eksctl-shop-nodegroup-{}", group.name), Owner::Eksctl, dice));
            }
            Owner::Nested => stacks.extend(nested(group, dice)),
        }
    }
    let name = if cluster.owner == Owner::Eksctl { "eksctl-shop-cluster" } else { "platform" };
    stacks.extend((cluster.owner != Owner::Nobody).then(|| main.describe(name, cluster.owner, dice)));
    stacks
}

fn nested(group: &Group, dice: &mut Dice) -> [Value; 2] {
    let (mut root, mut child) = (Stack::default(), Stack::default());
    let (version, child_name) = (group.version.to_string(), format!("{}-nodes", group.name));
    let passed = json!({"Version": root.parameter("NodeVersion", &version)});
    root.add(
        "Nodes",
        "CloudFormation::Stack",
        &child_name,
        json!({"TemplateURL": "https://templates.example/nodes", "Parameters": passed}),
    );
    let written = child.parameter("Version", &version);
    child.add_group(group, &written, dice);
    [root.describe(&group.name, Owner::Nested, dice), child.describe(&child_name, Owner::Nested, dice)]
}

impl Stack {
    fn parameter(&mut self, name: &str, value: &str) -> Value {
        self.parameters.insert(name.to_owned(), value.into());
        json!({"Ref": name})
    }

    fn add(&mut self, logical_id: &str, kind: &str, physical_id: &str, properties: Value) {
        self.resources.insert(logical_id.to_owned(), json!({"Type": format!("AWS::{kind}"), "Properties": properties}));
        self.physical_ids.insert(logical_id.to_owned(), physical_id.into());
    }

    fn add_group(&mut self, group: &Group, version: &Value, dice: &mut Dice) {
        let id = group.name.replace("group-", "Group");
        let size = if dice.one_in(4) { 1 } else { group.size };
        let mut properties =
            json!({"ClusterName": "shop", "ScalingConfig": {"MinSize": 0, "MaxSize": 6, "DesiredSize": size}});
        match group.image {
            Image::Stock(ami_type) => {
                properties["Version"] = version.clone();
                if group.owner == Owner::Eksctl && ami_type.starts_with("AL") && dice.one_in(2) {
                    properties["ReleaseVersion"] = format!("{}.9-20261101", group.version).into();
                }
            }
            line => {
                let (template, image) = (format!("{id}Template"), line.id(group.version, 0));
                let image = if dice.one_in(2) { self.parameter(&format!("{id}Image"), &image) } else { image.into() };
                let data = json!({"LaunchTemplateData": {"ImageId": image, "InstanceType": "m6i.large"}});
                self.add(&template, "EC2::LaunchTemplate", &group.template_id(), data);
                let number =
                    if dice.one_in(2) { json!({"Fn::GetAtt": [template, "LatestVersionNumber"]}) } else { json!("1") };
                if group.is_self_managed {
                    let launched = json!({"LaunchTemplateId": {"Ref": template}, "Version": number});
                    let properties = json!({"MinSize": "0", "MaxSize": "6", "LaunchTemplate": launched});
                    self.add(&id, "AutoScaling::AutoScalingGroup", &group.name, properties);
                    if let Some(resource) = self.resources.get_mut(&id).filter(|_| group.size != 2) {
                        resource["UpdatePolicy"] = json!({"AutoScalingRollingUpdate": {"MaxBatchSize": "1"}});
                    }
                    return;
                }
                properties["LaunchTemplate"] = json!({"Id": {"Ref": template}, "Version": number});
            }
        }
        self.add(&id, "EKS::Nodegroup", &format!("shop/{}", group.name), properties);
    }

    fn describe(mut self, name: &str, author: Owner, dice: &mut Dice) -> Value {
        if author == Owner::Cdk {
            self.add("CDKMetadata", "CDK::Metadata", "metadata", json!({"Analytics": "v2"}));
        }
        let declared: Value = self.parameters.keys().map(|name| (name, json!({"Type": "String"}))).collect();
        let description = if dice.one_in(8) { "The café's" } else { "The shop's" };
        let template = json!({"Description": description, "Parameters": declared, "Resources": self.resources});
        let yaml =
            if author != Owner::Eksctl && dice.one_in(2) { serde_saphyr::to_string(&template).ok() } else { None };
        let parameters =
            self.parameters.iter().map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value}));
        let tags = (author == Owner::Eksctl).then(|| json!({"Key": "alpha.eksctl.io/cluster-name", "Value": "shop"}));
        json!({
            "StackName": name,
            "Tags": Vec::from_iter(tags),
            "Parameters": parameters.collect::<Value>(),
            "Resources": self.physical_ids,
            "TemplateBody": yaml.unwrap_or_else(|| format!("{template:#}")),
        })
    }
}
