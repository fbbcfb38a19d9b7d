//! The safety rules, checked on every change that the product makes and at the end of every run.
//!
//! This reads the request for itself, loosely, and takes nothing from the product but the outcome it claims.

use serde_json::Value;

use crate::{
    json::Json,
    record::Violation,
    scenario::{Fault, Nodegroup, Stack},
    version::{Minor, numbers},
    world::{Goal, Health, Key, UpdateStatus, World, containers, group_of, kubelet_of, release_rank, split_image},
};

/// Broken rules, by number.
#[derive(Default)]
struct Breaches(Vec<(u8, String)>);

impl Breaches {
    fn add_if(&mut self, is_broken: bool, rule: u8, message: impl Into<String>) {
        self.0.extend(is_broken.then(|| (rule, message.into())));
    }

    fn record(self, world: &mut World) {
        let second = world.second;
        world.violations.extend(self.0.into_iter().map(|(rule, message)| Violation { second, rule, message }));
    }
}

/// What the request says, in any of the ways that people type it.
struct Asked<'a>(&'a Value);

impl<'a> Asked<'a> {
    fn by(world: &'a World) -> Self {
        Self(world.acting.as_ref().map_or(&world.state.request, |acting| &acting.request))
    }

    fn word(value: &Value) -> String {
        value.as_str().map_or_else(|| value.to_string(), str::to_owned).trim().to_lowercase()
    }

    fn says(&self, key: &str, word: &str) -> bool {
        Self::word(&self.0[key]) == word
    }

    fn option(&self, section: &str, name: &str, key: &str) -> String {
        let of = |name: &str| {
            Some(&self.0[section][name]).map(|it| if it.is_string() { it } else { &it[key] }).filter(|it| !it.is_null())
        };
        of(name).or_else(|| of("*")).map(Self::word).unwrap_or_default()
    }
}

fn is_skewed(component: Minor, oldest_server: Minor, newest_server: Minor) -> bool {
    component > oldest_server || newest_server.ahead_of(component) > if component < Minor(25) { 2 } else { 3 }
}

fn kube_proxy(world: &World) -> Option<&Value> {
    world.objects.get(&World::workload_of("kube-proxy")?).map(|workload| &workload["spec"]["template"])
}

fn minor_of(template: &Value) -> Option<Minor> {
    Minor::within(split_image(template.text("/spec/containers/0/image")).1)
}

fn lock_holder(world: &World) -> Option<String> {
    let (_, lock) =
        world.bucket.iter().find(|(key, _)| key.ends_with(&format!("/{}/lock.json", world.state.cluster.name)))?;
    Some(serde_json::from_slice::<Value>(lock).ok()?.text("/holder").to_owned())
}

fn any_change(world: &World) -> Breaches {
    let mut breaches = Breaches::default();
    let (version, oldest) = (world.state.cluster.version, world.version_of_server(0));
    breaches.add_if(Asked::by(world).says("dryRun", "true"), 1, "a dry run made a change");
    breaches.add_if(
        world.running_update((None, None)).is_some(),
        3,
        "a change was made while the control plane was updating",
    );
    breaches.add_if(oldest != version, 3, format!("a change was made while an API server still ran {oldest}"));
    if let Some(acting) = &world.acting {
        breaches.add_if(
            lock_holder(world).as_ref() != Some(&acting.execution),
            5,
            "a run that does not hold the lock made a change",
        );
    }
    breaches
}

