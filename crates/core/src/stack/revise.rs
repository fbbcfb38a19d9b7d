//! From the values that are wanted to the next template and parameters.
//!
//! A value that comes from a parameter changes by that parameter. Where the parameter also feeds something
//! that must not move yet, the value is *lent*: written into the template for a while. Once everything that
//! the parameter feeds has been lent the same value, the parameter takes it and the original text returns.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Expectation, Nest, Obstacle, Parameter, Stack,
    edit::{self, Place, Splice},
    evaluate::{Origin, Template},
    loan::{Loan, Wanted},
    syntax,
};
use crate::{names::LogicalId, text::listed};

/// One update of a root stack.
#[derive(Clone, Debug)]
pub struct StackUpdate {
    /// `None` keeps the stack's own template.
    pub body: Option<String>,
    /// Every other parameter keeps its value.
    pub parameters: BTreeMap<String, String>,
    /// What is on loan afterwards.
    pub loans: Vec<Loan>,
    pub expectation: Expectation,
    /// The stacks as they will be.
    pub(crate) after: Nest,
}

impl StackUpdate {
    /// Whether the template then leaves the group's release to EKS.
    pub fn leaves_release_open(&self, group: &LogicalId) -> bool {
        Template::of(&self.after.stack)
            .is_ok_and(|template| template.at(&Place::new(group, &["ReleaseVersion"])).is_null())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Switches {
    Keep,
    TakeBack,
}

struct Revision {
    after: Stack,
    parameters: BTreeMap<String, String>,
    loans: Vec<Loan>,
    /// What is set, lent or given back.
    places: BTreeSet<Place>,
}

/// The update that gives each place its value. `None` if they all have it.
pub(super) fn update(
    nest: &Nest,
    mut settings: Vec<(Place, Wanted)>,
    loans: &[Loan],
    switches: Switches,
) -> Result<Option<StackUpdate>, Obstacle> {
    if let Some(stack) = nest.stacks().find(|stack| !stack.status.takes_updates() && !stack.status.is_busy()) {
        return Err(Obstacle::Wedged(stack.status.0.clone()));
    }
    let (mut after, mut expectation, mut stack) = (Vec::new(), Expectation::default(), &nest.stack);
    for parent in &nest.ancestors {
        let revision = revise(stack, &settings, &[], switches)?;
        if revision.after.body != stack.body {
            return Err(Obstacle::Nested(format!(
                "{} does not come from a parameter of its own",
                listed(&revision.places)
            )));
        }
        let holder =
            parent.physical_ids.iter().find(|(_, id)| *id == stack.id.as_str()).map(|(logical_id, _)| logical_id);
        let holder = holder.ok_or_else(|| Obstacle::Nested(format!("{} no longer lists it", parent.name)))?;
        let lift = |(name, value): (&String, &String)| {
            (Place::new(holder, &["Parameters", name]), Wanted::Text(value.clone()))
        };
        settings = revision.parameters.iter().map(lift).collect();
        expectation.allow(&stack.id, &revision.places);
        after.push(revision.after);
        stack = parent;
    }

    let Revision { after: root, parameters, loans, places } = revise(stack, &settings, loans, switches)?;
    if root.body == stack.body && parameters.is_empty() {
        return Ok(None);
    }
    // CloudFormation keeps a transform's output as the "previous template", which would freeze its values.
    let template = Template::of(stack)?;
    let body = (root.body != stack.body || template.root.member("Transform").is_some()).then(|| root.body.clone());
    let described = template.root.get(&["Description"]).and_then(syntax::Node::text);
    if body.is_some()
        && stack.description.as_ref().is_some_and(|it| !it.is_ascii())
        && described.is_some_and(str::is_ascii)
    {
        return Err(Obstacle::Mangled);
    }
    expectation.allow(&root.id, &places);
    expectation.pin_resolved_values(&root);
    after.push(root);
    let after = Nest { stack: after.remove(0), ancestors: after };
    Ok(Some(StackUpdate { body, parameters, loans, expectation, after }))
}

fn revise(
    stack: &Stack,
    settings: &[(Place, Wanted)],
    loans: &[Loan],
    switches: Switches,
) -> Result<Revision, Obstacle> {
    let mut after = stack.clone();
    let mut held = BTreeMap::new();
    for loan in loans.iter().filter(|loan| loan.stack == stack.id) {
        if let Some(splice) = loan.repayment(&after.body)? {
            after.body = splice.apply(&after.body);
            held.insert(loan.place.clone(), loan.wanted.clone());
        }
    }
    let (earlier, home) = (held.clone(), after.body.clone());
    held.retain(|_, wanted| switches == Switches::Keep || !matches!(wanted, Wanted::Switch(_)));
    for (place, wanted) in settings {
        held.remove(place);
        let write = write(&Template::of(&after)?, place, wanted)?;
        match write {
            Write::Done => {}
            Write::Text(splice) => after.body = splice.apply(&after.body),
            Write::Hold => drop(held.insert(place.clone(), wanted.clone())),
        }
    }

    let changed = hand_to_parameters(&Template::of(&after)?, &mut held)?;
    let parameters = changed.iter().map(|(name, parameter)| (name.clone(), parameter.value.clone())).collect();
    after.parameters.extend(changed);
    let mut places: BTreeSet<_> = settings.iter().map(|(place, _)| place.clone()).collect();
    places.extend(
        earlier.iter().filter(|(place, wanted)| held.get(place) != Some(wanted)).map(|(place, _)| place.clone()),
    );

    let is_unchanged = after.parameters == stack.parameters && held == earlier && after.body == home;
    if is_unchanged {
        return Ok(Revision { after: stack.clone(), parameters, loans: Vec::new(), places });
    }

    // Every update resolves SSM parameters anew.
    for (place, image) in moved_images(&Template::of(&after)?) {
        if !settings.iter().any(|(set, _)| *set == place) && !held.contains_key(&place) {
            places.insert(place.clone());
            held.insert(place, Wanted::Frozen(image));
        }
    }
    after.parameters.values_mut().for_each(|it| it.resolved = it.resolves_now.clone().or(it.resolved.take()));

    let mut loans = Vec::new();
    for (place, wanted) in held {
        let splice = edit::set(&after.body, &syntax::parse(&after.body)?, &place, &wanted.source())?;
        after.body = splice.apply(&after.body);
        loans.push(Loan { stack: stack.id.clone(), place, wanted, old: splice.old, new: splice.new });
    }
    check_effect(stack, &after, settings, &places)?;
    Ok(Revision { after, parameters, loans, places })
}

/// Each launch template image that comes from an SSM parameter which has a new value, with the old one.
fn moved_images(template: &Template<'_>) -> Vec<(Place, String)> {
    let uses = template
        .stack
        .moved_parameters()
        .flat_map(|(name, old)| template.uses(name).into_iter().map(move |keys| (keys, old)));
    uses.filter_map(|(keys, old)| match keys[..] {
        [_, resource, _, "LaunchTemplateData", "ImageId"] => {
            Some((Place::new(&resource.into(), &["LaunchTemplateData", "ImageId"]), old.to_owned()))
        }
        _ => None,
    })
    .collect()
}

enum Write {
    Done,
    Text(Splice),
    Hold,
}

fn write(template: &Template<'_>, place: &Place, wanted: &Wanted) -> Result<Write, Obstacle> {
    let body = &template.stack.body;
    check_no_macro(template, &place.resource)?;
    if wanted.is(&template.at(place)) {
        return Ok(Write::Done);
    }
    Ok(match (template.origin(place), wanted) {
        (_, Wanted::Switch(_)) | (Origin::Parameter(_), Wanted::Text(_) | Wanted::Image(..)) => Write::Hold,
        (Origin::Parameter(name), _) => {
            return Err(Obstacle::Computed(format!("{place} must be left to EKS, and {name} sets it")));
        }
        (Origin::Computed(how), _) => return Err(Obstacle::Computed(format!("{place} is computed, by {how}"))),
        (Origin::Literal(node), Wanted::Text(text) | Wanted::Image(text, _)) => {
            Write::Text(edit::replace_scalar(body, node, text)?)
        }
        _ => Write::Text(edit::set(body, &template.root, place, &wanted.source())?),
    })
}

fn check_no_macro(template: &Template<'_>, resource: &LogicalId) -> Result<(), Obstacle> {
    let declared =
        template.root.get(&["Transform"]).into_iter().flat_map(|it| it.items().iter().chain(it.text().map(|_| it)));
    let is_aws = |name: &str| name == "AWS::LanguageExtensions" || name.starts_with("AWS::Serverless");
    let mut has_macro = declared.into_iter().any(|transform| !transform.text().is_some_and(is_aws));
    let node = template.root.get(&["Resources", resource.as_str()]);
    node.into_iter().for_each(|node| {
        node.walk(&mut Vec::new(), &mut |path, node| {
            has_macro |= path.last() == Some(&"Fn::Transform") || node.tag.as_deref() == Some("Transform");
        });
    });
    match has_macro || node.is_none() {
        true => Err(Obstacle::Computed(format!("a macro generates or may rewrite {resource}"))),
        false => Ok(()),
    }
}

/// Gives each parameter the value that all its uses hold, and lets go of those uses.
fn hand_to_parameters(
    template: &Template<'_>,
    held: &mut BTreeMap<Place, Wanted>,
) -> Result<BTreeMap<String, Parameter>, Obstacle> {
    let mut changed = BTreeMap::new();
    for (place, wanted) in held.clone() {
        let (Origin::Parameter(name), Wanted::Text(text) | Wanted::Image(text, _)) = (template.origin(&place), &wanted)
        else {
            continue;
        };
        let holder =
            |keys: &Vec<&str>| held.iter().find(|(place, it)| keys.starts_with(&place.keys()) && **it == wanted);
        let holders: Option<Vec<_>> = template.uses(name).iter().map(|keys| Some(holder(keys)?.0.clone())).collect();
        let allowed = template.root.get(&["Parameters", name, "AllowedValues"]).map(syntax::Node::items);
        if allowed.is_some_and(|allowed| allowed.iter().all(|it| it.text() != Some(text))) {
            return Err(Obstacle::Entangled(format!("{text} is not among the AllowedValues of its parameter {name}")));
        }
        let is_ssm = template.declared(name, "Type").is_some_and(|kind| kind.starts_with("AWS::SSM::Parameter::Value"));
        let parameter = match (is_ssm, &wanted) {
            (false, _) => Parameter { value: text.clone(), ..Parameter::default() },
            (true, Wanted::Image(_, Some(path))) => {
                Parameter { value: path.clone(), resolved: Some(text.clone()), resolves_now: Some(text.clone()) }
            }
            (true, _) => {
                return Err(Obstacle::Computed(format!("{name} names an SSM parameter, and none is known for {text}")));
            }
        };
        if let Some(holders) = holders.filter(|holders| !holders.is_empty()) {
            held.retain(|place, _| !holders.contains(place));
            changed.insert(name.to_owned(), parameter);
        }
    }
    Ok(changed)
}

/// An anchor, a mapping, a condition or an SSM parameter can carry an edit further than it was meant to go, or less far.
fn check_effect(
    before: &Stack,
    after: &Stack,
    settings: &[(Place, Wanted)],
    places: &BTreeSet<Place>,
) -> Result<(), Obstacle> {
    let revised = Template::of(after)?;
    // A NoEcho parameter stays a call, and is taken on trust.
    if let Some((place, _)) =
        settings.iter().find(|(place, wanted)| !wanted.is(&revised.at(place)) && !revised.at(place).is_object())
    {
        return Err(Obstacle::Computed(format!("a condition keeps {place} from taking its new value")));
    }
    let mut touched = Template::of(before)?.differences(&revised);
    touched
        .retain(|(resource, name)| !places.iter().any(|it| it.resource == *resource && it.path.first() == Some(name)));
    if touched.is_empty() {
        return Ok(());
    }
    let touched = listed(touched.iter().map(|(resource, name)| format!("{resource}.{name}")));
    let moved: Vec<_> = before.moved_parameters().map(|(name, _)| name).collect();
    let cause = if moved.is_empty() {
        String::new()
    } else {
        format!(" (the SSM parameters of {} have new values)", listed(moved))
    };
    Err(Obstacle::Entangled(format!("the update would also change {touched}{cause}")))
}
