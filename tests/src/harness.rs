//! What the tests share.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use serde_json::{Value, json};
use stepup_cli::{InProcess, Rehearsal, UPGRADE_MACHINE};
use stepup_sim::{ExecutionId, Record, Runner, Scenario, Simulator, Write};

pub(crate) fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub(crate) fn scenario_path(name: &str) -> PathBuf {
    project(&format!("tests/scenarios/{name}.yaml"))
}

/// A scenario file as JSON, to be changed before it is run.
pub(crate) fn document(name: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(scenario_path(name)).unwrap()).unwrap()
}

/// A healthy 1.34 cluster with one group, bound for 1.35, and then `overrides`.
pub(crate) fn plain(overrides: Value) -> Value {
    let mut document = json!({
        "request": {"cluster": "shop", "targetVersion": "1.35"},
        "cluster": {"name": "shop", "version": "1.34"},
        "nodegroups": [{"nodegroupName": "general"}],
    });
    document.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    document
}

pub(crate) fn with_fault(mut document: Value, fault: Value) -> Value {
    let faults = document.as_object_mut().unwrap().entry("faults").or_insert(json!([]));
    faults.as_array_mut().unwrap().push(fault);
    document
}

/// The same, where AWS is quick.
pub(crate) fn quick(overrides: Value) -> Value {
    let mut document = plain(overrides);
    document["seconds"] = json!({"controlPlane": 100, "addon": 30, "nodegroupSetup": 30, "node": 30});
    document
}

/// With these keys in its request.
pub(crate) fn asking(mut document: Value, keys: Value) -> Value {
    document["request"].as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    document
}

pub(crate) fn scenario(document: &Value) -> Scenario {
    Scenario::from_bytes(document.to_string().as_bytes()).unwrap()
}

/// Runs the scenario, which must break no safety rule.
pub(crate) async fn rehearse(document: &Value) -> Rehearsal {
    let rehearsal = Rehearsal::of(scenario(document)).await.unwrap();
    assert_eq!(rehearsal.record.violations, [], "{}", rehearsal.record.result["summary"]);
    rehearsal
}

pub(crate) async fn upgraded(document: &Value) -> Record {
    let record = rehearse(document).await.record;
    record.assert_outcome("Upgraded");
    record
}

/// The finding with `code` of a run that is blocked and has changed nothing. It may have made and deleted change sets.
pub(crate) async fn blocked_early(document: &Value, code: &str) -> String {
    let record = rehearse(document).await.record;
    record.assert_outcome("Blocked");
    let [made, deleted] =
        ["Create", "Delete"].map(|verb| record.calls(&format!("cloudformation:{verb}ChangeSet")).len());
    assert_eq!((record.accepted().len(), made), (made + deleted, deleted), "{:?}", record.accepted());
    record.finding(code)
}

/// With `from` replaced in the template of its stack at `index`.
#[track_caller]
pub(crate) fn rewritten(mut document: Value, index: usize, from: &str, to: &str) -> Value {
    let body = &mut document["stacks"][index]["TemplateBody"];
    assert!(body.as_str().unwrap().contains(from), "{from}");
    *body = body.as_str().unwrap().replace(from, to).into();
    document
}

/// A simulation that a test moves by hand.
pub(crate) struct Stage {
    pub(crate) simulator: Simulator,
    pub(crate) runner: Runner<InProcess>,
    request: Value,
}

impl Stage {
    pub(crate) async fn new(document: &Value) -> Self {
        let simulator = Simulator::start(scenario(document)).await.unwrap();
        let runner = stepup_cli::runner(&simulator, InProcess::new(&simulator).unwrap()).unwrap();
        Self { simulator, runner, request: document["request"].clone() }
    }

    pub(crate) fn start(&mut self) -> ExecutionId {
        self.runner.start(UPGRADE_MACHINE, self.request.clone()).unwrap()
    }

    pub(crate) async fn run_through(&mut self, state: &str) {
        while self.runner.step().await.unwrap_or_else(|| panic!("{state} was never reached")) != state {}
    }

    /// Runs everything to its end, which must break no safety rule.
    pub(crate) async fn finish(&mut self, execution: ExecutionId) -> Record {
        self.runner.run().await;
        let record = self.runner.record(execution);
        assert_eq!(record.violations, [], "{}", record.result["summary"]);
        record
    }

    /// Aborts a run after each of its accepted writes in turn. A new run must then end as `check` says.
    pub(crate) async fn abort_after_each_write(document: &Value, check: impl Fn(&Record)) {
        for writes in 1..=rehearse(document).await.record.writes.len() {
            let mut stage = Self::new(document).await;
            let first = stage.start();
            while stage.simulator.writes().len() < writes {
                stage.runner.step().await;
            }
            stage.runner.abort(first);
            let record = stage.run().await;
            assert!(
                ["Upgraded", "UpToDate"].contains(&record.result["outcome"].as_str().unwrap()),
                "{writes}: {}",
                record.result
            );
            check(&record);
        }
    }

    pub(crate) async fn run(&mut self) -> Record {
        let execution = self.start();
        self.finish(execution).await
    }
}

pub(crate) trait Inspect {
    fn accepted(&self) -> Vec<&Write>;