pub(crate) fn before_update(world: &mut World, goal: &Goal, input: &Value) {
    let mut breaches = any_change(world);
    let (asked, cluster) = (Asked::by(world), &world.state.cluster.name);
    let physical_id = match goal {
        Goal::ControlPlane { from, to } => {
            breaches.add_if(
                to < from && !asked.says("rollback", "true"),
                2,
                format!("the control plane was sent back to {to}"),
            );
            let mut versions = world.nodes().filter_map(kubelet_of).chain(kube_proxy(world).and_then(minor_of));
            let skewed = versions.find(|version| is_skewed(*version, *to, *to));
            breaches.add_if(
                skewed.is_some(),
                3,
                format!("a {to} control plane does not support every kubelet and kube-proxy"),
            );
            cluster.clone()
        }
        Goal::Addon { name, version } => {
            check_addon(world, name, version, input, &mut breaches);
            format!("{cluster}|{name}")
        }
        Goal::Nodegroup(target) => {
            check_group(world, target, input, &mut breaches);
            format!("{cluster}/{}", target.nodegroup_name)
        }
    };

    let without_token = |input: &Value| {
        input.as_object().cloned().map(|mut it| it.shift_remove("clientRequestToken").map_or(it.clone(), |_| it))
    };
    let last = world.updates.iter().rfind(|update| update.goal.scope() == goal.scope());
    let is_repeat = last
        .is_some_and(|last| last.status != UpdateStatus::Failed && without_token(&last.input) == without_token(input));
    breaches.add_if(is_repeat, 5, format!("the same update of {physical_id} was made twice"));

    let owner = world.state.stacks.iter().find(|stack| stack.resources.values().any(|id| *id == physical_id));
    let is_exempt = |stack: &Stack| {
        let description = format!("{}{}", stack.template_body, Value::Object(stack.rest.clone()));
        let is_cdk =
            ["AWS::CDK::Metadata", "Custom::AWSCDK-", "BootstrapVersion"].iter().any(|mark| description.contains(mark));
        asked.says("stacks", "bypass")
            || is_cdk
            || (physical_id == *cluster && description.contains("alpha.eksctl.io/"))
    };
    breaches.add_if(
        owner.is_some_and(|stack| !is_exempt(stack)),
        7,
        format!("{physical_id} was changed behind its stack's back"),
    );
    breaches.record(world);
}

fn check_addon(world: &World, name: &str, version: &str, input: &Value, breaches: &mut Breaches) {
    let Some(addon) = world.state.addon(name) else { return };
    breaches.add_if(numbers(version) < numbers(&addon.addon_version), 2, format!("{name} was sent back to {version}"));
    let role = "serviceAccountRoleArn";
    breaches.add_if(input.get(role) != addon.rest.get(role), 6, format!("the IAM role of {name} was changed"));
    for key in ["configurationValues", "podIdentityAssociations"] {
        breaches.add_if(
            input.get(key).is_some_and(|sent| Some(sent) != addon.rest.get(key)),
            6,
            format!("{key} of {name} changed"),
        );
    }
    let overwrites = input["resolveConflicts"] == "OVERWRITE";
    let was_asked = Asked::by(world).option("addons", name, "resolveConflicts") == "overwrite";
    breaches.add_if(overwrites && !was_asked, 6, format!("edits to {name} were overwritten unasked"));
}

fn check_group(world: &World, target: &Nodegroup, input: &Value, breaches: &mut Breaches) {
    let (name, asked) = (&target.nodegroup_name, Asked::by(world));
    let Some(group) = world.state.group(name) else { return };
    let rank = |group: &Nodegroup| (group.version, release_rank(&group.ami_type, &group.release_version));
    breaches.add_if(rank(target) < rank(group), 2, format!("{name} was sent back to {}", target.release_version));
    breaches.add_if(asked.option("nodegroups", name, "skip") == "true", 6, format!("{name} was to be skipped"));
    let is_forced = input["force"] == true && asked.option("nodegroups", name, "force") != "true";
    breaches.add_if(is_forced, 8, format!("pods of {name} were evicted by force, unasked"));
}

pub(crate) fn before_patch(world: &mut World, key: &Key, old: &Value, new: &Value) {
    if old == new {
        return;
    }
    let mut breaches = any_change(world);
    let (name, template) = (&key.name, |object| Value::pointer(object, "/spec/template").unwrap_or(&Value::Null));
    breaches.add_if(without_images(old) != without_images(new), 6, format!("more than the images of {name} changed"));

    let images = |object| containers(template(object)).map(|container| container.text("/image"));
    for (from, to) in images(old).zip(images(new)).filter(|(from, to)| from != to) {
        // Where no registry can be asked, the watched rollout is the check, and the run's end is judged instead.
        let is_silenced = world.has_fault(
            |fault| matches!(fault, Fault::Error { action, times: 1.., .. } if action == "ecr:BatchGetImage"),
        );
        let could_ask = to.contains(".dkr.ecr.") && !world.is_cache(to) && !is_silenced;
        breaches.add_if(
            could_ask && !world.image_exists(to),
            4,
            format!("{name} was pointed at {to}, which does not exist"),
        );
        let is_lower = numbers(split_image(to).1) < numbers(split_image(from).1);
        let was_working = world.health_of(template(old)) == Health::Ready && !world.is_rolling_from(key, template(new));
        breaches.add_if(is_lower && was_working, 2, format!("{name} was sent back to {to}"));
    }
    let version = world.state.cluster.version;
    let is_skewed =
        name == "kube-proxy" && minor_of(template(new)).is_some_and(|minor| is_skewed(minor, version, version));
    breaches.add_if(
        is_skewed,
        3,
        format!("kube-proxy was set to a version that a {version} control plane does not support"),
    );
    breaches.record(world);
}

