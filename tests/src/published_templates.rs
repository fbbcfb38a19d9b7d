//! Templates in the forms that people publish: conditions, SSM images, other owners, and reads without a service role.

use serde_json::{Value, json};

use crate::harness::{Inspect, Stage, asking, blocked_early, quick, rehearse, rewritten, upgraded, with_fault};

const OLD: &str = "ami-0d000000000000034";
const NEW: &str = "ami-0d000000000000035";
const FOLLOWS: &str = "!GetAtt Boot.LatestVersionNumber";

fn recommended(version: &str) -> String {
    format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/x86_64/standard/recommended/image_id")
}

/// A group with a custom image, whose stack begins with `head` and has `image` in its launch template.
fn nodes(head: &str, image: &str) -> Value {
    let ami = |id, version| json!({"ImageId": id, "Name": format!("amazon-eks-node-al2023-x86_64-standard-{version}-v20261001"), "OwnerId": "602401143452"});
    let body = format!(
        "{head}
Resources:
  Boot:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: {image}
        InstanceType: m6i.large
  Group:
    Type: AWS::EKS::Nodegroup
    Properties:
      ClusterName: shop
      LaunchTemplate: {{Id: !Ref Boot, Version: {FOLLOWS}}}
"
    );
    quick(json!({
        "nodegroups": [{"nodegroupName": "own", "amiType": "CUSTOM", "launchTemplate": {"id": "lt-0d000000000000001", "version": "1"}}],
        "images": [ami(OLD, "1.34"), ami(NEW, "1.35")],
        "parameters": {recommended("1.34"): OLD, recommended("1.35"): NEW},
        "stacks": [{"StackName": "nodes", "Resources": {"Boot": "lt-0d000000000000001", "Group": "shop/own"}, "TemplateBody": body}],
    }))
}

fn with_resource(document: Value, resource: &str) -> Value {
    rewritten(document, 0, "  Group:\n", &format!("  {resource}\n  Group:\n"))
}

/// What the owner is told to put in the stack's source, as `key=value`.
async fn edits(document: &Value) -> Vec<String> {
    let all = upgraded(document).await.source_updates();
    all.iter().filter_map(|it| Some(it.split_once(" stack/nodes ")?.1.to_owned())).collect()
}

const CONDITIONS: &str = "Conditions: {Never: !Equals [a, b], Always: !Not [!Condition Never]}";

#[tokio::test]
async fn a_resource_blocks_only_if_it_exists() {
    let second = |condition| {
        let group = format!(
            "Fleet: {{Type: 'AWS::AutoScaling::AutoScalingGroup', Condition: {condition}, Properties: {{LaunchTemplate: {{Version: {FOLLOWS}}}}}}}"
        );
        with_resource(nodes(CONDITIONS, OLD), &group)
    };
    upgraded(&second("Never")).await;
    assert!(blocked_early(&second("Always"), "stack-unchangeable").await.contains("would also roll Fleet"));
}

#[tokio::test]
async fn the_branch_that_is_taken_is_the_one_that_is_edited() {
    let whole = format!("!If [Never, {{Id: lt-1, Version: {FOLLOWS}}}, {{Id: !Ref Boot, Version: '1'}}]");
    let document = rewritten(nodes(CONDITIONS, OLD), 0, &format!("{{Id: !Ref Boot, Version: {FOLLOWS}}}"), &whole);
    let record = upgraded(&document).await;
    let expected = rewritten(rewritten(document.clone(), 0, OLD, NEW), 0, "'1'", "'2'");
    assert_eq!(record.template(0), expected["stacks"][0]["TemplateBody"]);
    assert_eq!(
        edits(&document).await,
        [&format!("Boot.LaunchTemplateData.ImageId={NEW}"), "Group.LaunchTemplate.Version=2"]
    );
}

