//! The commands that talk to a deployment, against one that `stepup sim serve` runs.

use serde_json::{Value, json};

use crate::{
    harness::{asking, plain, quick, with_fault},
    served::{Answer, Served},
};

impl Served {
    pub(crate) async fn expect(&self, line: &str, code: i32, says: &str) -> String {
        let Answer { code: actual, output, errors } = self.stepup(line).await;
        let said = format!("{output}{errors}").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(actual == code && said.contains(says), "stepup {line} exited with {actual}: {output}{errors}");
        assert!(!said.contains('\u{1b}') && !said.contains("task-token") && errors.lines().count() <= 1, "{said}");
        output
    }

    /// The run's status, once it is asleep.
    async fn asleep(&self) -> Value {
        for _ in 0..300 {
            let status: Value =
                serde_json::from_str(&self.stepup("status shop --json").await.output).unwrap_or_default();
            if status["hold"].is_object() {
                return status;
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        panic!("the run never slept");
    }
}

fn unenrolled(document: Value) -> Value {
    [json!({"noAccessEntry": "reader"}), json!({"noAccessEntry": "operator"}), json!({"noRbac": true})]
        .into_iter()
        .fold(document, with_fault)
}

#[tokio::test]
async fn from_enrolling_to_the_report() {
    let served = Served::at_speed(&unenrolled(quick(json!({}))), "60").await;
    served.expect("status shop", 2, "has had no run").await;
    served.expect("enrol shop", 0, "Add --yes").await;
    served.expect("enrol shop --read-only --yes", 0, "made ClusterRole stepup-reader").await;
    served.expect("start shop --to 1.35 --dry-run", 0, "Planned 4 changes").await;
    served.expect("start shop --to 1.35", 3, "access entries").await;
    served.expect("enrol shop --yes", 0, "present ClusterRole stepup-reader").await;
    let progress = served.expect("start shop --to 1.35", 0, "Upgraded shop from 1.34 to 1.35").await;
    assert!(progress.lines().any(|line| line.starts_with('[') && line.contains(" of about ")), "{progress}");

    let history: Value = serde_json::from_str(&served.expect("history shop --json", 0, "").await).unwrap();
    let outcomes = history["runs"].as_array().unwrap().iter().map(|run| run["result"]["outcome"].as_str().unwrap());
    assert_eq!(Vec::from_iter(outcomes), ["Upgraded", "Blocked", "Planned"]);
    let page = std::env::temp_dir().join(format!("stepup-report-{}.html", std::process::id()));
    served.expect(&format!("report shop --html {}", page.display()), 0, "done control-plane").await;
    assert!(std::fs::read_to_string(&page).unwrap().contains("<title>Upgraded: shop"));
    std::fs::remove_file(page).unwrap();
    let blocked = history["runs"][1]["execution"].as_str().unwrap().rsplit(':').next().unwrap();
    served.expect(&format!("report shop --run {blocked}"), 3, "Blocked").await;
}

#[tokio::test]
async fn a_plan_is_approved_by_its_hash_and_a_waiting_run_is_stopped_at_once() {
    let served = Served::start(&asking(plain(json!({})), json!({"approval": true, "window": {"days": "Sun"}}))).await;
    served.expect("stop shop", 3, "no run of shop is under way").await;
    served.expect("start shop --to 1.35 --request - --no-wait", 0, "Started arn:").await;
    let hash = served.asleep().await["hold"]["approval"]["plan"].as_str().unwrap().to_owned();
    served.expect("approve shop", 2, &format!("add --plan {hash}")).await;
    served.expect("approve shop --plan 0123", 3, "another plan").await;
    served.expect(&format!("approve shop --plan {hash}"), 0, "Approved plan").await;
    while served.asleep().await["hold"].get("window").is_none() {}
    served.expect("status shop", 0, "Waiting until 2026-12-06T00:00:00Z").await;
    served.expect("reject shop", 3, "not waiting for approval").await;
    served.expect("stop shop --reason enough", 0, "ends now").await;
    served.expect("watch shop", 3, "Approved as far as 1.35 by arn:aws:iam::111122223333:user/simulated").await;
    assert_eq!(served.stop().await, "");
}

#[tokio::test]
async fn enrol_prints_source_and_tells_aws_auth_users_what_to_add() {
    let cluster = json!({"name": "shop", "version": "1.34", "accessConfig": {"authenticationMode": "CONFIG_MAP"}});
    let served = Served::start(&unenrolled(plain(json!({"cluster": cluster})))).await;
    let yaml = served.expect("enrol shop --print", 0, "--kubernetes-groups stepup:operator").await;
    assert_eq!(serde_saphyr::from_multiple::<Value>(&yaml).unwrap().len(), 8);
    let terraform = served.expect("enrol shop --print terraform --read-only --role-prefix p", 0, "role/p-reader").await;
    assert_eq!(terraform.matches("resource \"").count(), 5);
    served.expect("enrol shop", 3, "- rolearn: arn:aws:iam::111122223333:role/stepup-reader").await;
    assert_eq!(served.stop().await, "");
}

#[tokio::test]
async fn enrol_writes_the_first_versions_and_plans_and_reports_print_them_for_terraform() {
    let served = Served::at_speed(&quick(json!({"nodegroups": []})), "120").await;
    served.expect("enrol shop --publish-versions", 0, "missing the versions under /eks-stepup/versions/shop").await;
    served.expect("enrol shop --publish-versions --yes", 0, "made the versions").await;
    served.expect("enrol shop --publish-versions", 0, "present the versions").await;
    let wanted = r#"eks_versions = { "control-plane" = { version = "1.35" }"#;
    served.expect("plan shop --to 1.35 --tfvars", 0, wanted).await;
    served.expect("plan shop --to 1.35.2 --tfvars", 2, "has no versions").await;
    served.expect("start shop --to 1.35", 0, "Upgraded").await;
    served.expect("report shop --tfvars", 0, wanted).await;
}

#[tokio::test]
async fn each_obstacle_gets_one_sentence() {
    let fault = |action, code| json!({"error": {"action": action, "code": code, "times": 99}});
    let served =
        Served::start(&with_fault(plain(json!({})), fault("states:StartExecution", "AccessDeniedException"))).await;
    served.expect("status shop --stack other", 2, "no deployment named other in us-west-2").await;
    served.expect("start shop --to 1.35", 3, "RunPolicyArn").await;
    served.expect("start shop --to 1.35.2", 2, "Write \"1.35\"").await;
    let Answer { code, errors, .. } = served.stepup_as(&[], &["status", "shop"]).await;
    assert!(code == 3 && errors.contains("cannot sign in") && errors.lines().count() == 1, "{errors}");
    let served = Served::start(&with_fault(plain(json!({})), fault("sts:GetCallerIdentity", "ExpiredToken"))).await;
    served.expect("history shop", 3, "credentials have expired").await;
    served.expect("completions bash", 0, "enrol").await;
    served.expect("schema request", 0, "targetVersion").await;
}

#[tokio::test]
async fn enrol_makes_anew_an_entry_that_belongs_to_a_deleted_role() {
    let served = Served::at_speed(&with_fault(quick(json!({})), json!({"roleRecreated": "reader"})), "60").await;
    served.expect("start shop --to 1.35 --dry-run", 3, "access entries").await;
    served.expect("enrol shop --yes", 0, "belongs to a deleted role").await;
    served.expect("start shop --to 1.35 --dry-run", 0, "terraform-or-other").await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn resume_finishes_the_last_run_and_goes_no_further() {
    let fails = json!({"updateFails": {"of": "coredns", "code": "Unknown", "message": "Simulated fault"}});
    let coredns = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19"});
    let served =
        Served::at_speed(&with_fault(quick(json!({"addons": [coredns], "nodegroups": []})), fails), "120").await;
    served.expect("resume shop", 2, "shop").await;
    served.expect("start shop --to next", 1, "stepup resume").await;
    served.expect("start shop --to next --dry-run", 0, "1.36").await;
    assert!(!served.expect("resume shop", 0, "done addon/coredns").await.contains("1.36"));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn cleanup_finishes_what_a_run_could_not_and_is_not_what_resume_repeats() {
    let mut document = crate::harness::document("self-managed-group");
    document["seconds"] = json!({"controlPlane": 60, "addon": 10, "boot": 30});
    let denial = json!({"error": {"action": "autoscaling:ResumeProcesses", "code": "AccessDenied", "times": 5}});
    let served = Served::at_speed(&with_fault(document, denial), "240").await;
    served.expect("cleanup shop", 0, "nothing temporary").await;
    served.expect("start shop --to 1.35", 1, "stepup cleanup shop").await;
    served.stepup("cleanup shop").await;
    served.expect("resume shop", 0, "up to date").await;
}
