//! The keys of a rollout's request, and the way from JSON to a [`FleetRequest`] or to everything that is wrong with it.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use super::{CLUSTERS_MAX, FleetRequest, OWN_REPORTS_MAX, Overrides, Selector, StageRequest};
use crate::{
    base::{ClusterArn, Code, Finding, Location, StageName, is_account, is_region},
    cluster::Tags,
    request::{
        PARENT, Target,
        field::{Field, Parsed, Problems},
        key::{self, Key},
        limits, parse as single,
        policy::{TIMEOUT_HOURS, TIMEOUT_HOURS_MAX},
    },
};

const STAGES_MAX: usize = 20;
const LOCATIONS_MAX: usize = 500;
const BAKE_MINUTES_MAX: u16 = 30 * 24 * 60;
/// An execution lasts a year at most.
const BAKE_DAYS_MAX: i64 = 300;

/// The keys of a run that the rollout sets itself, or that make no sense in one.
const RESERVED: [&str; 5] = ["targetVersion", "dryRun", "cleanup", "rollback", PARENT];
const IDENTITY: [&str; 3] = ["cluster", "account", "region"];

const ROLLOUT: &[Key<bool>] = &[
    Key::joint("targetVersion", "The Kubernetes version that every cluster ends on.", || {
        key::matching(single::TARGETS)
    })
    .required(),
    Key::flag("dryRun", "Plan every cluster, and change none.", |it, flag| *it = flag),
    Key::joint("defaults", "Keys of a cluster's request, for every cluster.", || json!({"$ref": "#/$defs/defaults"})),
    Key::joint("stages", "In the order in which they are upgraded.", || key::list_of(key::object(STAGE))).required(),
    Key::joint(PARENT, "Links the execution to a parent workflow's.", key::text),
];

/// What a stage's keys say, where they say anything.
#[derive(Default)]
struct StageOptions {
    bake_minutes: u16,
    needs_approval: bool,
    timeout_hours: Option<u16>,
    max_concurrent: Option<u16>,
    max_failures: u16,
}

const STAGE: &[Key<StageOptions>] = &[
    Key::joint("name", "What notices and reports call it.", || key::matching(r"^[\w.-]{1,40}$")).required(),
    Key::joint("clusters", "Names, ARNs, or objects with `cluster` and its own request keys.", || {
        key::list_of(key::either(key::text(), json!({"$ref": "#/$defs/cluster"})))
    }),
    Key::joint("select", "Takes in the clusters that have these tags.", || key::object(SELECTOR)),
    Key::joint("defaults", "Keys of a cluster's request, for this stage.", || json!({"$ref": "#/$defs/defaults"})),
    Key::number(
        "bakeMinutes",
        "How long its clusters are watched before it passes.",
        [0, BAKE_MINUTES_MAX],
        |it, minutes| it.bake_minutes = minutes,
    ),
    Key::flag("approval", "Whether a person must approve it before it starts.", |it, flag| it.needs_approval = flag),
    Key::number("approvalTimeoutHours", "How long to wait for an answer.", [1, TIMEOUT_HOURS_MAX], |it, hours| {
        it.timeout_hours = Some(hours)
    }),
    Key::number("maxConcurrent", "How many clusters are upgraded at once.", [1, 50], |it, count| {
        it.max_concurrent = Some(count)
    }),
    Key::number("maxFailures", "How many may fail without stopping the rollout.", [0, 500], |it, count| {
        it.max_failures = count
    }),
];

const SELECTOR: &[Key<()>] = &[
    Key::joint("tags", "A cluster must have all of them.", || key::by_name(key::text())).required(),
    Key::joint("accounts", "Where to look. By default, the deployment's.", || key::list_of(key::matching(r"^\d{12}$"))),
    Key::joint("regions", "The same.", || key::list_of(key::text())),
];

/// The request in its plainest spelling. The parser is more forgiving.
pub fn schema() -> Schema {
    let mut of_cluster = single::properties();
    of_cluster.retain(|name, _| !RESERVED.contains(&name.as_str()));
    let mut of_defaults = of_cluster.clone();
    of_defaults.retain(|name, _| !IDENTITY.contains(&name.as_str()));
    for name in of_defaults.keys() {
        of_cluster.insert(name.clone(), json!({"$ref": format!("#/$defs/defaults/properties/{name}")}));
    }
    json_schema!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Rollout",
        "description": "The input of eks-stepup's state machine for fleets.",
        "type": "object",
        "properties": key::properties(ROLLOUT),
        "additionalProperties": false,
        "required": ["targetVersion", "stages"],
        "$defs": {
            "defaults": {"type": "object", "properties": of_defaults, "additionalProperties": false},
            "cluster": {"type": "object", "properties": of_cluster, "additionalProperties": false, "required": ["cluster"]},
        },
    })
}