#[tokio::test]
async fn an_image_is_written_in_the_form_that_the_template_takes_it() {
    let reference = |version| format!("{{{{resolve:ssm:{}}}}}", recommended(version));
    let (minor, property) = ("Parameters: {Minor: {Type: String, Default: '1.34'}}", "Boot.LaunchTemplateData.ImageId");
    let typed = format!(
        "Parameters: {{Image: {{Type: 'AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>', Default: {}}}}}",
        recommended("1.34")
    );
    let path = format!("Parameters: {{Path: {{Type: String, Default: {}}}}}", recommended("1.34"));
    for (head, image, edit) in [
        (minor, format!("!Sub '{}'", reference("${Minor}")), "Minor=1.35".to_owned()),
        (&path, "!Join ['', ['{{resolve:ssm:', !Ref Path, '}}']]".to_owned(), format!("Path={}", recommended("1.35"))),
        ("", format!("'{}'", reference("1.34")), format!("{property}={}", reference("1.35"))),
        (&typed, "!Ref Image".to_owned(), format!("Image={}", recommended("1.35"))),
        (
            &format!("Mappings: {{Images: {{eks: {{id: {OLD}}}}}}}"),
            "!FindInMap [Images, eks, id]".to_owned(),
            format!("Mappings.Images.eks.id={NEW}"),
        ),
    ] {
        assert_eq!(edits(&nodes(head, &image)).await, [edit]);
    }
}

#[tokio::test]
async fn a_version_that_feeds_both_the_cluster_and_an_images_path_moves_last() {
    let image = format!("!Sub '{{{{resolve:ssm:{}}}}}'", recommended("${Minor}"));
    let cluster = "Plane: {Type: 'AWS::EKS::Cluster', Properties: {Version: !Ref Minor}}";
    let mut document = with_resource(nodes("Parameters: {Minor: {Type: String, Default: '1.34'}}", &image), cluster);
    document["stacks"][0]["Resources"]["Plane"] = "shop".into();
    let record = upgraded(&document).await;
    assert_eq!(record.template(0), document["stacks"][0]["TemplateBody"]);
    assert_eq!(record.world["stacks"][0]["Parameters"][0]["ParameterValue"], "1.35");
}

#[tokio::test]
async fn a_parameter_that_has_moved_on_since_the_canary_is_not_trusted() {
    let document = nodes("", &format!("'{{{{resolve:ssm:{}}}}}'", recommended("1.34")));
    let moved =
        json!({"parameterChanges": {"second": 100, "name": recommended("1.35"), "value": "ami-0d000000000000099"}});
    assert_eq!(edits(&with_fault(document, moved)).await, [format!("Boot.LaunchTemplateData.ImageId={NEW}")]);
}

#[tokio::test]
async fn an_image_that_a_reference_cannot_name_takes_the_place_of_its_branch_alone() {
    let branch = format!("!Sub\n            - '{{{{resolve:ssm:{}}}}}'\n            - V: '1.34'", recommended("${V}"));
    let mut document =
        nodes(CONDITIONS, &format!("!If\n          - Never\n          - ami-theirs\n          - {branch}"));
    // The parameter has a newer image of the same version, which only other text can bring in.
    document["images"][1]["Name"] = "amazon-eks-node-al2023-x86_64-standard-1.34-v20261101".into();
    document["images"][0]["CreationDate"] = "2026-10-01T00:00:00Z".into();
    document["images"][1]["CreationDate"] = "2026-11-01T00:00:00Z".into();
    document["parameters"] = json!({recommended("1.34"): NEW});
    let data = json!({"ImageId": OLD, "InstanceType": "m6i.large"});
    document["launchTemplateVersions"] =
        json!([{"LaunchTemplateId": "lt-0d000000000000001", "VersionNumber": 1, "LaunchTemplateData": data}]);
    let record = upgraded(&asking(document.clone(), json!({"targetVersion": "current"}))).await;
    assert_eq!(record.template(0), rewritten(document, 0, &branch, &format!("\"{NEW}\""))["stacks"][0]["TemplateBody"]);
}

