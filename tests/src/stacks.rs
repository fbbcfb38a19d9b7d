//! What a CloudFormation stack owns changes through that stack, and nothing else in it does.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, document, rehearse, upgraded, with_fault};

const EXECUTE: &str = "cloudformation:ExecuteChangeSet";

fn body(document: &Value) -> &str {
    document["stacks"][0]["TemplateBody"].as_str().unwrap()
}

fn edited(name: &str, from: &str, to: &str) -> Value {
    let mut document = document(name);
    assert!(body(&document).contains(from), "{from}");
    document["stacks"][0]["TemplateBody"] = body(&document).replacen(from, to, 1).into();
    document
}

fn parameters(record: &Record) -> Vec<&str> {
    let parameters = record.world["stacks"][0]["Parameters"].as_array().unwrap();
    parameters.iter().map(|parameter| parameter["ParameterValue"].as_str().unwrap()).collect()
}

fn assert_bottlerocket_moved(record: &Record) {
    let group = &record.world["nodegroups"][0];
    assert_eq!((&group["version"], &group["releaseVersion"]), (&json!("1.35"), &json!("1.52.0-b7ac6e1a")));
    let expected = edited("bottlerocket-stack", "\"AmiType\"", "\"Version\": \"1.35\",\n        \"AmiType\"");
    assert_eq!(body(&record.world), body(&expected));
    assert_eq!(record.world["stacks"][0]["StackStatus"], "UPDATE_COMPLETE");
    assert_eq!(record.calls("eks:UpdateNodegroupVersion"), [&Value::Null; 0]);
}

