//! The request's keys, and the way from JSON to a [`Request`] or to everything that is wrong with it.

use schemars::{Schema, json_schema};
use serde_json::{Map, Value};

use super::{
    Controls, Mode, NodeRolls, ReportUri, Request, Target,
    deny::DeniedImages,
    field::{Field, Parsed, Problems},
    key::{self, Key},
    limits,
    options::{AddonOptions, GroupOptions, PerName, PoolOptions, StackPolicy},
    per_name, policy,
    waiver::{self, Waiver},
};
use crate::base::{
    AddonName, Class, ClusterArn, Direction, Error, ExecutionArn, Finding, GroupName, Location, Minor, is_account,
    is_cluster_name, is_region,
};

/// Step Functions adds this key when a parent workflow asks to be linked to its child.
pub(crate) const PARENT: &str = "AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID";

const STACKS: &[(&str, StackPolicy)] = &[("update", StackPolicy::Update), ("bypass", StackPolicy::Bypass)];

const ROLLS: &[(&str, NodeRolls)] = &[("everyHop", NodeRolls::EveryHop), ("fewest", NodeRolls::Fewest)];

pub(super) const TARGETS: &str = r"^(1\.\d\d+|current|next|default|previous|latest(-[12])?)$";

/// What the keys say, where they say anything.
#[derive(Default)]
struct Options {
    is_cleanup: bool,
    is_dry_run: bool,
    has_parent: bool,
    addons: PerName<AddonName, AddonOptions>,
    nodegroups: PerName<GroupName, GroupOptions>,
    nodepools: PerName<GroupName, PoolOptions>,
    max_concurrent_groups: Option<u16>,
    first_group_alone: Option<bool>,
    min_image_age_days: Option<u16>,
    deny_images: Option<DeniedImages>,
    stacks: Option<StackPolicy>,
    node_rolls: Option<NodeRolls>,
    waivers: Vec<Waiver>,
    versions_from: Vec<ReportUri>,
}

/// The keys that a cleanup takes too.
const GENERAL: &[Key<Options>] = &[
    Key::joint("cluster", "The cluster's name or ARN.", key::text).required(),
    Key::joint("account", "The cluster's account, if it is not the deployment's.", || key::matching(r"^\d{12}$")),
    Key::joint("region", "The cluster's region, if it is not the deployment's.", key::text),
    Key::flag("cleanup", "Only undo what earlier runs left temporary.", |it, flag| it.is_cleanup = flag),
    Key::new(PARENT, "Links the execution to a parent workflow's.", key::text, |it, _, _| it.has_parent = true),
];

/// An upgrade's, besides those that it shares with a policy.
const UPGRADE: &[Key<Options>] = &[
    Key::joint("targetVersion", "The Kubernetes version to end on.", || key::matching(TARGETS)),
    Key::flag("dryRun", "Plan and report only.", |it, flag| it.is_dry_run = flag),
    Key::new(
        "addons",
        "By name, or * for all.",
        || key::by_name(key::either(key::text(), key::object(per_name::ADDON))),
        |it, field, problems| it.addons = per_name::read(field, per_name::addon, problems),
    ),
    Key::new(
        "nodegroups",
        "By name, or * for all.",
        || key::by_name(key::object(per_name::GROUP)),
        |it, field, problems| it.nodegroups = per_name::read(field, per_name::group, problems),
    ),
    Key::new(
        "nodepools",
        "Karpenter's and Auto Mode's, by name, or * for all.",
        || key::by_name(key::object(per_name::POOL)),
        |it, field, problems| it.nodepools = per_name::read(field, per_name::pool, problems),
    ),
    Key::number("maxConcurrentGroups", "How many groups may roll at once.", [1, 100], |it, count| {
        it.max_concurrent_groups = Some(count)
    }),
    Key::flag("firstGroupAlone", "Roll the smallest group before any other.", |it, flag| {
        it.first_group_alone = Some(flag)
    }),
    Key::number("minImageAgeDays", "Pass over younger images.", [0, 365], |it, days| {
        it.min_image_age_days = Some(days)
    }),
    Key::new(
        "denyImages",
        "AMI ids, public AMIs' names, releases, or dates such as v20261101.",
        || key::list_of(key::text()),
        |it, field, problems| it.deny_images = problems.keep(DeniedImages::read(field)),
    ),
    Key::new(
        "stacks",
        "Whether to change what a stack owns through that stack.",
        || key::one_of(STACKS),
        |it, field, problems| it.stacks = problems.keep(field.word(STACKS)),
    ),
    Key::new(
        "nodeRolls",
        "Whether nodes roll on every hop, or only when version skew demands it and at the end.",
        || key::one_of(ROLLS),
        |it, field, problems| it.node_rolls = problems.keep(field.word(ROLLS)),
    ),
    Key::new(
        "waive",
        "Blockers to let pass.",
        || key::list_of(key::either(key::text(), key::object(waiver::KEYS))),
        |it, field, problems| {
            it.waivers = field.items().iter().filter_map(|item| Waiver::read(item, problems)).collect()
        },
    ),
    Key::new(
        "versionsFrom",
        "The reportUri of an earlier run or rollout, whose versions and images this run takes.",
        || key::either(key::text(), key::list_of(key::text())),
        |it, field, problems| it.versions_from = problems.keep(ReportUri::read_all(field)).unwrap_or_default(),
    ),
    Key::joint(
        "rollback",
        "Must be true for a lower target to mean a rollback. With current, it takes back nodes and add-ons alone.",
        key::boolean,
    ),
];

