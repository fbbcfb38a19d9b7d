//! What CloudFormation reads during any update of a stack, for the parts that do not change too.
//!
//! A stack without a service role does that as the operator role.

use std::collections::BTreeSet;

use super::{Obstacle, Stack, StackChain, TemplateObject, edit::Place, evaluate::Template, syntax::Node};

/// The call that validates each type of parameter.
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

const FOR_ZONES: [&str; 3] = ["ec2:DescribeAccountAttributes", "ec2:DescribeAvailabilityZones", "ec2:DescribeSubnets"];

const FOR_POD_IDENTITIES: [&str; 2] = ["eks:DescribePodIdentityAssociation", "eks:ListPodIdentityAssociations"];

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Reads {
    /// Each action, with an ARN or `*`.
    pub(crate) calls: BTreeSet<(&'static str, String)>,
    /// Resource types that `Fn::GetAtt` reads with calls that are not known here.
    pub(crate) unknown_types: BTreeSet<String>,
}

impl StackChain {
    pub(crate) fn reads(&self) -> Result<Reads, Obstacle> {
        let mut reads = Reads::default();
        if self.root().service_role.is_none() {
            for stack in self.family() {
                reads.add(&Template::of(stack)?);
            }
        }
        Ok(reads)
    }
}

impl Reads {
    fn anywhere(&mut self, actions: impl IntoIterator<Item = &'static str>) {
        self.calls.extend(actions.into_iter().map(|action| (action, "*".to_owned())));
    }

    fn add(&mut self, template: &Template<'_>) {
        for kind in template.stack.parameters.keys().filter_map(|name| template.declared(name, "Type")) {
            self.anywhere(PARAMETER_TYPES.into_iter().filter(|(it, _)| kind.contains(it)).map(|(_, action)| action));
        }
        let mut attributes_of = BTreeSet::new();
        for section in ["Resources", "Outputs"] {
            template.walk_live(section, &mut |_, node| {
                if matches!(node.call(), Some(("GetAZs", _))) {
                    self.anywhere(FOR_ZONES);
                }
                attributes_of.extend(node.references().iter().filter_map(|it| Some(it.split_once('.')?.0.to_owned())));
            });
        }
        for resource in template.existing("Resources") {
            let at = |property| template.at(&Place::new(&resource.key.as_str().into(), &[property]));
            if let Some(TemplateObject { bucket, key, .. }) = at("TemplateURL").as_str().and_then(TemplateObject::at) {
                let partition = &template.stack.location.partition;
                self.calls.insert(("s3:GetObject", format!("arn:{partition}:s3:::{bucket}/{key}")));
            }
            if at("PodIdentityAssociations").as_array().is_some_and(|all| !all.is_empty()) {
                self.anywhere(FOR_POD_IDENTITIES);
            }
            if let Some(kind) = resource.value.get(&["Type"]).and_then(Node::text)
                && attributes_of.contains(&resource.key)
            {
                self.add_read_handler(template.stack, &resource.key, kind);
            }
        }
    }

    fn add_read_handler(&mut self, stack: &Stack, resource: &str, kind: &str) {
        let action = match kind {
            "AWS::EC2::EIP" => "ec2:DescribeAddresses",
            "AWS::EC2::LaunchTemplate" => "ec2:DescribeLaunchTemplates",
            "AWS::EC2::SecurityGroup" => "ec2:DescribeSecurityGroups",
            "AWS::EC2::Subnet" => "ec2:DescribeSubnets",
            "AWS::EC2::VPC" => "ec2:DescribeVpcs",
            "AWS::EKS::Addon" => "eks:DescribeAddon",
            "AWS::EKS::Cluster" => "eks:DescribeCluster",
            "AWS::EKS::FargateProfile" => "eks:DescribeFargateProfile",
            "AWS::EKS::Nodegroup" => "eks:DescribeNodegroup",
            "AWS::Events::Rule" => "events:DescribeRule",
            "AWS::IAM::InstanceProfile" => "iam:GetInstanceProfile",
            "AWS::IAM::OIDCProvider" => "iam:GetOpenIDConnectProvider",
            "AWS::IAM::Role" => "iam:GetRole",
            "AWS::KMS::Key" => "kms:DescribeKey",
            "AWS::Logs::LogGroup" => "logs:DescribeLogGroups",
            "AWS::SQS::Queue" => "sqs:GetQueueAttributes",
            "AWS::Serverless::Application" => return,
            "AWS::Lambda::Function" | "AWS::Serverless::Function" => {
                let (at, name) = (&stack.location, stack.physical_ids.get(&resource.into()));
                let arn = name
                    .map(|name| format!("arn:{}:lambda:{}:{}:function:{name}", at.partition, at.region, at.account));
                self.calls.extend(arn.map(|arn| ("lambda:GetFunction", arn)));
                return;
            }
            // CloudFormation keeps the attributes of nested stacks and custom resources, and an extension has its own role.
            _ if kind.starts_with("AWS::CloudFormation::") || !kind.starts_with("AWS::") => return,
            _ => {
                self.unknown_types.insert(kind.to_owned());
                return;
            }
        };
        self.anywhere([action]);
    }
}
