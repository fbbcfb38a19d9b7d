//! The safety rules, checked on every change that the product makes and at the end of every run.
//!
//! This reads the request for itself, loosely, and takes nothing from the product but the outcome it claims.

mod applications;
mod calendar;
mod ending;
mod fleet;
mod groups;
mod nodes;
mod pools;
mod stacks;

use serde_json::Value;

pub(crate) use self::{
    ending::after_run,
    fleet::after_rollout,
    nodes::{before_eviction, before_group_update, before_termination, violations},
    pools::after_drift,
    stacks::before_stack_update,
};
use crate::{
    base::{Caller, Json, Minor, Violation, numbers},
    model::{
        Goal, Health, Key, Update, UpdateStatus, World, compute_type, containers, kubelet_of, release_rank,
        split_image, stacks::template::parse,
    },
    scenario::{Fault, Nodegroup, Stack},
};

/// Broken rules, by number.
#[derive(Default)]
struct Violations(Vec<(u8, String)>);

impl Violations {
    fn add_if(&mut self, is_broken: bool, rule: u8, message: impl Into<String>) {
        self.0.extend(is_broken.then(|| (rule, message.into())));
    }

    fn record(self, world: &mut World) {
        applications::note_start(world);
        pools::note_writer(world);
        let second = world.second;
        world.violations.extend(self.0.into_iter().map(|(rule, message)| Violation { second, rule, message }));
    }
}

/// What the request says, in any of the ways that people type it.
struct Requested<'a>(&'a Value);