/// The request in its plainest spelling. The parser is more forgiving.
pub fn schema() -> Schema {
    json_schema!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Request",
        "description": "The input of eks-stepup's state machine.",
        "type": "object",
        "properties": properties(),
        "additionalProperties": false,
        "required": ["cluster"],
        "anyOf": [
            {"required": ["targetVersion"], "properties": {"targetVersion": {"type": "string"}}},
            {"required": ["cleanup"], "properties": {"cleanup": {"const": true}}},
        ],
    })
}

pub(super) fn properties() -> Map<String, Value> {
    let mut properties = key::properties(GENERAL);
    properties.extend(key::properties(UPGRADE));
    properties.extend(key::properties(policy::CONTROLS));
    properties
}

/// The workflow that has linked itself to the run of `input`.
pub fn parent_of(input: &Value) -> Option<ExecutionArn> {
    Some(input.get(PARENT)?.as_str()?.into())
}

/// Reads a request. `home` is where a cluster that is given by name alone lives.
pub fn parse(value: &Value, home: &Location) -> Result<Request, Vec<Finding>> {
    if let Some(excess) = limits::excess(value) {
        return Err(vec![excess]);
    }
    let mut problems = Problems::default();
    match request(&Field::root("request", value), home, &mut problems) {
        Some(request) if problems.0.is_empty() => Ok(request),
        _ => Err(problems.0),
    }
}

/// For the steps after `plan`, which has found it valid.
pub fn parse_again(value: &Value, home: &Location) -> Result<Request, Error> {
    parse(value, home).map_err(|_| Class::Unexpected.error("the request was valid once"))
}

/// The request that finishes what `input` began. It names the `target` that was planned, since `next` or `latest` may move on.
pub fn resumed(input: &Value, target: Option<Minor>) -> Value {
    let mut input = input.clone();
    if let Some(members) = input.as_object_mut() {
        members.shift_remove(PARENT);
        members.extend(target.map(|target| ("targetVersion".to_owned(), target.to_string().into())));
    }
    input
}

