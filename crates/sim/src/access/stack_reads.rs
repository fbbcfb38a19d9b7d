//! What CloudFormation reads, for the parts of a stack that do not change too, as whoever it acts as.

use serde_json::Value;

use crate::{
    base::Json,
    model::{
        World,
        iam::policy::Need,
        stacks::template::{Evaluator, find_all, object_at},
    },
    scenario::Stack,
};

/// The call with which each parameter type is validated.
const PARAMETER_TYPES: [(&str, &str); 8] = [
    ("AWS::EC2::AvailabilityZone::", "ec2:DescribeAvailabilityZones"),
    ("AWS::EC2::Image::", "ec2:DescribeImages"),
    ("AWS::EC2::KeyPair::", "ec2:DescribeKeyPairs"),
    ("AWS::EC2::SecurityGroup::", "ec2:DescribeSecurityGroups"),
    ("AWS::EC2::Subnet::", "ec2:DescribeSubnets"),
    ("AWS::EC2::VPC::", "ec2:DescribeVpcs"),
    ("AWS::EC2::Volume::", "ec2:DescribeVolumes"),
    ("AWS::Route53::HostedZone::", "route53:GetHostedZone"),
];

/// The first call of each resource type's read handler, which `Fn::GetAtt` runs.
const READ_HANDLERS: [(&str, &str); 15] = [
    ("AWS::EC2::EIP", "ec2:DescribeAddresses"),
    ("AWS::EC2::LaunchTemplate", "ec2:DescribeLaunchTemplates"),
    ("AWS::EC2::SecurityGroup", "ec2:DescribeSecurityGroups"),
    ("AWS::EC2::Subnet", "ec2:DescribeSubnets"),
    ("AWS::EC2::VPC", "ec2:DescribeVpcs"),
    ("AWS::EKS::Cluster", "eks:DescribeCluster"),
    ("AWS::EKS::FargateProfile", "eks:DescribeFargateProfile"),
    ("AWS::Events::Rule", "events:DescribeRule"),
    ("AWS::IAM::InstanceProfile", "iam:GetInstanceProfile"),
    ("AWS::IAM::OIDCProvider", "iam:GetOpenIDConnectProvider"),
    ("AWS::IAM::Role", "iam:GetRole"),
    ("AWS::KMS::Key", "kms:DescribeKey"),
    ("AWS::Lambda::Function", "lambda:GetFunction"),
    ("AWS::Logs::LogGroup", "logs:DescribeLogGroups"),
    ("AWS::SQS::Queue", "sqs:GetQueueAttributes"),
];

/// The stack and those nested in it.
fn family<'a>(world: &'a World, root: &'a Stack) -> impl Iterator<Item = (&'a Stack, Evaluator<'a>)> {
    let stacks = world.region.stacks.iter().filter(|it| it.id() == root.id() || it.get("RootId") == root.id());
    stacks.filter_map(|stack| Some((stack, Evaluator::new(world, stack).ok()?)))
}

/// For making a change set: parameters are validated, and nested templates fetched.
pub(super) fn reads_of_change_set(world: &World, root: &Stack) -> Vec<Need> {
    let mut needs = Vec::new();
    for (_, evaluator) in family(world, root) {
        for declaration in evaluator.template["Parameters"].as_object().into_iter().flat_map(|it| it.values()) {
            let checks = PARAMETER_TYPES.iter().filter(|(kind, _)| declaration.text("/Type").contains(kind));
            needs.extend(checks.map(|(_, action)| Need::new(action, "*")));
        }
        for resource in evaluator.resources().values() {
            if let Some((bucket, key)) = object_at(resource.text("/Properties/TemplateURL")) {
                needs.push(Need::new("s3:GetObject", format!("arn:{}:s3:::{bucket}/{key}", world.region.partition())));
            }
        }
    }
    needs
}

/// For executing one: every function is evaluated again.
pub(crate) fn reads_of_update(world: &World, root: &Stack) -> Vec<Need> {
    let mut needs = Vec::new();
    for (stack, evaluator) in family(world, root) {
        let resources = evaluator.resources();
        let whole: Value = resources.values().cloned().chain([evaluator.section("Outputs")]).collect();
        if !find_all(&whole, "Fn::GetAZs").is_empty() {
            let actions = ["ec2:DescribeAvailabilityZones", "ec2:DescribeAccountAttributes", "ec2:DescribeSubnets"];
            needs.extend(actions.map(|action| Need::new(action, "*")));
        }
        let text = whole.to_string();
        for (name, resource) in &resources {
            let is_read = text.contains(&format!("\"GetAtt\":\"{name}.")) || text.contains(&format!("${{{name}."));
            let handler = READ_HANDLERS.iter().find(|(kind, _)| is_read && resource["Type"] == *kind);
            needs.extend(handler.map(|(kind, action)| match (*kind, stack.resources.get(name)) {
                ("AWS::Lambda::Function", Some(id)) => {
                    Need::new(action, world.region.arn("lambda", &format!("function:{id}")))
                }
                _ => Need::new(action, "*"),
            }));
            if !resource.list("/Properties/PodIdentityAssociations").is_empty() {
                let actions = ["eks:ListPodIdentityAssociations", "eks:DescribePodIdentityAssociation"];
                needs.extend(actions.map(|action| Need::new(action, "*")));
            }
        }
    }
    needs
}
