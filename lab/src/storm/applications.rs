//! Applications, and the harmless things that happen to them all day.

use serde_json::{Value, json};

use super::dice::Dice;

/// Containers with this tag crash.
const BAD_TAG: &str = "dies";

pub(super) struct Application {
    pub(super) name: String,
    kind: &'static str,
    replicas: u32,
    /// The one group that it runs on, if it has one.
    pub(super) group: Option<String>,
    has_budget: bool,
}

impl Application {
    /// It may be tied to one of `groups`, and have a budget if there are any.
    pub(super) fn roll(index: u32, groups: &[String], dice: &mut Dice) -> Self {
        let kind = dice.pick(["Deployment", "Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
        let replicas = dice.pick([1, 2, 2, 3, 3, 4, 6, 12]);
        let group = if kind == "DaemonSet" || dice.one_in(3) { None } else { dice.among(groups).cloned() };
        let has_budget = kind != "DaemonSet" && replicas > 1 && !groups.is_empty() && dice.one_in(2);
        Self { name: format!("app-{index}"), kind, replicas, group, has_budget }
    }

    pub(super) fn is_on_every_node(&self) -> bool {
        self.kind == "DaemonSet"
    }

    fn object(&self, kind: &str, spec: Value) -> Value {
        json!({"kind": kind, "metadata": {"name": self.name, "namespace": "apps"}, "spec": spec})
    }

    fn running(&self, tag: &str) -> Value {
        let container = json!({"name": self.name, "image": format!("registry.example/{}:{tag}", self.name)});
        self.object(self.kind, json!({"template": {"spec": {"containers": [container]}}}))
    }

    fn budget(&self, max_unavailable: u32) -> Value {
        let selector = json!({"matchLabels": {"app": self.name}});
        self.object("PodDisruptionBudget", json!({"maxUnavailable": max_unavailable, "selector": selector}))
    }

    pub(super) fn manifests(&self) -> Vec<Value> {
        let mut workload = self.running("1");
        if !self.is_on_every_node() {
            workload["spec"]["replicas"] = self.replicas.into();
        }
        if let Some(group) = &self.group {
            workload["spec"]["template"]["spec"]["nodeSelector"] = json!({"eks.amazonaws.com/nodegroup": group});
        }
        [workload].into_iter().chain(self.has_budget.then(|| self.budget(1))).collect()
    }

    /// Its life until `end`: something every few minutes, each over before the next.
    pub(super) fn churn(&self, end: u32, dice: &mut Dice) -> Vec<Value> {
        let (mut faults, mut second) = (Vec::new(), dice.within(0..=600));
        let apply = |second, manifest| json!({"outsideApply": {"second": second, "manifest": manifest}});
        while second < end {
            let (soon, tag) = (second + dice.within(60..=240), second.to_string());
            match dice.within(0..=19) {
                0 => {
                    let delete = |manifest| json!({"outsideDelete": {"second": second, "manifest": manifest}});
                    faults.extend(self.manifests().into_iter().map(delete));
                    break;
                }
                1..=2 => faults.extend([apply(second, self.running(BAD_TAG)), apply(soon, self.running(&tag))]),
                3..=5 if self.has_budget => faults.extend([apply(second, self.budget(0)), apply(soon, self.budget(1))]),
                6..=12 if !self.is_on_every_node() => {
                    let replicas = dice.within(0..=self.replicas * 3);
                    faults.push(apply(second, self.object(self.kind, json!({"replicas": replicas}))));
                }
                _ => faults.push(apply(second, self.running(&tag))),
            }
            second = soon + dice.within(240..=900);
        }
        faults
    }
}

/// What is wrong or over in any cluster: a workload that has always crashed, and Jobs that have ended.
pub(super) fn debris() -> (Vec<Value>, Value) {
    let broken =
        Application { name: "forgotten".to_owned(), kind: "Deployment", replicas: 2, group: None, has_budget: false };
    let job = |phase: &str| {
        let owner = json!({"kind": "Job", "name": "report"});
        let metadata = json!({"name": phase.to_lowercase(), "namespace": "apps", "ownerReferences": [owner]});
        json!({"kind": "Pod", "metadata": metadata, "status": {"phase": phase}})
    };
    (vec![broken.running(BAD_TAG), job("Succeeded"), job("Failed")], json!({"crashLoop": {"tag": BAD_TAG}}))
}