pub(super) fn request(root: &Field, home: &Location, problems: &mut Problems) -> Option<Request> {
    let upgrade_keys = [key::names(UPGRADE), key::names(policy::CONTROLS)].concat();
    let all_keys = [key::names(GENERAL), upgrade_keys.clone()].concat();
    problems.allow_only(root, &all_keys, r#"{"cluster": "shop", "targetVersion": "1.35"}"#)?;
    let cluster = problems.keep(cluster(root, home));

    let (mut options, mut controls) = (Options::default(), Controls::default());
    key::read_keys(GENERAL, root, &mut options, problems);
    let goal = if options.is_cleanup {
        // One such as `dryRun` or `window` would be relied on.
        for field in upgrade_keys.iter().filter_map(|name| root.get(name)) {
            problems.0.push(*field.problem("which a cleanup does not take", "Remove it, or remove `cleanup`."));
        }
        Some((Target::Current, Direction::Up))
    } else {
        let goal = problems.keep(goal(root));
        key::read_keys(UPGRADE, root, &mut options, problems);
        key::read_keys(policy::CONTROLS, root, &mut controls, problems);
        goal
    };
    let (target, direction) = goal?;
    if let Some(field) = root.get("versionsFrom").filter(|_| direction == Direction::Back) {
        problems.0.push(
            *field.problem("which a rollback does not take", "Remove it: a rollback returns to what the cluster ran."),
        );
    }
    Some(Request {
        cluster: cluster?,
        target,
        mode: if options.is_cleanup {
            Mode::Cleanup
        } else if options.is_dry_run {
            Mode::DryRun
        } else {
            Mode::Upgrade
        },
        direction,
        has_parent: options.has_parent,
        addons: options.addons,
        nodegroups: options.nodegroups,
        nodepools: options.nodepools,
        max_concurrent_groups: options.max_concurrent_groups.unwrap_or(3).into(),
        first_group_alone: options.first_group_alone.unwrap_or(true),
        min_image_age_days: options.min_image_age_days.unwrap_or(3),
        deny_images: options.deny_images.unwrap_or_default(),
        stacks: options.stacks.unwrap_or(StackPolicy::Update),
        node_rolls: options.node_rolls.unwrap_or(NodeRolls::EveryHop),
        controls,
        waivers: options.waivers,
        versions_from: options.versions_from,
    })
}

fn goal(root: &Field) -> Parsed<(Target, Direction)> {
    let field = root.require("targetVersion", r#""1.35""#)?;
    let target = Target::read(&field)?;
    match (root.get("rollback").map(|field| field.flag()).transpose()?, target) {
        (Some(true), Target::Exact(_) | Target::Previous | Target::Current) => Ok((target, Direction::Back)),
        (Some(true), _) => Err(field.problem(
            "which is no target for a rollback",
            r#"Write "previous" or that version, or "current" to leave the control plane."#,
        )),
        (_, Target::Previous) => {
            Err(field.problem("which would be a rollback", r#"If you mean that, add "rollback": true."#))
        }
        _ => Ok((target, Direction::Up)),
    }
}

pub(super) fn cluster(root: &Field, home: &Location) -> Parsed<ClusterArn> {
    let field = root.require("cluster", r#""shop""#)?;
    let text = field.text()?;
    let from_arn = text.contains(':').then(|| text.parse::<ClusterArn>()).transpose();
    let from_arn =
        from_arn.map_err(|error| field.problem("not a cluster's ARN", format!("Use its name, or: {error}.")))?;
    let base = from_arn.as_ref().map_or(home, |arn| &arn.location);
    if base.partition != home.partition {
        return Err(field.problem("in another partition", "Deploy eks-stepup in the cluster's partition."));
    }

    let part = |key: &str, default: &String, is_valid: fn(&str) -> bool, fix: &str| {
        let Some(field) = root.get(key) else { return Ok(default.clone()) };
        match field.text()?.to_ascii_lowercase() {
            text if !is_valid(&text) => Err(field.problem(format!("not an AWS {key}"), fix)),
            text if from_arn.is_some() && text != *default => {
                Err(field.problem(format!("but the cluster's ARN says {default}"), "Remove it, or fix the ARN."))
            }
            text => Ok(text),
        }
    };
    let location = Location {
        partition: home.partition.clone(),
        account: part("account", &base.account, is_account, "Write all 12 digits, in quotes.")?,
        region: part("region", &base.region, is_region, "Write a region's code, such as eu-west-1.")?,
    };
    let name = from_arn.map_or(text, |arn| arn.name);
    if !is_cluster_name(&name) {
        return Err(field.problem("not a cluster's name", "Names have letters, digits, hyphens and underscores."));
    }
    Ok(ClusterArn { location, name })
}
