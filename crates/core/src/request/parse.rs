//! From JSON to a [`Request`], or to everything that is wrong with it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Mode, NodeRolls, Request, Target,
    deny::DeniedImages,
    field::{Field, Parsed, Problems},
    limits,
    options::{AddonOptions, GroupOptions, PerName, StackPolicy, VersionChoice},
    policy,
    waiver::Waiver,
};
use crate::{
    base::{
        AmiId, Class, ClusterArn, Direction, Error, Finding, Location, Minor, is_account, is_cluster_name, is_region,
    },
    change::ResolveConflicts,
};

const PARENT: &str = "AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID";

pub(super) const KEYS: &[&str] = &[
    "cluster",
    "targetVersion",
    "account",
    "region",
    "dryRun",
    "addons",
    "nodegroups",
    "maxConcurrentGroups",
    "firstGroupAlone",
    "minImageAgeDays",
    "denyImages",
    "stacks",
    "nodeRolls",
    "waive",
    "window",
    "freezes",
    "approval",
    "soakMinutes",
    "alarms",
    "rollback",
    // Step Functions adds this one when a parent workflow asks to be linked to its child.
    PARENT,
];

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

fn request(root: &Field, home: &Location, problems: &mut Problems) -> Option<Request> {
    problems.allow_only(root, KEYS, r#"{"cluster": "shop", "targetVersion": "1.35"}"#)?;
    let cluster = problems.keep(cluster(root, home));
    let target = problems.keep(root.require("targetVersion", r#""1.35""#).and_then(|field| Target::read(&field)));
    let direction = target.and_then(|target| problems.keep(direction(root, target)));
    let dry_run = problems.optional(root, "dryRun", |field| field.flag());
    let addons = per_name(root.get("addons"), addon_options, problems);
    let nodegroups = per_name(root.get("nodegroups"), group_options, problems);
    let concurrency = problems.optional(root, "maxConcurrentGroups", |field| field.whole_number(1, 100));
    let first_group_alone = problems.optional(root, "firstGroupAlone", |field| field.flag());
    let min_age = problems.optional(root, "minImageAgeDays", |field| field.whole_number(0, 365));
    let denied = problems.optional(root, "denyImages", DeniedImages::read);
    let policies = [("update", StackPolicy::Update), ("bypass", StackPolicy::Bypass)];
    let stacks = problems.optional(root, "stacks", |field| field.word(&policies));
    let rolls = [("everyHop", NodeRolls::EveryHop), ("fewest", NodeRolls::Fewest)];
    let node_rolls = problems.optional(root, "nodeRolls", |field| field.word(&rolls));
    let waivers =
        root.get("waive").iter().flat_map(Field::items).filter_map(|it| Waiver::read(&it, problems)).collect();
    let controls = policy::read(root, problems);
    Some(Request {
        cluster: cluster?,
        target: target?,
        mode: if dry_run == Some(true) { Mode::DryRun } else { Mode::Upgrade },
        direction: direction?,
        has_parent: root.get(PARENT).is_some(),
        addons,
        nodegroups,
        max_concurrent_groups: concurrency.unwrap_or(3).into(),
        first_group_alone: first_group_alone.unwrap_or(true),
        min_image_age_days: min_age.unwrap_or(3),
        deny_images: denied.unwrap_or_default(),
        stacks: stacks.unwrap_or(StackPolicy::Update),
        node_rolls: node_rolls.unwrap_or(NodeRolls::EveryHop),
        controls,
        waivers,
    })
}

fn direction(root: &Field, target: Target) -> Parsed<Direction> {
    let field = root.require("targetVersion", "")?;
    match (root.get("rollback").map(|field| field.flag()).transpose()?, target) {
        (Some(true), Target::Exact(_) | Target::Previous) => Ok(Direction::Back),
        (Some(true), _) => {
            Err(field.problem("which is no target for a rollback", r#"Write "previous", or that version."#))
        }
        (_, Target::Previous) => {
            Err(field.problem("which would be a rollback", r#"If you mean that, add "rollback": true."#))
        }
        _ => Ok(Direction::Up),
    }
}

fn cluster(root: &Field, home: &Location) -> Parsed<ClusterArn> {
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

fn per_name<K: Ord + for<'a> From<&'a str>, V: Default>(
    field: Option<Field>,
    read: fn(&Field, &mut Problems) -> Option<V>,
    problems: &mut Problems,
) -> PerName<K, V> {
    let mut options = PerName { any: V::default(), named: [].into() };
    let members = field.as_ref().and_then(|field| problems.keep(field.members(r#"{"NAME": {…}} or {"*": {…}}"#)));
    let mut seen = BTreeSet::new();
    for (name, member) in members.into_iter().flatten() {
        if !seen.insert(name.trim()) {
            problems.0.push(*member.problem("but that name is given twice", "Merge the two."));
        }
        // The name is kept even so, since it may be misspelt.
        let value = if member.value.is_null() { Some(V::default()) } else { read(&member, problems) };
        match (name.trim(), value) {
            ("*", Some(value)) => options.any = value,
            (name, Some(value)) => drop(options.named.insert(name.into(), value)),
            (_, None) => {}
        }
    }
    options
}

fn addon_options(field: &Field, problems: &mut Problems) -> Option<AddonOptions> {
    if field.value.is_string() {
        return Some(AddonOptions { version: problems.keep(version_choice(field)), resolve_conflicts: None });
    }
    problems.allow_only(field, &["version", "resolveConflicts"], r#"{"version": "latest"}"#)?;
    let modes = [
        ("PRESERVE", ResolveConflicts::Preserve),
        ("OVERWRITE", ResolveConflicts::Overwrite),
        ("NONE", ResolveConflicts::None),
    ];
    Some(AddonOptions {
        version: problems.optional(field, "version", version_choice),
        resolve_conflicts: problems.optional(field, "resolveConflicts", |field| field.word(&modes)),
    })
}

fn version_choice(field: &Field) -> Parsed<VersionChoice> {
    let text = field.text()?;
    match text.strip_prefix(['v', 'V']).unwrap_or(&text) {
        exact if exact.starts_with(|c: char| c.is_ascii_digit()) => {
            Ok(VersionChoice::Exact(format!("v{exact}").as_str().into()))
        }
        _ => field.word(&[
            ("default", VersionChoice::Default),
            ("latest", VersionChoice::Latest),
            ("keep", VersionChoice::Keep),
        ]),
    }
}

fn group_options(field: &Field, problems: &mut Problems) -> Option<GroupOptions> {
    problems.allow_only(field, &["skip", "force", "releaseVersion", "image", "imageParameter"], r#"{"skip": true}"#)?;
    Some(GroupOptions {
        skip: problems.optional(field, "skip", |field| field.flag()),
        force: problems.optional(field, "force", |field| field.flag()),
        release: problems.optional(field, "releaseVersion", |field| field.text().map(Into::into)),
        image: problems.optional(field, "image", |field| {
            let id = AmiId::parse(&field.text()?.to_ascii_lowercase());
            id.ok_or_else(|| field.problem("not an AMI id", "Write ami-…, or use `imageParameter` for an SSM name."))
        }),
        image_parameter: problems.optional(field, "imageParameter", parameter_name),
    })
}

fn parameter_name(field: &Field) -> Parsed<String> {
    let name = field.text()?;
    let is_valid = name.replace("{version}", "1").bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-/:".contains(&b));
    let fix = "Write one such as /images/eks/{version}/id. {version} is the only placeholder.";
    is_valid.then_some(name).ok_or_else(|| field.problem("not an SSM parameter's name", fix))
}
