//! Every scenario against its reviewed transcript. `UPDATE_TRANSCRIPTS=1 cargo test` rewrites them.

use std::fs;

use serde_json::json;
use similar_asserts::assert_eq;
use stepup_cli::{Rehearsal, Timeline};

use crate::{
    fleets::with_fault_in,
    harness::{Inspect, document, project, rehearse, scenario_path, with_fault},
};

fn transcript(rehearsal: Rehearsal) -> String {
    let timeline = Timeline(&Rehearsal { about: String::new(), ..rehearsal }).to_string();
    anstream::adapter::strip_str(timeline.trim_start()).to_string()
}

async fn check(name: &str) {
    let rehearsal = rehearse(&document(name)).await;
    let (path, actual) = (scenario_path(name).with_extension("txt"), transcript(rehearsal));
    if std::env::var_os("UPDATE_TRANSCRIPTS").is_some() {
        fs::write(&path, &actual).unwrap();
    }
    assert_eq!(reviewed: fs::read_to_string(path).unwrap(), actual: actual);
}

/// A second run finds nothing to do, and pages of one item change nothing.
async fn vary(name: &str) {
    let document = document(name);
    let record = rehearse(&document).await.record;

    if record.result["outcome"] == "Upgraded" {
        let mut afterwards = record.world.clone();
        if document.get("fleet").is_some() {
            afterwards["fleet"]["targetVersion"] = record.result["targetVersion"].clone();
        } else {
            afterwards["request"]["targetVersion"] = record.result["toVersion"].clone();
            // The world has no bucket, and so no memory of the images that failed.
            let faults = record.world["faults"].as_array().unwrap();
            afterwards["request"]["denyImages"] =
                faults.iter().filter_map(|fault| fault["neverJoins"]["image"].as_str()).collect();
        }
        let again = rehearse(&afterwards).await.record;
        again.assert_outcome("UpToDate");
        assert_eq!(again.writes, []);
    }
    let fault = json!({"pageSize": 1});
    let paged = if document.get("clusters").is_some() {
        with_fault_in(document, 0, fault)
    } else {
        with_fault(document, fault)
    };
    let paged = rehearse(&paged).await.record;
    assert_eq!((paged.essence(), paged.codes()), (record.essence(), record.codes()));
}

macro_rules! scenarios {
    ($($name:ident)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[tokio::test]
            async fn $name() {
                check(&stringify!($name).replace('_', "-")).await;
            }
        )*
        mod varied {
            $(
                #[tokio::test]
                #[ignore = "a sweep"]
                async fn $name() {
                    super::vary(&stringify!($name).replace('_', "-")).await;
                }
            )*
        }
    };
}

scenarios! {
    active_but_busy
    addon_field_edited
    addon_lands_late
    alarm_during_the_soak
    alarm_then_rollback
    amazon_linux_2_ends
    another_account
    approval_goes_stale
    bottlerocket_current
    bottlerocket_stack
    budget_blocks_the_run
    budget_shared
    budget_stops_the_roll
    cni_steps
    control_plane_already_moved
    control_plane_fails
    control_plane_outlasts_the_run
    coredns_crashes
    coredns_needs_a_rule
    corefile_lacks_ready
    crashes_on_new_nodes
    custom_configuration
    drain_into_al2023
    dry_run
    eksctl_leaves_al2
    every_image_bad
    every_kind_of_node
    everything_at_once
    fargate_lags
    fewest_rolls_refused fleet_in_two_stages
    four_bad_images
    gitops_owns_the_addons
    gpu_image_never_joins
    group_fails_beside_another
    in_house_image
    in_house_image_unknown
    insight_for_the_next_hop
    insight_stays_red
    karpenter_node_held
    karpenter_pin_moves
    kube_proxy_crashes
    kube_proxy_left_broken
    kube_proxy_mirror
    kube_proxy_mirror_is_behind
    kube_proxy_pull_through
    kube_proxy_registry_denies
    kube_proxy_tag
    lagging_group
    lost_replies
    minimal_tags_begin
    minimal_tags_end
    no_image_joins
    no_kube_proxy
    operator_may_not_patch
    operator_not_enrolled
    pinned_release_refused
    private_endpoint
    quota_is_tight
    reference
    release_refused
    schedule_delivered_thrice
    self_managed_drain_blocked
    self_managed_group
    self_managed_rolling_policy
    self_managed_stack
    servers_never_agree
    slow_control_plane
    smoke_test_fails
    stack_behind_the_console
    stack_cdk
    stack_group_fails
    stack_hand_written
    stack_mangled_text
    stack_nested
    stack_newer_bottlerocket
    stack_resets_size
    stack_shared_parameter
    stack_version_and_release
    subnets_full
    target_below_cluster
    throttled_polls
    token_outlives_the_wait
    trouble_passes
    ubuntu_join
    unmanaged_nodes
    up_to_date
    update_already_running
    version_as_number
    version_flapping
    version_quoted
    versions_in_ssm
    wide_roll
    window_closes_mid_run
}

#[test]
fn every_scenario_file_is_listed() {
    let paths = fs::read_dir(project("tests/scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let stems = paths.map(|path| path.file_stem().unwrap().to_string_lossy().replace('-', "_"));
    assert_eq!(stems.filter(|stem| !NAMES.contains(&stem.as_str())).collect::<Vec<_>>(), [""; 0]);
}
