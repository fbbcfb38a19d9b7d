//! The keys of `addons`, `nodegroups` and `nodepools`, whose options go by name.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    field::{Field, Parsed, Problems},
    key::{self, Key},
    options::{AddonOptions, GroupOptions, PerName, PinPolicy, PoolOptions, VersionChoice, WidthChoice},
};
use crate::{
    base::AmiId,
    change::{Drift, ResolveConflicts},
    cluster::{MaxUnavailable, WIDTH_MAX},
};

const MODES: &[(&str, ResolveConflicts)] = &[
    ("PRESERVE", ResolveConflicts::Preserve),
    ("OVERWRITE", ResolveConflicts::Overwrite),
    ("NONE", ResolveConflicts::None),
];

pub(super) const ADDON: &[Key<AddonOptions>] = &[
    Key::new("version", "default, latest, keep or an exact version.", key::text, |it, field, problems| {
        it.version = problems.keep(version_choice(field));
    }),
    Key::new(
        "resolveConflicts",
        "What EKS does about edited fields.",
        || key::one_of(MODES),
        |it, field, problems| {
            it.resolve_conflicts = problems.keep(field.word(MODES));
        },
    ),
];

pub(super) const GROUP: &[Key<GroupOptions>] = &[
    Key::flag("skip", "Leave it as it is.", |it, flag| it.skip = Some(flag)),
    Key::flag("force", "Evict pods whatever their disruption budgets say.", |it, flag| it.force = Some(flag)),
    Key::new("releaseVersion", "The EKS release to end on.", key::text, |it, field, problems| {
        it.release = problems.keep(field.text()).map(Into::into);
    }),
    Key::new("image", "An AMI id.", key::text, |it, field, problems| it.image = problems.keep(ami(field))),
    Key::new(
        "imageParameter",
        "An SSM parameter's name, which may hold {version}.",
        key::text,
        |it, field, problems| {
            it.image_parameter = problems.keep(parameter_name(field));
        },
    ),
    Key::number(
        "launchTemplateVersion",
        "A version of the group's launch template, whose settings and image it gets.",
        [1, 10_000],
        |it, number| it.template_version = Some(number.into()),
    ),
    Key::new(
        "maxUnavailable",
        "How many nodes are replaced at once: auto, a number or a percentage.",
        || {
            key::either(
                json!({"type": "integer", "minimum": 1, "maximum": WIDTH_MAX}),
                key::matching("^(auto|([1-9][0-9]?|100)%)$"),
            )
        },
        |it, field, problems| it.width = problems.keep(width(field)),
    ),
    Key::new("drainInto", "The managed group to move its workloads to.", key::text, |it, field, problems| {
        it.drain_into = problems.keep(field.text()).map(Into::into);
    }),
];

const DRIFTS: &[(&str, Drift)] = &[("hold", Drift::Hold), ("leave", Drift::Leave)];

const PINS: &[(&str, PinPolicy)] = &[("keep", PinPolicy::Keep), ("move", PinPolicy::Move)];

pub(super) const POOL: &[Key<PoolOptions>] = &[
    Key::flag("skip", "Neither hold it nor wait for it.", |it, flag| it.skip = Some(flag)),
    Key::new(
        "drift",
        "Whether the run holds its nodes until their turn, or leaves the timing to Karpenter.",
        || key::one_of(DRIFTS),
        |it, field, problems| it.drift = problems.keep(field.word(DRIFTS)),
    ),
    Key::new(
        "pin",
        "Whether the run moves its EC2NodeClass to the recommended image.",
        || key::one_of(PINS),
        |it, field, problems| it.pin = problems.keep(field.word(PINS)),
    ),
];

pub(super) fn read<K: Ord + for<'a> From<&'a str>, V: Default>(
    field: &Field,
    read: fn(&Field, &mut Problems) -> Option<V>,
    problems: &mut Problems,
) -> PerName<K, V> {
    let mut options = PerName::default();
    let members = problems.keep(field.members(r#"{"NAME": {…}} or {"*": {…}}"#));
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

pub(super) fn addon(field: &Field, problems: &mut Problems) -> Option<AddonOptions> {
    if field.value.is_string() {
        return Some(AddonOptions { version: problems.keep(version_choice(field)), resolve_conflicts: None });
    }
    key::read_object(ADDON, r#"{"version": "latest"}"#, field, problems)
}

pub(super) fn group(field: &Field, problems: &mut Problems) -> Option<GroupOptions> {
    let options = key::read_object(GROUP, r#"{"skip": true}"#, field, problems)?;
    let mut refuse = |keys: &[&str], cause: &str, fix: &str| {
        problems.0.extend(keys.iter().filter_map(|key| field.get(key)).map(|field| *field.problem(cause, fix)));
    };
    if field.is_for_any_name() {
        refuse(
            &["drainInto", "launchTemplateVersion"],
            "which cannot hold for every group",
            "Put it under one group's name.",
        );
    } else if options.skip == Some(true) {
        refuse(
            &["drainInto", "launchTemplateVersion"],
            "but a skipped group is left alone",
            "Remove it, or remove `skip`.",
        );
    } else if options.drain_into.is_some() {
        let of_images = ["releaseVersion", "image", "imageParameter", "launchTemplateVersion"];
        refuse(
            &of_images,
            "but a group that is drained into another gets no new image",
            "Remove it, or remove `drainInto`.",
        );
    }
    Some(options)
}

fn width(field: &Field) -> Parsed<WidthChoice> {
    let fix = r#"Write auto, a whole number from 1 to 100, or a percentage such as "25%"."#;
    let text = field.text().unwrap_or_default();
    let choice = match text.strip_suffix('%') {
        _ if text.eq_ignore_ascii_case("auto") => return Ok(WidthChoice::Auto),
        Some(percent) => {
            percent.trim_end().parse().ok().filter(|it| (1..=100).contains(it)).map(MaxUnavailable::Percent)
        }
        None => field.whole_number(1, 100).ok().map(|nodes| MaxUnavailable::Nodes(nodes.into())),
    };
    choice.map(WidthChoice::Fixed).ok_or_else(|| field.problem("not a roll's width", fix))
}

pub(super) fn pool(field: &Field, problems: &mut Problems) -> Option<PoolOptions> {
    let options = key::read_object(POOL, r#"{"pin": "move"}"#, field, problems)?;
    for (key, asks_for_work) in
        [("drift", options.drift == Some(Drift::Hold)), ("pin", options.pin == Some(PinPolicy::Move))]
    {
        if let Some(field) = field.get(key)
            && asks_for_work
            && options.skip == Some(true)
        {
            problems.0.push(*field.problem("but a skipped pool is left alone", "Remove it, or remove `skip`."));
        }
    }
    Some(options)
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

fn ami(field: &Field) -> Parsed<AmiId> {
    let id = AmiId::parse(&field.text()?.to_ascii_lowercase());
    id.ok_or_else(|| field.problem("not an AMI id", "Write ami-…, or use `imageParameter` for an SSM name."))
}

fn parameter_name(field: &Field) -> Parsed<String> {
    let name = field.text()?;
    let is_valid = name.replace("{version}", "1").bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-/:".contains(&b));
    let fix = "Write one such as /images/eks/{version}/id. {version} is the only placeholder.";
    is_valid.then_some(name).ok_or_else(|| field.problem("not an SSM parameter's name", fix))
}
