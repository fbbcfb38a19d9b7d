mod edits;
mod fuzz;
mod limits;

use super::{
    Author, ChangeSet, ChangeSetState, Detail, Event, Obstacle, Parameter, ResourceChange, Stack, StackChain,
    StackStatus, StackUpdate, Task, root_cause,
};
use crate::{
    base::Minor,
    change::{Change, Eviction, GroupChange, OnRefusal},
    fixtures,
    fixtures::AL2023,
};

pub(crate) fn chain(body: &str, parameters: &[(&str, &str)]) -> StackChain {
    let parameter =
        |&(name, value): &(&str, &str)| (name.to_owned(), Parameter { value: value.into(), ..Parameter::default() });
    let stack = Stack {
        id: "stack/main/1".into(),
        name: "main".into(),
        status: StackStatus("UPDATE_ROLLBACK_COMPLETE".into()),
        service_role: None,
        description: None,
        author: Author::Other,
        body: body.to_owned(),
        parameters: parameters.iter().map(parameter).collect(),
        physical_ids: [].into(),
        exports: [].into(),
        location: fixtures::home(),
    };
    StackChain { stack, ancestors: Vec::new(), others: Vec::new() }
}

const CLUSTER: Change = Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) };

fn group_move(on_refusal: OnRefusal) -> Change {
    let (from, to) = (fixtures::group("g", AL2023, 34, 2), fixtures::group("g", AL2023, 35, 2));
    Change::Nodegroup(GroupChange { on_refusal, ..GroupChange::new(&from, to.runs()) })
}

fn group_update(chain: &StackChain) -> Result<Option<StackUpdate>, Obstacle> {
    chain.update(&"Group".into(), Task::Move(&group_move(OnRefusal::LetEksChoose)), &[])
}

fn group_with(properties: &str) -> String {
    format!("Resources:\n  Group:\n    Properties:\n      ClusterName: shop\n{properties}")
}

const SHARED: &str = "\
Resources:
  Cluster:
    Properties:
      Version: !Ref V  # both
  Group:
    Properties:
      Version:
        Ref: V
";

#[test]
fn a_shared_parameter_moves_last_and_the_template_ends_as_it_began() {
    let first = chain(SHARED, &[("V", "1.34")]).update(&"Cluster".into(), Task::Move(&CLUSTER), &[]).unwrap().unwrap();
    assert_eq!((first.body, first.parameters.len()), (Some(SHARED.replace("!Ref V", "\"1.35\"")), 0));

    let forced = first.after.update(&"Group".into(), Task::Evict(Eviction::Forced), &first.overrides).unwrap().unwrap();
    let change = group_move(OnRefusal::LetEksChoose);
    let second = forced.after.update(&"Group".into(), Task::Move(&change), &forced.overrides).unwrap().unwrap();
    assert_eq!(second.parameters, [("V".to_owned(), "1.35".to_owned())].into());

    let last = second.after.update(&"Group".into(), Task::Tidy, &second.overrides).unwrap().unwrap();
    assert_eq!((last.body.as_deref(), last.overrides), (Some(SHARED), vec![]));
}

#[test]
fn a_loan_that_the_owner_has_deployed_over_is_forgotten() {
    let original = chain(SHARED, &[("V", "1.34")]);
    let overridden = original.update(&"Group".into(), Task::Evict(Eviction::Forced), &[]).unwrap().unwrap();
    assert!(original.update(&"Group".into(), Task::Tidy, &overridden.overrides).unwrap().is_none());
}

#[test]
fn a_template_that_forces_evictions_is_overruled_by_a_request_that_does_not() {
    let forced = chain(&group_with("      ForceUpdateEnabled: true\n"), &[]);
    let update = forced.update(&"Group".into(), Task::Evict(Eviction::WithinBudgets), &[]).unwrap().unwrap();
    assert_eq!(update.body, Some(group_with("      ForceUpdateEnabled: false\n")));
}

#[test]
fn version_and_release_end_consistent() {
    let after = |properties: &str| group_update(&chain(&group_with(properties), &[])).unwrap().unwrap().body.unwrap();
    assert_eq!(
        after("      Version: 1.34\n      ReleaseVersion: 1.34.1-20260610\n"),
        group_with("      Version: \"1.35\"\n      ReleaseVersion: 1.35.1-20260610\n")
    );
    assert_eq!(after("      Version: '1.34'\n"), group_with("      Version: '1.35'\n"));
    assert_eq!(after("      ReleaseVersion: 1.34.1-20260610\n"), group_with("      ReleaseVersion: 1.35.1-20260610\n"));

    let pinned = chain(&group_with(""), &[]).update(&"Group".into(), Task::Move(&group_move(OnRefusal::Stop)), &[]);
    assert!(pinned.unwrap().unwrap().body.unwrap().contains("ReleaseVersion: \"1.35.1-20260610\""));
}

#[test]
fn conditions_and_mappings_are_followed_to_the_value() {
    let head = "Conditions: {Has: !Not [!Equals [!Ref R, '']]}\nMappings: {M: {us-west-2: {V: '1.34'}, eu-west-1: {V: '1.34'}}}\n";
    let group = group_with(
        "      Version: !FindInMap [M, !Ref 'AWS::Region', V]\n      ReleaseVersion: !If [Has, !Ref R, !Ref 'AWS::NoValue']\n",
    );
    let update = group_update(&chain(&format!("{head}{group}"), &[("R", "1.34.1-20260610")])).unwrap().unwrap();
    assert_eq!(update.body, Some(format!("{}{group}", head.replacen("1.34", "1.35", 1))));
    assert_eq!(update.parameters["R"], "1.35.1-20260610");
}

