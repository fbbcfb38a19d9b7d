//! `stepup plan` and `stepup snapshot`.

use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{
    harness::{Inspect, asking, document, plain, rehearse},
    served::{Answer, KEYS, Served},
};

#[tokio::test]
async fn plan_says_what_a_dry_run_would_and_how_long_a_run_takes() {
    let served = Served::start(&document("reference")).await;
    let Answer { code, output, .. } = served.run("plan", &["--json"]).await;
    let preview: Value = serde_json::from_str(&output).unwrap();
    let dry_run = rehearse(&asking(document("reference"), json!({"dryRun": true}))).await.record.result;
    assert_eq!((code, &preview["outcome"], &preview["changes"]), (0, &dry_run["outcome"], &dry_run["changes"]));
    let (estimate, taken) =
        (preview["estimatedSeconds"].as_u64().unwrap(), rehearse(&document("reference")).await.record.seconds);
    assert!(estimate.abs_diff(taken) < taken / 10, "{estimate} for {taken}");

    let text = served.run("plan", &[]).await.output;
    assert!(
        text.contains("1. Tue 2026-12-01 09:00  control-plane 1.33 → 1.34") && text.contains("in about 1h"),
        "{text}"
    );
    assert_eq!(served.stop().await, "");
}

#[tokio::test]
async fn plan_exits_as_a_run_would() {
    let misspelt = asking(plain(json!({})), json!({"cluster": "shpo"}));
    let elsewhere = asking(plain(json!({})), json!({"cluster": "arn:aws:eks:us-west-2:999999999999:cluster/shop"}));
    for (document, expected, says) in [
        (document("up-to-date"), 0, "is up to date"),
        (document("insight-stays-red"), 3, "kube-state-metrics"),
        (asking(document("insight-stays-red"), json!({"waive": "upgrade-insight"})), 0, "Waived."),
        (misspelt, 2, "Did you mean"),
        (elsewhere, 2, "--profile"),
        (document("private-endpoint"), 3, "which is private"),
    ] {
        let Answer { code, output, errors } = Served::start(&document).await.run("plan", &[]).await;
        let said = format!("{output}{errors}").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(code == expected && said.contains(says), "{code}: {said}");
    }
}

/// Answers one GetRoleCredentials call as the SSO portal does.
async fn sso_portal() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut tcp, _) = listener.accept().await.unwrap();
        let mut request = [0; 8_192];
        let length = tcp.read(&mut request).await.unwrap();
        assert!(String::from_utf8_lossy(&request[..length]).contains("dummy-sso-token"));
        let keys = json!({"accessKeyId": "sso", "secretAccessKey": "dummy", "sessionToken": "dummy", "expiration": 32e12 as u64});
        let body = json!({"roleCredentials": keys}).to_string();
        tcp.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await
            .unwrap();
    });
    url
}

#[tokio::test]
async fn plan_signs_in_by_profile_by_program_and_by_sso() {
    let home = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("home");
    std::fs::create_dir_all(home.join(".aws/sso/cache")).unwrap();
    let config = r#"
[profile keys]
aws_access_key_id = anyone
aws_secret_access_key = dummy
[profile program]
credential_process = echo '{"Version": 1, "AccessKeyId": "anyone", "SecretAccessKey": "dummy"}'
[profile sso]
sso_session = corp
sso_account_id = 111122223333
sso_role_name = viewer
[sso-session corp]
sso_region = us-west-2
sso_start_url = http://127.0.0.1:1/start
"#;
    std::fs::write(home.join(".aws/config"), config).unwrap();
    // The file's name is the SHA-1 of the session's.
    let token = json!({"accessToken": "dummy-sso-token", "expiresAt": "2999-01-01T00:00:00Z"}).to_string();
    std::fs::write(home.join(".aws/sso/cache/ee0bfd2552fbd840c02cc48b6e823320543c450f.json"), token).unwrap();

    let (served, portal) = (Served::start(&plain(json!({}))).await, sso_portal().await);
    let environment = [("HOME", home.to_str().unwrap()), ("AWS_ENDPOINT_URL_SSO", &portal)];
    for profile in ["keys", "program", "sso"] {
        let Answer { code, errors, .. } = served.run_as(&environment, "plan", &["--profile", profile]).await;
        assert_eq!((code, errors.as_str()), (0, ""), "{profile}");
    }
    for (environment, flags) in
        [(&environment[..], &[][..]), (&[environment[0], KEYS[0], KEYS[1]], &["--profile", "missing"])]
    {
        let Answer { code, output, errors } = served.run_as(environment, "plan", flags).await;
        assert!(code == 3 && output.is_empty() && errors.starts_with("stepup: cannot sign in"), "{errors}");
    }
}