#[tokio::test]
async fn two_images_with_one_version_in_their_paths_move_one_after_the_other() {
    let image = format!("!Sub '{{{{resolve:ssm:{}}}}}'", recommended("${Minor}"));
    let mut document = nodes("Parameters: {Minor: {Type: String, Default: '1.34'}}", &image);
    let body = document["stacks"][0]["TemplateBody"].as_str().unwrap().to_owned();
    let second = body.split_once("Resources:\n").unwrap().1.replace("Boot", "Boot2").replace("Group:", "Group2:");
    document["stacks"][0]["TemplateBody"] = (body + &second).into();
    document["stacks"][0]["Resources"]["Boot2"] = "lt-0d000000000000002".into();
    document["stacks"][0]["Resources"]["Group2"] = "shop/second".into();
    let group = json!({"nodegroupName": "second", "amiType": "CUSTOM", "launchTemplate": {"id": "lt-0d000000000000002", "version": "1"}});
    document["nodegroups"].as_array_mut().unwrap().push(group);
    let record = upgraded(&document).await;
    assert_eq!(record.template(0), document["stacks"][0]["TemplateBody"]);
    assert_eq!(record.world["launchTemplateVersions"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_root_volume_from_a_snapshot_blocks_a_stacks_new_image() {
    let volume = |device| {
        let mappings =
            format!("m6i.large\n        BlockDeviceMappings: [{{DeviceName: {device}, Ebs: {{SnapshotId: snap-01}}}}]");
        rewritten(nodes("", OLD), 0, "m6i.large", &mappings)
    };
    upgraded(&volume("/dev/xvdb")).await;
    assert!(blocked_early(&volume("/dev/xvda"), "stack-unchangeable").await.contains("root volume"));
}

#[tokio::test]
async fn a_cluster_of_cdks_or_of_a_providers_type_moves_by_api_and_its_stack_is_named() {
    let native = "Type: 'AWS::EKS::Cluster'";
    for (resource, id, role, source) in [
        (&*format!("{native}, Metadata: {{'aws:cdk:path': App/Plane}}"), "shop", None, "cdk/app version"),
        (native, "shop", Some("arn:aws:iam::111122223333:role/cdk-hnb659fds-cfn-exec-role-1"), "cdk/app version"),
        ("Type: 'AWSQS::EKS::Cluster'", "shop", None, "stack/app Plane.Version"),
        ("Type: 'Custom::Cluster'", "arn:aws:eks:us-west-2:111122223333:cluster/shop", None, "stack/app Plane.Version"),
    ] {
        let body = format!("Resources:\n  Plane: {{{resource}, Properties: {{Version: '1.34'}}}}");
        let stack = json!({"StackName": "app", "Resources": {"Plane": id}, "RoleARN": role, "TemplateBody": body});
        let record = upgraded(&quick(json!({"stacks": [stack]}))).await;
        assert!(record.finding("stack-drift").contains("stack app") && record.template(0) == body);
        assert!(
            record.source_updates().contains(&format!("control-plane {source}=1.35")),
            "{:?}",
            record.source_updates()
        );
    }
}

/// A stack that makes CloudFormation read all that the operator may read for it.
pub(crate) fn inquisitive() -> Value {
    let types = "AvailabilityZone::Name KeyPair::KeyName SecurityGroup::Id VPC::Id Volume::Id".split(' ');
    let mut head: String =
        types.enumerate().map(|(n, it)| format!("  P{n}: {{Type: 'AWS::EC2::{it}', Default: x}}\n")).collect();
    head = format!(
        "Parameters:\n{head}  Zone: {{Type: 'AWS::Route53::HostedZone::Id', Default: x}}\nOutputs:\n  Zones: {{Value: !Join [' ', !GetAZs '']}}\n"
    );
    let mut resources =
        "Agent: {Type: 'AWS::EKS::Addon', Properties: {PodIdentityAssociations: [{ServiceAccount: agent}]}}".to_owned();
    let read = "EC2::EIP EKS::FargateProfile Events::Rule IAM::InstanceProfile IAM::OIDCProvider IAM::Role KMS::Key Logs::LogGroup SQS::Queue";
    for (n, kind) in read.split(' ').enumerate() {
        head += &format!("  O{n}: {{Value: !GetAtt R{n}.Arn}}\n");
        resources += &format!("\n  R{n}: {{Type: 'AWS::{kind}'}}");
    }
    with_resource(nodes(&head, OLD), &resources)
}

#[tokio::test]
async fn harmless_reads_are_granted_and_any_other_is_missed_while_planning() {
    assert!(!upgraded(&inquisitive()).await.codes().contains(&"stack-unchecked"));

    let reads = |kind| {
        with_resource(nodes("Outputs: {Arn: {Value: !GetAtt Other.Arn}}", OLD), &format!("Other: {{Type: '{kind}'}}"))
    };
    let mut document = reads("AWS::Lambda::Function");
    let finding = blocked_early(&document, "permission-missing").await;
    assert!(finding.contains("lambda:GetFunction") && finding.contains("StackPolicyArn"), "{finding}");
    let (arn, allow) = (
        "arn:aws:iam::111122223333:policy/mine",
        json!([{"Effect": "Allow", "Action": "lambda:GetFunction", "Resource": "*"}]),
    );
    document["deployment"] = json!({"parameters": {"StackPolicyArn": arn}, "policies": {arn: allow}});
    upgraded(&document).await;

    assert!(upgraded(&reads("AWS::EFS::FileSystem")).await.finding("stack-unchecked").contains("AWS::EFS::FileSystem"));
}

#[tokio::test]
async fn what_only_cloudformation_can_see_stops_the_run_before_the_control_plane_moves() {
    let bastion = "Bastion: {Type: 'AWS::EC2::LaunchTemplate', Properties: {LaunchTemplateData: {KeyName: clé}}}";
    let document = with_fault(with_resource(nodes("", OLD), bastion), json!({"manglesTemplates": true}));
    assert!(blocked_early(&document, "change-set-refused").await.contains("Bastion"));

    let dry_run = rehearse(&asking(document, json!({"dryRun": true}))).await.record;
    assert!(dry_run.writes.is_empty() && dry_run.finding("change-sets-not-tried").contains("nodes"));
}

#[tokio::test]
async fn every_stack_is_tried_once_and_none_is_left_after_an_abort() {
    let names = || (1..=7).map(|n| format!("g{n}"));
    let stack = |name: String| {
        let body = "Resources: {Group: {Type: 'AWS::EKS::Nodegroup', Properties: {Version: '1.34'}}}";
        json!({"StackName": name, "Resources": {"Group": format!("shop/{name}")}, "TemplateBody": body})
    };
    let groups: Value = names().map(|name| json!({"nodegroupName": name})).collect();
    let document = quick(json!({"nodegroups": groups, "stacks": names().map(stack).collect::<Value>()}));
    let record = upgraded(&document).await;
    let before: Vec<_> =
        record.accepted().into_iter().take_while(|it| it.action != "eks:UpdateClusterVersion").collect();
    assert_eq!((before.len(), before.iter().filter(|it| it.action.contains("Delete")).count()), (14, 7));

    let mut stage = Stage::new(&document).await;
    let first = stage.start();
    stage.run_through("Start the control-plane update").await;
    stage.runner.abort(first);
    stage.run().await.assert_outcome("Upgraded");
}

#[tokio::test]
async fn every_value_is_given_however_many_groups_there_are() {
    let groups: Value = (0..40).map(|n| json!({"nodegroupName": format!("workers-{n}")})).collect();
    let record = rehearse(&asking(quick(json!({"nodegroups": groups})), json!({"dryRun": true}))).await.record;
    let updates = record.source_updates();
    assert_eq!(updates.len(), 81);
    assert!(updates.contains(&"nodegroup/workers-39 terraform-or-other version=1.35".to_owned()));
    assert!(record.finding("source-stale").ends_with("Copy the values of 41 resources from `sourceUpdates`."));
}