fn without_images(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(key, _)| *key != "image")
            .map(|(key, it)| (key.clone(), without_images(it)))
            .collect(),
        Value::Array(items) => items.iter().map(without_images).collect(),
        other => other.clone(),
    }
}

/// Holds the `result` of the acting run, which made `changes` accepted writes, against the world.
pub(crate) fn after_run(world: &mut World, result: &Value, changes: usize) {
    let mut breaches = Breaches::default();
    let (outcome, version) = (result.text("/outcome"), world.state.cluster.version);
    let claims_no_change = matches!(outcome, "Planned" | "Invalid" | "UpToDate")
        || result.text("/summary").contains("Nothing was changed");
    breaches.add_if(
        claims_no_change && changes > 0,
        1,
        format!("the run ended {outcome} as if it had changed nothing"),
    );
    let is_elsewhere = result["toVersion"].as_str().is_some_and(|claimed| claimed != version.to_string());
    breaches.add_if(is_elsewhere, 10, format!("the result's toVersion is not {version}"));

    let patched = world.writes.iter().any(|write| write.accepted && write.action == "kubernetes:patch");
    let cannot_pull = kube_proxy(world).is_some_and(|template| world.health_of(template) == Health::CannotPull);
    breaches.add_if(changes > 0 && patched && cannot_pull, 4, "kube-proxy was left on an image that does not exist");

    let target = Minor::within(&Asked::word(&Asked::by(world).0["targetVersion"]));
    let was_refused = result.list("/findings").iter().any(|finding| finding["code"] == "target-below-cluster");
    if matches!(outcome, "Upgraded" | "UpToDate") && !was_refused {
        breaches.add_if(
            target.is_some_and(|target| target != version),
            10,
            format!("success, with the control plane at {version}"),
        );
        check_success(world, &mut breaches);
    }
    let holds_lock =
        lock_holder(world).is_some_and(|holder| world.acting.as_ref().is_some_and(|it| it.execution == holder));
    let admits_it = result.list("/findings").iter().any(|finding| finding["code"] == "report-not-stored");
    breaches.add_if(holds_lock && !admits_it && !result["reportUri"].is_null(), 10, "the run left its lock behind");
    breaches.record(world);
}

fn check_success(world: &World, breaches: &mut Breaches) {
    let (asked, version) = (Asked::by(world), world.state.cluster.version);
    let is_skipped = |group: &str| !group.is_empty() && asked.option("nodegroups", group, "skip") == "true";
    let old_nodes =
        world.nodes().filter(|node| kubelet_of(node) < Some(version) && !is_skipped(group_of(node))).count();
    breaches.add_if(old_nodes > 0, 10, format!("success, with {old_nodes} kubelets older than {version}"));
    let old_group = world
        .state
        .nodegroups
        .iter()
        .any(|it| !it.is_custom() && it.version < Some(version) && !is_skipped(&it.nodegroup_name));
    breaches.add_if(old_group, 10, format!("success, with a node group older than {version}"));

    let is_held = !matches!(asked.option("addons", "kube-proxy", "version").as_str(), "" | "default" | "latest");
    if let Some(template) = kube_proxy(world).filter(|_| !is_held) {
        breaches.add_if(minor_of(template).is_some_and(|minor| minor < version), 10, "success, with an old kube-proxy");
        breaches.add_if(world.health_of(template) != Health::Ready, 10, "success, with a kube-proxy that cannot run");
    }
    let is_updating = world.updates.iter().any(|update| update.status == UpdateStatus::InProgress);
    breaches.add_if(is_updating && !asked.says("dryRun", "true"), 10, "success, with an update still running");
}