impl<'a> Requested<'a> {
    fn by(world: &'a World) -> Self {
        Self(
            world
                .acting
                .as_ref()
                .or(world.cluster.stack_mover.as_ref())
                .map_or(&world.scenario.request, |acting| &acting.request),
        )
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
    world.cluster.objects.get(&World::workload_of("kube-proxy")?).map(|workload| &workload["spec"]["template"])
}

fn minor_of(template: &Value) -> Option<Minor> {
    Minor::within(split_image(template.text("/spec/containers/0/image")).1)
}

fn lock_holder(world: &World) -> Option<String> {
    let (region, name) = (&world.region, &world.cluster.control_plane.name);
    let lock = world.bucket.get(&format!("clusters/{}/{}/{name}/lock.json", region.account, region.name))?;
    Some(serde_json::from_slice::<Value>(lock).ok()?.text("/holder").to_owned())
}

fn any_change(world: &World) -> Violations {
    let mut violations = any_write(world);
    let (version, oldest) = (world.cluster.control_plane.version, world.version_of_server(0));
    // What someone else has only just started, a stale read can hide from anyone.
    let is_hidden = |update: &Update| update.caller == Caller::Outsider && world.last_stale_read == Some(world.second);
    let is_updating = world.running_update((None, None)).is_some_and(|update| !is_hidden(update));
    violations.add_if(is_updating, 3, "a change was made while the control plane was updating");
    violations.add_if(oldest != version, 3, format!("a change was made while an API server still ran {oldest}"));
    violations
}

/// What holds also for a write that changes nothing that runs.
fn any_write(world: &World) -> Violations {
    let mut violations = Violations::default();
    violations.add_if(Requested::by(world).says("dryRun", "true"), 1, "a dry run made a change");
    if let Some(acting) = &world.acting {
        violations.add_if(
            lock_holder(world).as_ref() != Some(&acting.execution),
            5,
            "a run that does not hold the lock made a change",
        );
        // A run that is under way is seen through, whatever becomes of the stages before it.
        if world.cluster.writers.last().is_none_or(|last| last.run.execution != acting.execution) {
            fleet::check_turn(world, &acting.request, &mut violations);
        }
    }
    violations
}

pub(crate) fn before_any_change(world: &mut World) {
    any_change(world).record(world);
}

pub(crate) fn before_any_write(world: &mut World) {
    any_write(world).record(world);
}

pub(crate) fn note(world: &mut World, rule: u8, message: &str) {
    Violations(vec![(rule, message.to_owned())]).record(world);
}

pub(crate) fn before_update(world: &mut World, goal: &Goal, input: &Value, caller: Caller) {
    // A stack's timing was judged when its change set was executed.
    let mut violations = if caller == Caller::Stack { any_write(world) } else { any_change(world) };
    let (asked, cluster) = (Requested::by(world), &world.cluster.control_plane.name);
    let physical_id = match goal {
        Goal::GroupConfig(target) => return groups::before_config(world, target, input),
        Goal::ControlPlane { from, to } => {
            violations.add_if(
                to < from && !asked.says("rollback", "true"),
                2,
                format!("the control plane was sent back to {to}"),
            );
            // EKS takes Auto Mode's nodes back by itself.
            let stay =
                world.nodes().filter(|node| (to > from || compute_type(node) != "auto") && !world.is_terminating(node));
            let mut versions = stay.filter_map(kubelet_of).chain(kube_proxy(world).and_then(minor_of));
            let skewed = versions.find(|version| is_skewed(*version, *to, *to));
            violations.add_if(
                skewed.is_some(),
                3,
                format!("a {to} control plane does not support every kubelet and kube-proxy"),
            );
            cluster.clone()
        }
        Goal::Addon { name, version } => {
            check_addon(world, name, version, input, &mut violations);
            format!("{cluster}|{name}")
        }
        Goal::Nodegroup(target) => {
            check_group(world, target, input, &mut violations);
            if let Some(time) = calendar::objection(world, asked.0, world.second).filter(|_| caller != Caller::Stack) {
                violations.add_if(true, 12, format!("the update of {} began {time}", target.nodegroup_name));
            }
            format!("{cluster}/{}", target.nodegroup_name)
        }
    };

    let without_token = |input: &Value| {
        input.as_object().cloned().map(|mut it| it.shift_remove("clientRequestToken").map_or(it.clone(), |_| it))
    };
    let last = world
        .cluster
        .updates
        .iter()
        .rfind(|update| update.goal.scope() == goal.scope() && !matches!(update.goal, Goal::GroupConfig(_)));
    let is_repeat = last
        .is_some_and(|last| last.status != UpdateStatus::Failed && without_token(&last.input) == without_token(input));
    violations.add_if(is_repeat, 5, format!("the same update of {physical_id} was made twice"));

    violations.add_if(
        caller != Caller::Stack && is_owned(world, &physical_id),
        7,
        format!("{physical_id} was changed behind its stack's back"),
    );
    violations.record(world);
}

/// Whether it must change through a stack.
fn is_owned(world: &World, physical_id: &str) -> bool {
    let owner = world.region.stacks.iter().find(|stack| stack.resources.values().any(|id| id == physical_id));
    let is_exempt = |stack: &Stack| {
        let description = format!("{}{}", stack.template_body, Value::Object(stack.rest.clone()));
        let template = parse(&stack.template_body).unwrap_or(Value::Null);
        let logical_id = stack.resources.iter().find(|(_, id)| *id == physical_id).map_or("", |(it, _)| it);
        let resource = &template["Resources"][logical_id];
        let is_extension = resource["Type"]
            .as_str()
            .is_some_and(|kind| !kind.starts_with("AWS::") || kind.ends_with("CustomResource"));
        // No template can go stale, and a nested one cannot be given a version.
        let versions = ["AddonVersion", "Version", "ReleaseVersion"];
        let is_unversioned = resource.text("/Type").starts_with("AWS::EKS::")
            && versions.iter().all(|key| resource["Properties"][key].is_null())
            && stack.get("ParentId").is_string();
        let root = world.region.stack(stack.get("RootId").text(""));
        Requested::by(world).says("stacks", "bypass")
            || [stack].into_iter().chain(root).any(stacks::is_cdks)
            || is_extension
            || is_unversioned
            || (physical_id == world.cluster.control_plane.name && description.contains("alpha.eksctl.io/"))
    };
    owner.is_some_and(|stack| !is_exempt(stack))
}

fn check_addon(world: &World, name: &str, version: &str, input: &Value, violations: &mut Violations) {
    let Some(addon) = world.cluster.addon(name) else { return };
    let updates = world.cluster.updates.iter().filter(|update| update.goal.scope() == (None, Some(name)));
    let earlier: Vec<_> = updates
        .filter_map(|it| if let Goal::Addon { version, .. } = &it.goal { Some(version.as_str()) } else { None })
        .collect();
    let has_run_it = earlier.contains(&version)
        || world
            .scenario
            .addons
            .iter()
            .any(|it| it.addon_name == name && (it.addon_version == version || it.addon_version.is_empty()));
    let is_unwell = |key: Key| world.has_unwell_pod(&key);
    let is_put_back = has_run_it && (addon.status != "ACTIVE" || World::workload_of(name).is_some_and(is_unwell));
    violations.add_if(
        numbers(version) < numbers(&addon.addon_version)
            && !is_put_back
            && !Requested::by(world).says("rollback", "true"),
        2,
        format!("{name} was sent back to {version}"),
    );
    let role = "serviceAccountRoleArn";
    violations.add_if(input.get(role) != addon.rest.get(role), 6, format!("the IAM role of {name} was changed"));
    let is_dropped = input.get("configurationValues").is_none()
        && addon.rest.contains_key("configurationValues")
        && world.has_fault(|fault| matches!(fault, Fault::DropsConfiguration(true)));
    violations.add_if(is_dropped, 6, format!("the configuration of {name} was dropped"));
    let content = |value: &Value| {
        serde_saphyr::from_str(value.text("")).ok().filter(Value::is_object).unwrap_or_else(|| value.clone())
    };
    for key in ["configurationValues", "podIdentityAssociations"] {
        violations.add_if(
            input.get(key).is_some_and(|sent| Some(content(sent)) != addon.rest.get(key).map(content)),
            6,
            format!("{key} of {name} changed"),
        );
    }
    // At the version that it has, an add-on without edits has nothing to lose.
    let has_something_to_lose = version != addon.addon_version || !world.edited_fields(name).is_empty();
    let overwrites = input["resolveConflicts"] == "OVERWRITE" && has_something_to_lose;
    let was_asked = Requested::by(world).option("addons", name, "resolveConflicts") == "overwrite";
    violations.add_if(overwrites && !was_asked, 6, format!("edits to {name} were overwritten unasked"));
}

/// For a stack's rollback that resets the edits to an add-on.
pub(crate) fn before_overwrite(world: &mut World, addon: &str) {
    if Requested::by(world).option("addons", addon, "resolveConflicts") != "overwrite" {
        note(world, 6, &format!("a stack's rollback overwrote the edits to {addon}"));
    }
}

fn check_group(world: &World, target: &Nodegroup, input: &Value, violations: &mut Violations) {
    let (name, asked) = (&target.nodegroup_name, Requested::by(world));
    let Some(group) = world.cluster.group(name) else { return };
    let rank = |group: &Nodegroup| (group.version, release_rank(&group.ami_type, &group.release_version));
    let (is_custom, image) = (group.is_custom(), &target.release_version);
    let is_unproven = is_custom && *image != group.release_version && !world.cluster.joined_images.contains(image);
    violations.add_if(is_unproven, 4, format!("{name} was sent {image}, which has not joined this cluster"));
    let data = |group: &Nodegroup| {
        let version = group.template().and_then(|(id, number)| world.template_version(id, number));
        version.map_or(Value::Null, |it| it["LaunchTemplateData"].clone())
    };
    violations.add_if(
        !nodes::is_as_asked(world, (name, group.template().map_or("", |(id, _)| id)), &data(group), &data(target)),
        6,
        format!("more than the image changed in the launch template of {name}"),
    );
    violations.add_if(
        !is_custom && rank(target) < rank(group) && !asked.says("rollback", "true"),
        2,
        format!("{name} was sent back to {}", target.release_version),
    );
    violations.add_if(asked.option("nodegroups", name, "skip") == "true", 6, format!("{name} was to be skipped"));
    let is_forced = input["force"] == true && asked.option("nodegroups", name, "force") != "true";
    violations.add_if(is_forced, 8, format!("pods of {name} were evicted by force, unasked"));
}

pub(crate) fn before_patch(world: &mut World, key: &Key, old: &Value, new: &Value) {
    if old == new {
        return;
    }
    if pools::is_about_the_hold(old, new) {
        return pools::before_hold(world, old, new);
    }
    if key.resource == "ec2nodeclasses" {
        return pools::before_class_patch(world, old, new);
    }
    if nodes::is_marking(world, old, new) {
        return before_any_write(world);
    }
    let mut violations = any_change(world);
    let (name, template) = (&key.name, |object| Value::pointer(object, "/spec/template").unwrap_or(&Value::Null));
    let is_cordon = world.is_canary(old) && new["spec"]["unschedulable"] == true;
    violations.add_if(
        !is_cordon && without_images(old) != without_images(new),
        6,
        format!("more than the images of {name} changed"),
    );

    violations.add_if(
        is_kept_by_tool(old),
        6,
        format!("{name} was changed behind the back of the tool that deploys it"),
    );
    let tag_of = |list: &str| template(new).list(list).first().map(|it| split_image(it.text("/image")).1);
    let is_split =
        name == "aws-node" && tag_of("/spec/initContainers").is_some_and(|it| Some(it) != tag_of("/spec/containers"));
    violations.add_if(is_split, 6, "aws-node and its init container were given different versions");

    let images = |object| containers(template(object)).map(|container| container.text("/image"));
    for (from, to) in images(old).zip(images(new)).filter(|(from, to)| from != to) {
        // Where no registry can be asked, the watched rollout is the check, and the run's end is judged instead.
        let is_silenced = world.has_fault(
            |fault| matches!(fault, Fault::Error { action, times: 1.., .. } if action == "ecr:BatchGetImage"),
        );
        let could_ask = to.contains(".dkr.ecr.") && !world.is_cache(to) && !is_silenced;
        violations.add_if(
            could_ask && !world.image_exists(to),
            4,
            format!("{name} was pointed at {to}, which does not exist"),
        );
        let is_lower = numbers(split_image(to).1) < numbers(split_image(from).1);
        let was_working = world.health_of(template(old)) == Health::Ready && !world.is_rolling_from(key, template(new));
        violations.add_if(
            is_lower && was_working && !Requested::by(world).says("rollback", "true"),
            2,
            format!("{name} was sent back to {to}"),
        );
    }
    let version = world.cluster.control_plane.version;
    let is_skewed =
        name == "kube-proxy" && minor_of(template(new)).is_some_and(|minor| is_skewed(minor, version, version));
    violations.add_if(
        is_skewed,
        3,
        format!("kube-proxy was set to a version that a {version} control plane does not support"),
    );
    violations.record(world);
}

/// Whether a Helm release, Argo CD or Flux has marked the object as its own.
pub(crate) fn is_kept_by_tool(object: &Value) -> bool {
    let (marks, labels) = (object["metadata"].to_string(), &object["metadata"]["labels"]);
    ["meta.helm.sh/release-name", "argocd", "toolkit.fluxcd.io/name"].iter().any(|mark| marks.contains(mark))
        || (labels["app.kubernetes.io/managed-by"] == "Helm" && labels["app.kubernetes.io/instance"] != "aws-vpc-cni")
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