    /// The accepted writes without times and tokens, in an order that only each resource's own history affects.
    fn essence(&self) -> Vec<(String, Value)>;

    /// The input of each accepted `action`.
    fn calls(&self, action: &str) -> Vec<&Value>;

    fn codes(&self) -> Vec<&str>;

    /// Of the notices, without their common start.
    fn subjects(&self) -> Vec<&str>;

    /// The message and remedy of the first finding with this code.
    fn finding(&self, code: &str) -> String;

    fn objects(&self, kind: &str) -> Vec<&Value>;

    fn kube_proxy(&self) -> &Value;

    /// The managed group as it is at the end.
    fn group(&self, name: &str) -> &Value;

    /// The final template of the stack at `index`.
    fn template(&self, index: usize) -> &str;

    /// Each as `resource source key=value`.
    fn source_updates(&self) -> Vec<String>;

    fn object(&self, kind: &str, name: &str) -> &Value {
        self.objects(kind).into_iter().find(|object| object["metadata"]["name"] == name).unwrap()
    }

    /// The second at which the write of `action` to `name` was accepted.
    fn second_of(&self, action: &str, name: &str) -> u64 {
        let is_it =
            |write: &&Write| write.action == action && write.input.as_object().unwrap().values().any(|it| it == name);
        self.accepted().into_iter().find(is_it).unwrap().second
    }

    fn assert_outcome(&self, outcome: &str);
}

impl Inspect for Record {
    fn accepted(&self) -> Vec<&Write> {
        self.writes.iter().filter(|write| write.accepted).collect()
    }

    fn essence(&self) -> Vec<(String, Value)> {
        let essence = |write: &Write| {
            let mut input = write.input.clone();
            input.as_object_mut().unwrap().retain(|key, _| !key.ends_with("Token") && key != "ChangeSetName");
            let resource = ["nodegroupName", "addonName", "path", "StackName"]
                .map(|key| input[key].as_str().unwrap_or(""))
                .concat();
            (format!("{} {resource}", write.action), input)
        };
        let mut all: Vec<_> = self.accepted().into_iter().map(essence).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    fn calls(&self, action: &str) -> Vec<&Value> {
        self.accepted().into_iter().filter(|write| write.action == action).map(|write| &write.input).collect()
    }

    #[track_caller]
    fn finding(&self, code: &str) -> String {
        let found = self.result["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code);
        let found = found.unwrap_or_else(|| panic!("no {code} in {}", self.result));
        format!("{} {}", found["message"].as_str().unwrap(), found["remedy"].as_str().unwrap())
    }

    fn codes(&self) -> Vec<&str> {
        self.result["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect()
    }

    fn subjects(&self) -> Vec<&str> {
        self.notices.iter().map(|notice| notice.subject.strip_prefix("eks-stepup: ").unwrap()).collect()
    }

    fn objects(&self, kind: &str) -> Vec<&Value> {
        self.world["kubernetes"].as_array().unwrap().iter().filter(|object| object["kind"] == kind).collect()
    }

    fn group(&self, name: &str) -> &Value {
        self.world["nodegroups"].as_array().unwrap().iter().find(|group| group["nodegroupName"] == name).unwrap()
    }

    fn template(&self, index: usize) -> &str {
        self.world["stacks"][index]["TemplateBody"].as_str().unwrap()
    }

    fn source_updates(&self) -> Vec<String> {
        let line = |it: &Value| {
            let [resource, source, key, value] =
                ["resource", "source", "key", "value"].map(|key| it[key].as_str().unwrap());
            format!("{resource} {source} {key}={value}")
        };
        self.result["sourceUpdates"].as_array().unwrap().iter().map(line).collect()
    }

    fn kube_proxy(&self) -> &Value {
        &self.object("DaemonSet", "kube-proxy")["spec"]["template"]["spec"]["containers"][0]
    }

    #[track_caller]
    fn assert_outcome(&self, outcome: &str) {
        assert_eq!(self.result["outcome"], outcome, "{}", self.result["summary"]);
    }
}

/// The path of one of the workspace's binaries. `cargo test` does not build other packages' binaries by itself.
pub(crate) fn binary(name: &str) -> PathBuf {
    static STEPUP: OnceLock<Vec<PathBuf>> = OnceLock::new();
    static ALL: OnceLock<Vec<PathBuf>> = OnceLock::new();
    // Linking every function takes over a minute, and only the sweeps need them.
    let (built, targets) = if name == "stepup" { (&STEPUP, "--bin=stepup") } else { (&ALL, "--bins") };
    let built = built.get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--offline", targets, "--message-format=json"]).current_dir(project(""));
        // Build scripts watch the variables that Cargo sets for a test, and would all run again.
        let is_set_by_cargo = |key: &str| key.starts_with("CARGO_PKG_") || key.starts_with("CARGO_MANIFEST_");
        std::env::vars_os().filter(|(key, _)| key.to_str().is_some_and(is_set_by_cargo)).for_each(|(key, _)| {
            cargo.env_remove(key);
        });
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        messages.filter_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from)).collect()
    });
    built.iter().find(|path| path.file_stem().is_some_and(|stem| stem == name)).unwrap().clone()
}