async fn snapshot(document: &Value) -> String {
    let served = Served::start(document).await;
    let Answer { code, output, errors } = served.run("snapshot", &[]).await;
    assert_eq!((code, errors.as_str(), served.stop().await.as_str()), (0, "", ""));
    output
}

async fn assert_snapshots_rehearse_alike(names: &[&str]) {
    for name in names {
        let original = document(name);
        let mut captured: Value = serde_saphyr::from_str(&snapshot(&original).await).unwrap();
        // No API tells what will go wrong.
        captured["faults"].as_array_mut().unwrap().extend(original["faults"].as_array().into_iter().flatten().cloned());
        let (original, captured) = (rehearse(&original).await.record, rehearse(&captured).await.record);
        assert_eq!(captured.essence(), original.essence(), "{name}");
        assert_eq!(
            (&captured.result["outcome"], captured.codes()),
            (&original.result["outcome"], original.codes()),
            "{name}"
        );
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn snapshots_of_the_acceptance_scenarios_rehearse_to_the_same_writes() {
    assert_snapshots_rehearse_alike(&[
        "reference",
        "kube-proxy-tag",
        "bottlerocket-stack",
        "ubuntu-join",
        "version-flapping",
    ])
    .await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn snapshots_keep_stacks_images_and_registries() {
    let names = [
        "stack-hand-written",
        "stack-nested",
        "stack-cdk",
        "in-house-image",
        "kube-proxy-pull-through",
        "custom-configuration",
    ];
    assert_snapshots_rehearse_alike(&names).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn snapshots_keep_what_the_checks_find() {
    assert_snapshots_rehearse_alike(&[
        "insight-stays-red",
        "subnets-full",
        "budget-blocks-the-run",
        "budget-shared",
        "quota-is-tight",
        "corefile-lacks-ready",
        "coredns-needs-a-rule",
        "gitops-owns-the-addons",
        "amazon-linux-2-ends",
    ])
    .await;
}

#[tokio::test]
async fn a_snapshot_holds_no_secret() {
    // "#!/bin/bash\nbootstrap shop\n", which the stack's template also spells out.
    const USER_DATA: &str = "IyEvYmluL2Jhc2gKYm9vdHN0cmFwIHNob3AK";
    let mut document = document("stack-hand-written");
    let body = document["stacks"][0]["TemplateBody"].as_str().unwrap().replace("Default: none", "Default: hunter2");
    document["stacks"][0]["TemplateBody"] = body.into();
    document["stacks"][0]["Parameters"].as_array_mut().unwrap().retain(|it| it["ParameterKey"] != "Webhook");
    document["addons"] = json!([{"addonName": "coredns", "configurationValues": "{\"key\": \"hunter2\"}"}]);
    let container = json!({"name": "aws-node", "image": "cni:v1.21.1", "args": ["hunter2"], "env": [{"name": "KEY", "value": "hunter2"}]});
    let metadata = |name| json!({"name": name, "namespace": "kube-system", "annotations": {"key": "hunter2"}, "labels": {"key": "hunter2"}});
    document["kubernetes"] = json!([
        {"kind": "DaemonSet", "metadata": metadata("aws-node"), "spec": {"template": {"spec": {"containers": [container]}}}},
        {"kind": "Pod", "metadata": metadata("app"), "spec": {"containers": [container]}},
        {"kind": "Secret", "metadata": metadata("app"), "stringData": {"key": "hunter2"}},
        {"kind": "ConfigMap", "metadata": metadata("coredns"), "data": {"Corefile": "ready\naws_access_key id hunter2\n"}},
    ]);
    document["addons"][0]["addonVersion"] = "v1.13.2-eksbuild.19".into();
    for stacks in ["update", "bypass"] {
        let captured = snapshot(&asking(document.clone(), json!({"stacks": stacks}))).await;
        assert!(captured.contains("aws_access_key") && captured.contains("UserData") && captured.contains("name: app"));
        assert!(["hunter2", USER_DATA, "bootstrap"].iter().all(|secret| !captured.contains(secret)), "{captured}");
    }
}

#[tokio::test]
async fn a_snapshot_does_not_paper_over_what_it_could_not_read() {
    let Answer { code, output, errors } =
        Served::start(&document("everything-at-once")).await.run("snapshot", &[]).await;
    assert!(code == 3 && output.is_empty() && errors.contains("eks:ListInsights"), "{errors}");
}
