//! Giving a value to the parameter that it comes from.

use std::collections::BTreeMap;

use super::{
    Obstacle, Parameter, Stack, TemplateOverride,
    edit::Place,
    evaluate::Template,
    overrides::{Wanted, ssm_path, ssm_reference},
    syntax::Node,
    trace::Origin,
};
use crate::base::text::listed;

/// A parameter with a new value.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Assignment {
    pub(super) name: String,
    pub(super) parameter: Parameter,
}

impl Assignment {
    fn plain(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), parameter: Parameter { value: value.to_owned(), ..Parameter::default() } }
    }

    fn made_in(&self, stack: &Stack) -> Stack {
        let mut stack = stack.clone();
        stack.parameters.insert(self.name.clone(), self.parameter.clone());
        stack
    }
}

/// The assignment that would give `place` what is wanted, if a parameter can.
pub(super) fn assignment(
    template: &Template<'_>,
    place: &Place,
    wanted: &Wanted,
) -> Result<Option<Assignment>, Obstacle> {
    let is_ssm = |name| template.declared(name, "Type").is_some_and(|it| it.starts_with("AWS::SSM::Parameter::Value"));
    let found = match (template.origin(place), wanted) {
        (Origin::Parameter(name), Wanted::Image(image, path)) if is_ssm(name) => path.as_ref().map(|path| {
            let parameter =
                Parameter { value: path.clone(), resolved: Some(image.clone()), resolves_now: Some(image.clone()) };
            Assignment { name: name.to_owned(), parameter }
        }),
        (Origin::Parameter(name), Wanted::Text(text)) if is_ssm(name) => {
            return Err(Obstacle::Computed(format!("{name} names an SSM parameter, and none is known for {text}")));
        }
        (Origin::Parameter(name), Wanted::Text(text) | Wanted::Image(text, _)) => Some(Assignment::plain(name, text)),
        (Origin::Computed(_), Wanted::Image(_, Some(path))) => in_reference(template, place, path),
        _ => None,
    };
    if let Some(Assignment { name, parameter: Parameter { value, .. } }) = &found
        && let Some(allowed) = template.root.get(&["Parameters", name, "AllowedValues"]).map(Node::items)
        && allowed.iter().all(|it| it.text() != Some(value))
    {
        return Err(Obstacle::NotAllowed { value: value.clone(), parameter: name.clone() });
    }
    Ok(found)
}

/// For a dynamic reference whose path has a parameter in it: the value that makes that path `wanted`.
fn in_reference(template: &Template<'_>, place: &Place, wanted: &str) -> Option<Assignment> {
    let value = template.at(place);
    let path = ssm_path(&value)?;
    let plain = template.stack.parameters.iter().filter(|(_, it)| it.resolved.is_none() && !it.value.is_empty());
    let mut guesses = plain.flat_map(|(name, parameter)| {
        path.match_indices(&parameter.value).filter_map(move |(at, old)| {
            let new = wanted.strip_prefix(path.get(..at)?)?.strip_suffix(path.get(at + old.len()..)?)?;
            Some(Assignment::plain(name, new))
        })
    });
    guesses.find(|it| Template::of(&it.made_in(template.stack)).is_ok_and(|it| it.at(place) == ssm_reference(wanted)))
}

/// Gives each parameter the value that all its uses hold, and lets go of those uses.
pub(super) fn hand_over(
    template: &Template<'_>,
    held: &mut BTreeMap<Place, Wanted>,
) -> Result<BTreeMap<String, Parameter>, Obstacle> {
    let mut asked = Vec::new();
    for (place, wanted) in held.iter() {
        asked.extend(assignment(template, place, wanted)?.map(|it| (place.clone(), it)));
    }
    let mut changed = BTreeMap::new();
    for (_, assignment) in &asked {
        if changed.contains_key(&assignment.name) {
            continue;
        }
        let holders: Vec<_> = asked.iter().filter(|(_, it)| it == assignment).map(|(place, _)| place).collect();
        if other_uses(template.stack, assignment, &holders)?.is_empty() {
            held.retain(|place, _| !holders.contains(&place));
            changed.insert(assignment.name.clone(), assignment.parameter.clone());
        }
    }
    Ok(changed)
}

/// What the parameter would feed besides `holders`, once its new value has turned the conditions.
fn other_uses(stack: &Stack, assignment: &Assignment, holders: &[&Place]) -> Result<Vec<String>, Obstacle> {
    let stack = assignment.made_in(stack);
    let template = Template::of(&stack)?;
    let mut uses = template.uses(&assignment.name);
    uses.retain(|keys| !holders.iter().any(|place| keys.starts_with(&place.keys())));
    let name =
        |keys: Vec<&str>| keys.into_iter().skip(1).filter(|key| *key != "Properties").collect::<Vec<_>>().join(".");
    Ok(uses.into_iter().map(name).collect())
}

/// Why a version's override could not be reverted: what else its parameter feeds.
pub(crate) fn entanglement(stack: &Stack, overrides: &[TemplateOverride]) -> Result<Option<Obstacle>, Obstacle> {
    let Some(entry) = overrides.iter().find(|entry| entry.stack == stack.id && !entry.is_switch()) else {
        return Ok(None);
    };
    if matches!(entry.wanted, Wanted::Frozen(_)) {
        let message =
            format!("{} comes from an SSM parameter that has a new value, and this run does not move it", entry.place);
        return Ok(Some(Obstacle::Entangled(message)));
    }
    let mut home = stack.clone();
    home.body = entry.revert(&stack.body)?.map_or(home.body, |splice| splice.apply(&stack.body));
    let Some(assignment) = assignment(&Template::of(&home)?, &entry.place, &entry.wanted)? else { return Ok(None) };
    let (name, others) = (&assignment.name, listed(other_uses(&home, &assignment, &[&entry.place])?));
    Ok(Some(Obstacle::Entangled(format!(
        "its parameter {name} also feeds what this run does not move to that value ({others})"
    ))))
}