#[test]
fn what_cannot_be_changed_safely_is_an_obstacle() {
    let limited = format!("Parameters: {{V: {{AllowedValues: ['1.34']}}}}\n{}", group_with("      Version: !Ref V\n"));
    for (body, reason) in [
        (group_with("      Version: !GetAtt Lookup.Version\n"), "Group.Version is computed"),
        (group_with("      Version: '{{resolve:ssm:/v}}'\n"), "dynamic reference"),
        (format!("Transform: [Mine]\n{}", group_with("")), "a macro"),
        (group_with("      Fn::Transform: {Name: 'AWS::Include'}\n"), "a macro"),
        (
            group_with("      Version: &v '1.34'\n  Cluster:\n    Properties: {Version: *v}\n"),
            "also change Cluster.Version",
        ),
        (limited, "AllowedValues"),
        ("Resources: [".to_owned(), "cannot be read"),
    ] {
        let obstacle = group_update(&chain(&body, &[("V", "1.34")])).unwrap_err().to_string();
        assert!(obstacle.contains(reason), "{body}: {obstacle}");
    }
    let mut wedged = chain(&group_with(""), &[]);
    wedged.stack.status = StackStatus("UPDATE_ROLLBACK_FAILED".into());
    assert!(matches!(group_update(&wedged), Err(Obstacle::Wedged(_))));
}

#[test]
fn an_ssm_parameter_that_has_moved_on_is_an_obstacle() {
    let mut chain = chain(&group_with("  Bastion:\n    Properties: {ImageId: !Ref Ami}\n"), &[]);
    let moved =
        Parameter { value: "/latest".into(), resolved: Some("ami-1".into()), resolves_now: Some("ami-2".into()) };
    chain.stack.parameters.insert("Ami".into(), moved);
    assert_eq!(
        group_update(&chain).unwrap_err().to_string(),
        "the update would also change Bastion.ImageId (the SSM parameters of Ami have new values)"
    );
}

#[test]
fn a_nested_stack_changes_through_its_roots_parameters_or_not_at_all() {
    let mut root =
        chain("Resources:\n  Nodes:\n    Properties:\n      Parameters: {V: !Ref Top}\n", &[("Top", "1.34")]).stack;
    root.id = "stack/root/1".into();
    root.physical_ids.insert("Nodes".into(), "stack/main/1".into());
    let nested =
        |version| StackChain { ancestors: vec![root.clone()], ..chain(&group_with(version), &[("V", "1.34")]) };
    let update = group_update(&nested("      Version: !Ref V\n")).unwrap().unwrap();
    assert_eq!((update.body, update.parameters["Top"].as_str()), (None, "1.35"));
    assert!(matches!(group_update(&nested("      Version: '1.34'\n")), Err(Obstacle::Nested(_))));
}

#[test]
fn a_change_set_may_do_what_was_planned_and_no_more() {
    let expectation = group_update(&chain(&group_with(""), &[])).unwrap().unwrap().expectation;
    let change = |resource: &str, replacement: &str, target: &str, reads: Option<&str>| ResourceChange {
        stack: "stack/main/1".into(),
        resource: resource.into(),
        has_own_change_set: false,
        action: "Modify".into(),
        replacement: Some(replacement.into()),
        details: vec![Detail { target: target.into(), reads: reads.map(Into::into), is_automatic: false }],
    };
    let objections =
        |changes| expectation.objections(&ChangeSet { state: ChangeSetState::Ready, changes, resolved: [].into() });
    let follower = change("Asg", "False", "LaunchTemplate", Some("Lt.LatestVersionNumber"));
    let readers = vec![
        change("Group", "False", "Version", None),
        change("Oidc", "Conditional", "Url", Some("Cluster.OpenIdConnectIssuerUrl")),
        change("Role", "False", "AssumeRolePolicyDocument", Some("Oidc")),
        change("Lt", "False", "LaunchTemplateData", Some("Cluster.ClusterSecurityGroupId")),
        follower.clone(),
    ];
    assert_eq!(objections(readers), [""; 0]);
    assert_eq!(objections(vec![change("Lt", "False", "LaunchTemplateData", None), follower]).len(), 2);
    assert_eq!(objections(vec![change("Group", "Conditional", "Version", None)]), ["it might replace Group"]);
    assert_eq!(objections(vec![change("Group", "False", "Tags", None)]), ["it would change Tags of Group"]);
    assert_eq!(objections(vec![change("Group", "True", "Version", None)]), ["it would replace Group"]);
    assert_eq!(objections(vec![change("Nested", "False", "Properties", None)]).len(), 1);
    let removal = ResourceChange { action: "Remove".into(), ..change("Other", "False", "", None) };
    assert_eq!(objections(vec![removal]), ["it would remove Other"]);
}

#[test]
fn an_optional_release_is_given_through_its_parameter() {
    let group = group_with("      Version: '1.35'\n      ReleaseVersion: !If [Has, !Ref R, !Ref 'AWS::NoValue']\n");
    let with =
        |condition: &str| group_update(&chain(&format!("Conditions: {{Has: {condition}}}\n{group}"), &[("R", "")]));
    let update = with("!Not [!Equals [!Ref R, '']]").unwrap().unwrap();
    assert_eq!((update.body, update.parameters["R"].as_str()), (None, "1.35.1-20260610"));
    assert!(matches!(with("!Equals [a, b]"), Err(Obstacle::Computed(_))));
}

#[test]
fn the_root_cause_is_the_first_real_failure() {
    let event = |resource: &str, reason: &str| Event { resource: resource.into(), reason: reason.into() };
    let failures =
        [event("Cluster", "rollback failed"), event("Group", "the cause"), event("Other", "Resource update cancelled")];
    assert_eq!(root_cause(&failures), Some(&event("Group", "the cause")));
}