#[tokio::test]
async fn force_is_switched_on_and_off_in_updates_of_its_own() {
    let record = upgraded(&document("bottlerocket-stack")).await;
    assert_bottlerocket_moved(&record);
    let sent =
        record.calls("cloudformation:CreateChangeSet").into_iter().map(|call| call["TemplateBody"].as_str().unwrap());
    let sent: Vec<_> =
        sent.map(|body| (body.contains("\"ForceUpdateEnabled\": true"), body.contains("\"Version\""))).collect();
    // The first is the trial.
    assert_eq!(sent, [(false, true), (true, false), (true, true), (false, true)]);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn after_an_abort_at_any_write_the_switch_is_still_put_back() {
    Stage::abort_after_each_write(&document("bottlerocket-stack"), assert_bottlerocket_moved).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn after_an_abort_at_any_write_a_shared_parameter_still_ends_with_the_original_template() {
    let document = document("stack-shared-parameter");
    Stage::abort_after_each_write(&document, |record| {
        assert_eq!(
            (body(&record.world), parameters(record), record.calls(EXECUTE).len()),
            (body(&document), vec!["1.35"], 3)
        );
    })
    .await;
}

#[tokio::test]
async fn parameters_alone_change_and_a_secret_one_is_neither_lost_nor_shown() {
    let document = with_fault(document("stack-hand-written"), json!({"manglesTemplates": true}));
    let record = upgraded(&document).await;
    assert_eq!(
        (body(&record.world), parameters(&record)),
        (body(&document), vec!["1.35", "ami-0b000000000000001", "hunter2"])
    );
    assert!(record.calls("cloudformation:CreateChangeSet").iter().all(|call| call["UsePreviousTemplate"] == "true"));
    assert!(!json!([record.result, record.writes]).to_string().contains("hunter2"));
    let stale = record.finding("source-stale");
    assert!(
        stale.contains("start a rollback") && stale.contains("the parameter NodeImage to \"ami-0b000000000000001\""),
        "{stale}"
    );
}

#[tokio::test]
async fn what_a_scenario_leaves_out_has_not_drifted() {
    let computed = "InstanceType: m6i.large\n        SecurityGroupIds: [!GetAtt Kubernetes.ClusterSecurityGroupId]";
    let mut document = edited("stack-hand-written", "InstanceType: m6i.large", computed);
    document["stacks"][0]["TemplateBody"] =
        body(&document).replace("subnet-0a000000000000001", "!ImportValue Private").into();
    document["launchTemplateVersions"] = json!([]);
    document["nodegroups"][0].as_object_mut().unwrap().shift_remove("launchTemplate");
    assert!(upgraded(&document).await.finding("stack-unchecked").contains("SecurityGroupIds"));
}

#[tokio::test]
async fn a_launch_template_and_its_group_may_be_owned_in_any_way() {
    let follows = "        Version: !GetAtt NodeTemplate.LatestVersionNumber\n";
    let only = |kept: Value| {
        let mut document = edited("stack-hand-written", follows, "        Version: 3\n");
        document["stacks"][0]["Resources"] = kept;
        document
    };
    for (document, stack_updates, by_api) in [
        (edited("stack-hand-written", follows, ""), 3, 0),
        (only(json!({"Kubernetes": "shop", "Workers": "shop/ubuntu"})), 2, 1),
        (only(json!({"Kubernetes": "shop", "NodeTemplate": "lt-0a000000000000001"})), 2, 1),
    ] {
        let record = upgraded(&document).await;
        let api_calls =
            record.calls("ec2:CreateLaunchTemplateVersion").len() + record.calls("eks:UpdateNodegroupVersion").len();
        assert_eq!((record.calls(EXECUTE).len(), api_calls), (stack_updates, by_api));
        assert_eq!(record.world["nodegroups"][0]["launchTemplate"]["version"], "4");
    }
}

#[tokio::test]
async fn an_image_that_comes_from_ssm_gets_that_images_own_parameter() {
    let mut document =
        edited("stack-hand-written", "AWS::EC2::Image::Id", "AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>");
    let path = |version, serial| {
        format!("/aws/service/canonical/ubuntu/eks/24.04/{version}/stable/{serial}/amd64/hvm/ebs-gp3/ami-id")
    };
    document["stacks"][0]["Parameters"][1]["ParameterValue"] = path("1.34", "20260612").into();
    assert_eq!(parameters(&upgraded(&document).await)[1], path("1.35", "20261001"));
}

#[tokio::test]
async fn an_image_whose_ssm_parameter_has_moved_on_is_held_until_its_canary_has_passed() {
    let mut document =
        edited("stack-hand-written", "AWS::EC2::Image::Id", "AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>");
    document["stacks"][0]["Parameters"][1] =
        json!({"ParameterKey": "NodeImage", "ParameterValue": "/current", "ResolvedValue": "ami-0a000000000000001"});
    document["parameters"] = json!({"/current": "ami-0a000000000000002"});
    let record = upgraded(&document).await;
    assert_eq!(
        (body(&record.world), record.world["launchTemplateVersions"].as_array().unwrap().len()),
        (body(&document), 2)
    );
}

#[tokio::test]
async fn a_shared_parameter_that_the_cluster_has_outrun_catches_up_at_the_next_hop() {
    let mut document = document("stack-shared-parameter");
    (document["cluster"]["version"], document["request"]["targetVersion"]) = ("1.35".into(), "1.36".into());
    document["nodegroups"].as_array_mut().unwrap().iter_mut().for_each(|group| group["version"] = "1.34".into());
    let record = upgraded(&document).await;
    assert_eq!((body(&record.world), parameters(&record)), (body(&document), vec!["1.36"]));
}

#[tokio::test]
async fn a_stack_owned_add_on_and_a_large_template_go_through_the_stack_too() {
    let addon = "  Dns:\n    Type: AWS::EKS::Addon\n    Properties: {AddonName: coredns, AddonVersion: v1.13.2-eksbuild.19}\n  General:";
    let mut document =
        edited("stack-shared-parameter", "  General:", &format!("{}{addon}", "# padding\n".repeat(6_000)));
    document["addons"] = json!([{"addonName": "coredns"}]);
    document["stacks"][0]["Resources"]["Dns"] = "shop|coredns".into();
    let record = upgraded(&document).await;
    assert!(record.calls("cloudformation:CreateChangeSet").iter().all(|call| call["TemplateURL"].is_string()));
    assert_eq!(body(&record.world), body(&document).replace("v1.13.2-eksbuild.19", "v1.14.3-eksbuild.11"));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn what_cannot_be_changed_safely_blocks_before_the_control_plane_moves_unless_it_is_bypassed() {
    let changed = |name, pointer: &str, key: &str, value: Value| {
        let mut document = document(name);
        document.pointer_mut(pointer).unwrap()[key] = value;
        document
    };
    let mut hand_made =
        changed("stack-hand-written", "/launchTemplateVersions/0/LaunchTemplateData", "UserData", "b3RoZXI=".into());
    hand_made["stacks"][0]["TemplateBody"] =
        format!("# Does a question hide it?\n{}", body(&hand_made).replace('é', "e")).into();
    let mut console = edited(
        "stack-behind-the-console",
        "\"ClusterName\"",
        "\"LaunchTemplate\": {\"Version\": \"1\"}, \"ClusterName\"",
    );
    console["nodegroups"][0]["launchTemplate"] = json!({"version": "2"});
    let mut stock =
        changed("stack-hand-written", "/launchTemplateVersions/0/LaunchTemplateData", "KeyName", "mine".into());
    stock["launchTemplateVersions"][0]["LaunchTemplateData"].as_object_mut().unwrap().shift_remove("ImageId");
    stock["nodegroups"][0]["amiType"] = "AL2023_x86_64_STANDARD".into();
    let mut unreachable = document("stack-nested");
    let child = &mut unreachable["stacks"][1]["TemplateBody"];
    *child = child.as_str().unwrap().replace("!Ref Version", "'1.34'").into();
    let (shared, two_subnets) =
        ("stack-shared-parameter", json!({"subnetIds": ["subnet-0a000000000000001", "subnet-0b000000000000002"]}));
    for (mut document, code, cause) in [
        (
            changed(shared, "/stacks/0", "StackStatus", "UPDATE_ROLLBACK_FAILED".into()),
            "stack-wedged",
            "UPDATE_ROLLBACK_FAILED",
        ),
        (changed(shared, "/cluster", "resourcesVpcConfig", two_subnets), "stack-drifted", "subnet-0c000000000000003"),
        (stock, "stack-drifted", "in KeyName"),
        (console, "stack-drifted", "launch template version 2"),
        (hand_made, "stack-drifted", "in UserData"),
        (
            changed(
                "stack-hand-written",
                "/launchTemplateVersions/0/LaunchTemplateData",
                "SecurityGroupIds",
                json!(["sg-1"]),
            ),
            "stack-drifted",
            "in SecurityGroupIds",
        ),
        (edited(shared, "Ref: Version", "Fn::GetAtt: [Lookup, Version]"), "stack-unchangeable", "is computed"),
        (edited(shared, "Parameters:", "Transform: Mine\nParameters:"), "stack-unchangeable", "a macro"),
        (
            changed(shared, "/request", "nodegroups", json!({"batch": {"skip": true}})),
            "stack-unchangeable",
            "Batch.Version",
        ),
        (unreachable, "stack-unchangeable", "nested stack"),
    ] {
        let record = rehearse(&document).await.record;
        record.assert_outcome("Blocked");
        assert!(record.writes.is_empty() && record.finding(code).contains(cause), "{}", record.finding(code));

        document["request"]["stacks"] = "bypass".into();
        let record = upgraded(&document).await;
        assert!(record.calls(EXECUTE).is_empty() && record.finding("stack-drift").contains("\"1.35\""));
    }
}

#[tokio::test]
async fn a_busy_stack_is_waited_for_and_throttled_polls_are_retried() {
    let throttled =
        json!({"error": {"action": "cloudformation:DescribeStacks", "code": "Throttling", "times": 5, "after": 14}});
    let mut document = with_fault(document("stack-newer-bottlerocket"), throttled);
    (document["stacks"][0]["StackStatus"], document["seconds"]) = ("UPDATE_IN_PROGRESS".into(), json!({"stack": 200}));
    let record = upgraded(&document).await;
    assert!(record.writes[0].second >= 200);
    assert_eq!(record.world["nodegroups"][0]["releaseVersion"], "1.52.0-b7ac6e1a");
}

#[tokio::test]
async fn lost_replies_make_no_stack_update_twice() {
    let lost = |action| json!({"lostReply": {"action": format!("cloudformation:{action}"), "times": 4}});
    let document =
        with_fault(with_fault(document("bottlerocket-stack"), lost("CreateChangeSet")), lost("ExecuteChangeSet"));
    let record = upgraded(&document).await;
    assert_bottlerocket_moved(&record);
    assert_eq!(record.calls(EXECUTE).len(), 3);
}

#[tokio::test]
async fn a_failed_group_leaves_a_stack_that_the_next_run_can_finish() {
    let document = document("stack-group-fails");
    let mut stage = Stage::new(&document).await;
    let first = stage.run().await;
    assert_eq!(first.world["stacks"][0]["StackStatus"], "UPDATE_ROLLBACK_COMPLETE");
    assert!(first.finding("stack-failed").contains("General: InsufficientFreeAddresses: The subnet is full"));
    assert!(first.finding("left-behind").contains("Cluster.Version"));
    let second = stage.run().await;
    second.assert_outcome("Upgraded");
    assert_eq!((body(&second.world), parameters(&second)), (body(&document), vec!["1.35"]));
}

#[tokio::test]
async fn an_autoscaled_size_is_ordinary_unless_the_stack_resets_it() {
    let mut document = document("stack-resets-size");
    assert!(rehearse(&document).await.record.finding("size-reset").contains("Scale it back to 9"));
    document["faults"] = json!([]);
    assert_eq!(upgraded(&document).await.world["nodegroups"][0]["scalingConfig"]["desiredSize"], 9);
}

#[tokio::test]
async fn a_template_that_is_ahead_of_its_group_is_no_success() {
    let mut document =
        edited("stack-newer-bottlerocket", "\"Version\"", "\"ReleaseVersion\": \"1.52.0-b7ac6e1a\", \"Version\"");
    let record = rehearse(&document).await.record;
    record.assert_outcome("Blocked");
    assert!(record.finding("stack-unchangeable").contains("would change nothing"));
    document["request"]["stacks"] = "bypass".into();
    upgraded(&document).await;
}

#[tokio::test]
async fn a_change_set_that_touches_anything_unplanned_is_deleted_unexecuted() {
    let document = document("stack-mangled-text");
    let record = rehearse(&document).await.record;
    assert!(record.finding("change-set-refused").contains("LaunchTemplateData of Bastion"));
    let actions: Vec<_> = record.writes.iter().map(|write| write.action.as_str()).collect();
    assert_eq!(
        (actions, body(&record.world)),
        (vec!["cloudformation:CreateChangeSet", "cloudformation:DeleteChangeSet"], body(&document))
    );
}

#[tokio::test]
async fn a_lent_flag_stays_until_the_api_servers_are_known_to_agree() {
    let fault = json!({"taskFails": {"state": "Tidy up", "error": "Runtime.OutOfMemory"}});
    let mut stage = Stage::new(&with_fault(document("bottlerocket-stack"), fault)).await;
    assert!(stage.run().await.codes().contains(&"left-behind"));
    // This run has no change to make, and must still ask them before it touches the stack.
    let writes = stage.simulator.writes().len();
    let again = stage
        .runner
        .start(stepup_cli::UPGRADE_MACHINE, json!({"cluster": "shop", "targetVersion": "current"}))
        .unwrap();
    let earlier = stage.runner.steps().len();
    let record = stage.finish(again).await;
    record.assert_outcome("UpToDate");
    assert!(
        stage.runner.steps()[earlier..].iter().any(|step| step.function == "verify-version")
            && record.writes.len() > writes
    );
}