/// `home` is where a cluster that is given by name alone lives.
pub fn parse(value: &Value, home: &Location) -> Result<FleetRequest, Vec<Finding>> {
    if let Some(excess) = limits::excess(value) {
        return Err(vec![excess]);
    }
    let mut parser = Parser { home, problems: Problems::default(), stages: BTreeSet::new(), clusters: BTreeSet::new() };
    match parser.rollout(&Field::root("request", value)) {
        Some(request) if parser.problems.0.is_empty() => {
            beyond_limits(&request).map_or(Ok(request), |it| Err(vec![it]))
        }
        _ => Err(parser.problems.0),
    }
}

struct Parser<'a> {
    home: &'a Location,
    problems: Problems,
    /// Those that have been named so far.
    stages: BTreeSet<StageName>,
    clusters: BTreeSet<ClusterArn>,
}

impl Parser<'_> {
    fn rollout(&mut self, root: &Field) -> Option<FleetRequest> {
        let example = r#"{"targetVersion": "1.35", "stages": [{"name": "dev", "clusters": ["shop"]}]}"#;
        let is_dry_run = key::read_object(ROLLOUT, example, root, &mut self.problems)?;
        let (target, defaults) = (self.problems.keep(target(root)), self.defaults(root));
        let listed = root
            .require("stages", r#"[{"name": "dev", "clusters": ["shop"]}]"#)
            .and_then(|it| some_items(&it, STAGES_MAX));
        let stages = self.problems.keep(listed)?.iter().filter_map(|field| self.stage(field)).collect();
        Some(FleetRequest { target: target?, is_dry_run, defaults, stages })
    }

    fn stage(&mut self, field: &Field) -> Option<StageRequest> {
        let options = key::read_object(STAGE, r#"{"name": "dev", "clusters": ["shop"]}"#, field, &mut self.problems)?;
        let name = self.stage_name(field);
        let name = self.problems.keep(name);
        let listed = field.get("clusters").and_then(|it| self.problems.keep(some_items(&it, CLUSTERS_MAX)));
        let named = listed.into_iter().flatten().filter_map(|item| self.cluster(&item)).collect();
        let selector = field.get("select").and_then(|it| self.selector(&it));
        if field.get("clusters").or(field.get("select")).is_none() {
            self.problems.0.push(*field.problem("which has no clusters", "Give it `clusters` or `select`."));
        }
        let timeout = SignedDuration::from_hours(options.timeout_hours.unwrap_or(TIMEOUT_HOURS).into());
        Some(StageRequest {
            named,
            selector,
            defaults: self.defaults(field),
            name: name?,
            bake: SignedDuration::from_mins(options.bake_minutes.into()),
            approval: options.needs_approval.then_some(timeout),
            max_concurrent: options.max_concurrent.unwrap_or(5).into(),
            max_failures: options.max_failures.into(),
        })
    }

    fn stage_name(&mut self, stage: &Field) -> Parsed<StageName> {
        let field = stage.require("name", r#""dev""#)?;
        let name = field.text()?;
        if name.len() > 40 || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            return Err(
                field.problem("not a stage's name", "Use up to 40 letters, digits, dots, hyphens and underscores.")
            );
        }
        if !self.stages.insert(name.as_str().into()) {
            return Err(field.problem("as is an earlier stage's", "Give each stage a name of its own."));
        }
        Ok(name.into())
    }

    fn cluster(&mut self, item: &Field) -> Option<(ClusterArn, Overrides)> {
        let written_out = if item.value.is_object() { item.value.clone() } else { json!({"cluster": item.value}) };
        let field = item.holding(&written_out);
        let (keys, arn) = (self.overrides(&field), single::cluster(&field, self.home));
        let arn = self.problems.keep(arn)?;
        if !self.clusters.insert(arn.clone()) {
            self.problems.0.push(*item.problem("which is named twice", "Put each cluster in one stage, once."));
        }
        Some((arn, keys))
    }

    fn defaults(&mut self, owner: &Field) -> Overrides {
        let Some(field) = owner.get("defaults") else { return Overrides::new() };
        for member in IDENTITY.iter().filter_map(|name| field.get(name)) {
            self.problems.0.push(*member.problem("which only a cluster can have", "Give each cluster by its ARN."));
        }
        self.overrides(&field)
    }

    /// Its keys for a run, each of which has been tried on the parser of a run's request.
    fn overrides(&mut self, field: &Field) -> Overrides {
        let mut keys = Overrides::new();
        for (name, member) in self.problems.keep(field.members(r#"{"alarms": ["errors"]}"#)).into_iter().flatten() {
            if member.value.is_null() || IDENTITY.contains(&name) {
                continue;
            }
            if RESERVED.contains(&name) {
                let fix = "Remove it. Only the whole rollout has `targetVersion` and `dryRun`.";
                self.problems.0.push(*member.problem("which a rollout's clusters cannot have", fix));
            } else if name != "versionsFrom" || self.problems.keep(member.items_up_to(OWN_REPORTS_MAX)).is_some() {
                keys.insert(name.to_owned(), member.value.clone());
            }
        }
        let mut trial = keys.clone();
        trial.extend([("cluster".to_owned(), "any".into()), ("targetVersion".to_owned(), "current".into())]);
        single::request(&field.holding(&trial.into()), self.home, &mut self.problems);
        keys
    }

    fn selector(&mut self, field: &Field) -> Option<Selector> {
        key::read_object(SELECTOR, r#"{"tags": {"env": "dev"}, "regions": ["eu-west-1"]}"#, field, &mut self.problems)?;
        let Location { partition, account, region } = self.home;
        let accounts =
            self.problems.keep(places(field, "accounts", account, is_account, "Write all 12 digits, in quotes."));
        let regions = self.problems.keep(places(
            field,
            "regions",
            region,
            is_region,
            "Write a region's code, such as eu-west-1.",
        ));
        let (tags, accounts, regions) = (self.problems.keep(tags(field))?, accounts?, regions?);
        let mut locations = Vec::new();
        for account in accounts {
            let location = |region: &String| Location {
                partition: partition.clone(),
                account: account.clone(),
                region: region.clone(),
            };
            locations.extend(regions.iter().map(location));
        }
        Some(Selector { tags, locations })
    }
}

fn target(root: &Field) -> Parsed<Target> {
    let field = root.require("targetVersion", r#""1.35""#)?;
    match Target::read(&field)? {
        Target::Previous => {
            Err(field.problem("which would be a rollback", "Roll each cluster back with `stepup rollback`."))
        }
        target => Ok(target),
    }
}

fn some_items<'a>(field: &Field<'a>, max: usize) -> Parsed<Vec<Field<'a>>> {
    let items = field.items_up_to(max)?;
    if items.is_empty() { Err(field.problem("which is empty", "Fill it in.")) } else { Ok(items) }
}

fn tags(selector: &Field) -> Parsed<Tags> {
    let field = selector.require("tags", r#"{"env": "dev"}"#)?;
    // YAML reads an unquoted true as a flag.
    let value = |tag: &Field| tag.value.as_bool().map_or_else(|| tag.text(), |flag| Ok(flag.to_string()));
    let tags: Tags = field
        .members(r#"{"env": "dev"}"#)?
        .map(|(key, tag)| Ok((key.to_owned(), value(&tag)?)))
        .collect::<Parsed<_>>()?;
    if tags.is_empty() {
        Err(field.problem("which would select every cluster", "Name at least one tag."))
    } else {
        Ok(tags)
    }
}

fn places(selector: &Field, key: &str, own: &str, is_valid: fn(&str) -> bool, fix: &str) -> Parsed<BTreeSet<String>> {
    let Some(field) = selector.get(key) else { return Ok([own.to_owned()].into()) };
    let place = |item: &Field| {
        let text = item.text()?.to_ascii_lowercase();
        if is_valid(&text) { Ok(text) } else { Err(item.problem(format!("not one of AWS's {key}"), fix)) }
    };
    some_items(&field, if key == "regions" { 50 } else { LOCATIONS_MAX })?.iter().map(place).collect()
}

fn beyond_limits(request: &FleetRequest) -> Option<Finding> {
    let bakes: SignedDuration = request.stages.iter().map(|stage| stage.bake).sum();
    let message = if request.locations().len() > LOCATIONS_MAX {
        format!("The stages look in more than {LOCATIONS_MAX} pairs of an account and a region.")
    } else if bakes.as_hours() > BAKE_DAYS_MAX * 24 {
        format!("The stages bake for more than {BAKE_DAYS_MAX} days in all.")
    } else {
        return None;
    };
    Some(Code::InvalidRequest.blocker("request.stages", message, "Split it into several rollouts."))
}
