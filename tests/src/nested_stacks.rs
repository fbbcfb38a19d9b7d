//! Nested stacks, whose change sets cannot know each other's outputs.

use serde_json::{Value, json};

use crate::harness::{Inspect, asking, blocked_early, quick, rewritten, upgraded, with_fault};

const ROOT: &str = "
Parameters: {Minor: {Type: String, Default: '1.34'}}
Resources:
  Network:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: 'https://templates.s3.amazonaws.com/network.yaml'}
  Nodes:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: https://s3.us-west-2.amazonaws.com/templates/nodes.yaml
      Parameters: {Minor: !Ref Minor, Vpc: !GetAtt Network.Outputs.Vpc, Subnets: !GetAtt Network.Outputs.Subnets}
";
const NETWORK: &str = "
Resources: {Vpc: {Type: 'AWS::EC2::VPC'}}
Outputs: {Vpc: {Value: vpc-1}, Subnets: {Value: 'subnet-1,subnet-2'}}
";
const NODES: &str = "
Parameters: {Minor: {Type: String}, Vpc: {Type: String}, Subnets: {Type: CommaDelimitedList}}
Resources:
  Firewall: {Type: 'AWS::EC2::SecurityGroup', Properties: {VpcId: !Ref Vpc, GroupDescription: nodes}}
  Group:
    Type: AWS::EKS::Nodegroup
    Properties: {ClusterName: shop, Subnets: !Ref Subnets, Version: !Ref Minor}
";

fn platform() -> Value {
    let given = [("Minor", "1.34"), ("Vpc", "vpc-1"), ("Subnets", "subnet-1,subnet-2")];
    let given = given.map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value}));
    quick(json!({"stacks": [
        {"StackName": "top", "Resources": {"Network": "top-Network", "Nodes": "top-Nodes"}, "TemplateBody": ROOT},
        {"StackName": "top-Network", "TemplateBody": NETWORK},
        {"StackName": "top-Nodes", "Parameters": given, "Resources": {"Group": "shop/general"}, "TemplateBody": NODES},
    ]}))
}

/// CloudFormation cannot make this one's nested change set at all.
fn selecting() -> Value {
    rewritten(platform(), 2, "Subnets: !Ref Subnets", "Subnets: [!Select [1, !Ref Subnets]]")
}

#[tokio::test]
async fn what_is_listed_only_because_an_output_is_unknown_is_no_change() {
    let record = upgraded(&platform()).await;
    assert!(record.calls("cloudformation:CreateChangeSet").iter().all(|it| it["IncludeNestedStacks"] == "true"));
    assert!(record.source_updates().contains(&"nodegroup/general stack/top Minor=1.35".to_owned()));
}

#[tokio::test]
async fn where_no_nested_change_set_can_be_made_the_roots_will_do() {
    let record = upgraded(&selecting()).await;
    assert_eq!(record.calls("cloudformation:CreateChangeSet").last().unwrap()["IncludeNestedStacks"], "false");
}

#[tokio::test]
async fn a_nested_template_that_was_overwritten_is_noticed_either_way() {
    let body = NETWORK.replace("VPC'}", "VPC', Properties: {CidrBlock: 10.0.0.0/8}}");
    let overwritten = json!({"templateOverwritten": {"stack": "top-Network", "body": body}});
    for (document, cause) in [(platform(), "CidrBlock of Vpc"), (selecting(), "s3://templates/network.yaml is not")] {
        let finding = blocked_early(&with_fault(document, overwritten.clone()), "change-set-refused").await;
        assert!(finding.contains(cause), "{finding}");
    }
}

#[tokio::test]
async fn a_template_bucket_that_the_deployment_lacks_is_found_while_planning() {
    let mut document = asking(platform(), json!({"dryRun": true}));
    document["deployment"]["parameters"]["TemplateBuckets"] = "".into();
    assert!(blocked_early(&document, "permission-missing").await.contains("TemplateBuckets"));
}

#[tokio::test]
async fn an_output_that_would_carry_the_change_further_blocks() {
    let document = rewritten(platform(), 2, "Resources:", "Outputs: {Minor: {Value: !Ref Minor}}\nResources:");
    upgraded(&document).await;
    let user = "  Note: {Type: 'AWS::SSM::Parameter', Properties: {Value: !GetAtt Nodes.Outputs.Minor}}\n  Network:";
    let finding = blocked_early(&rewritten(document, 0, "  Network:", user), "stack-unchangeable").await;
    assert!(finding.contains("its output Minor would change, and with it Note"), "{finding}");
}

fn with_addon(properties: &str) -> Value {
    let addon =
        format!("  Proxy: {{Type: 'AWS::EKS::Addon', Properties: {{AddonName: kube-proxy, {properties}}}}}\n  Group:");
    let mut document = rewritten(platform(), 2, "  Group:", &addon);
    document["addons"] = json!([{"addonName": "kube-proxy", "addonVersion": "v1.34.6-eksbuild.62"}]);
    document["stacks"][2]["Resources"]["Proxy"] = "shop|kube-proxy".into();
    document
}

#[tokio::test]
async fn what_names_no_version_moves_by_api_and_leaves_nothing_stale() {
    let record = upgraded(&rewritten(with_addon("ClusterName: shop"), 2, ", Version: !Ref Minor", "")).await;
    assert!(record.calls("cloudformation:CreateChangeSet").is_empty() && !record.codes().contains(&"stack-drift"));
    assert_eq!(record.source_updates(), ["control-plane terraform-or-other version=1.35"]);
}

#[tokio::test]
async fn an_add_ons_mode_must_agree_with_the_request_unless_nothing_can_be_lost() {
    let versioned = |mode: &str| {
        let document = with_addon(&format!("AddonVersion: !Ref ProxyVersion{mode}"));
        let document = rewritten(
            document,
            2,
            "Parameters: {",
            "Parameters: {ProxyVersion: {Type: String, Default: v1.34.6-eksbuild.62}, ",
        );
        rewritten(document, 0, "{Minor: !Ref Minor,", "{ProxyVersion: v1.34.6-eksbuild.62, Minor: !Ref Minor,")
    };
    assert!(upgraded(&versioned("")).await.finding("stack-unchecked").contains("with NONE"));
    let overwrites = versioned(", ResolveConflicts: OVERWRITE");
    assert!(blocked_early(&overwrites, "stack-unchangeable").await.contains("OVERWRITE"));
    upgraded(&asking(overwrites, json!({"addons": {"kube-proxy": {"resolveConflicts": "OVERWRITE"}}}))).await;
}
