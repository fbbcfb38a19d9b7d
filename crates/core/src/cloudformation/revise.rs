//! From the values that are wanted to the next template and parameters.
//!
//! A value that comes from a parameter changes by that parameter. Where the parameter also feeds something
//! that must not move yet, the value is *overridden*: written into the template for a while. Once everything that
//! the parameter feeds is overridden with the same value, the parameter takes it and the original text returns.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Edit, Expectation, Obstacle, Stack, StackChain, TemplateOverride, edit,
    edit::{Place, Splice},
    evaluate::Template,
    nested,
    overrides::{Wanted, ssm_path, ssm_reference},
    parameters,
    parameters::Assignment,
    syntax,
    trace::Origin,
};
use crate::{
    base::{LogicalId, text::listed},
    change::ResolveConflicts,
};

/// One update of a root stack.
#[derive(Clone, Debug)]
pub struct StackUpdate {
    /// `None` keeps the stack's own template.
    pub body: Option<String>,
    /// Every other parameter keeps its value.
    pub parameters: BTreeMap<String, String>,
    /// What is overridden afterwards.
    pub overrides: Vec<TemplateOverride>,
    pub edits: Vec<Edit>,
    pub expectation: Expectation,
    /// The stacks as they will be.
    pub(crate) after: StackChain,
}

impl StackUpdate {
    pub fn chain(&self) -> &StackChain {
        &self.after
    }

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
    overrides: Vec<TemplateOverride>,
    edits: Vec<Edit>,
    /// What is set, overridden or reverted.
    places: BTreeSet<Place>,
}

/// The update that gives each place its value. `None` if they all have it.
pub(super) fn update(
    chain: &StackChain,
    mut settings: Vec<(Place, Wanted)>,
    overrides: &[TemplateOverride],
    switches: Switches,
) -> Result<Option<StackUpdate>, Obstacle> {
    if let Some(stack) = chain.stacks().find(|stack| !stack.status.takes_updates() && !stack.status.is_busy()) {
        return Err(Obstacle::Wedged(stack.status.0.clone()));
    }
    let (mut after, mut expectation, mut stack) = (Vec::new(), Expectation::default(), &chain.stack);
    for parent in &chain.ancestors {
        let revision = revise(stack, &settings, &[], switches)?;
        if revision.after.body != stack.body {
            return Err(Obstacle::Nested(format!(
                "{} does not come from a parameter of its own",
                listed(&revision.places)
            )));
        }
        let holder = parent.holder_of(stack);
        let holder = holder.ok_or_else(|| Obstacle::Nested(format!("{} no longer lists it", parent.name)))?;
        nested::check_outputs(stack, &revision.after, &revision.places, (parent, holder))?;
        let lift = |(name, value): (&String, &String)| {
            (Place::new(holder, &["Parameters", name]), Wanted::Text(value.clone()))
        };
        settings = revision.parameters.iter().map(lift).collect();
        expectation.allow(&stack.id, &revision.places);
        after.push(revision.after);
        stack = parent;
    }

    let Revision { after: root, parameters, overrides, edits, places } = revise(stack, &settings, overrides, switches)?;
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
    let after = StackChain { stack: after.remove(0), ancestors: after, others: chain.others.clone() };
    expectation.unknowable = nested::unknowable(chain)?;
    Ok(Some(StackUpdate { body, parameters, overrides, edits, expectation, after }))
}

fn revise(
    stack: &Stack,
    settings: &[(Place, Wanted)],
    overrides: &[TemplateOverride],
    switches: Switches,
) -> Result<Revision, Obstacle> {
    let mut after = stack.clone();
    let mut held = BTreeMap::new();
    for entry in overrides.iter().filter(|entry| entry.stack == stack.id) {
        if let Some(splice) = entry.revert(&after.body)? {
            after.body = splice.apply(&after.body);
            held.insert(entry.place.clone(), entry.wanted.clone());
        }
    }
    let (earlier, home) = (held.clone(), after.body.clone());
    if switches == Switches::TakeBack {
        take_back(&Template::of(&after)?, &mut held);
    }
    let mut edits = Vec::new();
    for (place, wanted) in settings {
        held.remove(place);
        let write = write(&Template::of(&after)?, place, wanted)?;
        match write {
            Write::Done => {}
            Write::Text(splice, edit) => {
                after.body = splice.apply(&after.body);
                edits.push(edit);
            }
            Write::Hold(edit) => {
                held.insert(place.clone(), wanted.clone());
                edits.extend(edit);
            }
        }
    }

    let changed = parameters::hand_over(&Template::of(&after)?, &mut held)?;
    let parameters = changed.iter().map(|(name, parameter)| (name.clone(), parameter.value.clone())).collect();
    after.parameters.extend(changed);
    let mut places: BTreeSet<_> = settings.iter().map(|(place, _)| place.clone()).collect();
    places.extend(
        earlier.iter().filter(|(place, wanted)| held.get(place) != Some(wanted)).map(|(place, _)| place.clone()),
    );

    let is_unchanged = after.parameters == stack.parameters && held == earlier && after.body == home;
    if is_unchanged {
        return Ok(Revision { after: stack.clone(), parameters, overrides: Vec::new(), edits, places });
    }

    // Every update resolves SSM parameters anew.
    for (place, image) in moved_images(&Template::of(&after)?) {
        if !settings.iter().any(|(set, _)| *set == place) && !held.contains_key(&place) {
            places.insert(place.clone());
            held.insert(place, Wanted::Frozen(image));
        }
    }
    for it in after.parameters.values_mut() {
        it.resolved = it.resolves_now.clone().or(it.resolved.take());
    }

    let mut overrides = Vec::new();
    for (place, wanted) in held {
        let template = Template::of(&after)?;
        let source = match &wanted {
            // Overridden with the text that it will come to, a dynamic reference does not change when that is reverted.
            Wanted::Image(_, Some(path)) if ssm_path(&template.at(&place)).is_some() => {
                edit::quoted(&ssm_reference(path))
            }
            _ => wanted.source(),
        };
        let splice = edit::set(&template, &place, &source)?;
        after.body = splice.apply(&after.body);
        overrides.push(TemplateOverride { stack: stack.id.clone(), place, wanted, old: splice.old, new: splice.new });
    }
    check_effect(stack, &after, settings, &places)?;
    Ok(Revision { after, parameters, overrides, edits, places })
}

/// Lets go of every switch. The way from PRESERVE back to OVERWRITE leads through NONE: if CloudFormation
/// sends a changed mode to EKS, that update fails on the edits that OVERWRITE would reset.
fn take_back(own: &Template<'_>, held: &mut BTreeMap<Place, Wanted>) {
    held.retain(|place, wanted| {
        if *wanted == Wanted::Mode(ResolveConflicts::Preserve)
            && Wanted::Mode(ResolveConflicts::Overwrite).is(&own.at(place))
        {
            *wanted = Wanted::Mode(ResolveConflicts::None);
            return true;
        }
        !wanted.is_switch()
    });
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
    Text(Splice, Edit),
    /// With the parameter's value, if one is to take it over.
    Hold(Option<Edit>),
}

fn write(template: &Template<'_>, place: &Place, wanted: &Wanted) -> Result<Write, Obstacle> {
    if *wanted != Wanted::Marker {
        check_no_macro(template, &place.resource)?;
    }
    let present = template.at(place);
    if wanted.is(&present) {
        return Ok(Write::Done);
    }
    if wanted.is_switch() {
        return Ok(Write::Hold(None));
    }
    let edit = |key: String, value: &str| Edit { stack: template.stack.name.clone(), key, value: value.to_owned() };
    if let Some(Assignment { name, parameter }) = parameters::assignment(template, place, wanted)? {
        return Ok(Write::Hold(Some(edit(name, &parameter.value))));
    }
    let whole = |source: &str, value: &str| {
        Ok(Write::Text(edit::set(template, place, source)?, edit(place.to_string(), value)))
    };
    match (template.origin(place), wanted) {
        (Origin::Literal(node), Wanted::Text(text) | Wanted::Image(text, _)) => {
            let splice = edit::replace_scalar(&template.stack.body, node, text)?;
            Ok(Write::Text(splice, edit(template.key_of(node, place), text)))
        }
        (Origin::Computed(_), Wanted::Image(image, path)) if ssm_path(&present).is_some() => {
            let value = path.as_deref().map_or_else(|| image.clone(), ssm_reference);
            // The other branches of a condition stay, for whoever turns it later.
            match template.node(place).map(|node| (node, template.taken(node))) {
                Some((node, branch)) if !std::ptr::eq(node, branch) => {
                    let splice = edit::replace_node(&template.stack.body, branch, &edit::quoted(&value))?;
                    Ok(Write::Text(splice, edit(place.to_string(), &value)))
                }
                _ => whole(&edit::quoted(&value), &value),
            }
        }
        (Origin::Computed(how), _) => Err(Obstacle::Computed(format!("{place} is computed, by {how}"))),
        (Origin::Parameter(name), Wanted::Nothing) => {
            Err(Obstacle::Computed(format!("{place} must be left to EKS, and {name} sets it")))
        }
        (_, Wanted::Text(text) | Wanted::Image(text, _)) => whole(&wanted.source(), text),
        _ => whole(&wanted.source(), "AWS::NoValue"),
    }
}

fn check_no_macro(template: &Template<'_>, resource: &LogicalId) -> Result<(), Obstacle> {
    let declared =
        template.root.get(&["Transform"]).into_iter().flat_map(|it| it.items().iter().chain(it.text().map(|_| it)));
    let is_aws = |name: &str| name == "AWS::LanguageExtensions" || name.starts_with("AWS::Serverless");
    let mut has_macro = declared.into_iter().any(|transform| !transform.text().is_some_and(is_aws));
    let node = template.root.get(&["Resources", resource.as_str()]);
    if let Some(node) = node {
        node.walk(&mut Vec::new(), &mut |path, node| {
            has_macro |= path.last() == Some(&"Fn::Transform") || node.tag.as_deref() == Some("Transform");
        });
    }
    if has_macro || node.is_none() {
        Err(Obstacle::Computed(format!("a macro generates or may rewrite {resource}")))
    } else {
        Ok(())
    }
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
    touched.retain(|(resource, name)| {
        !places.iter().any(|it| it.resource == *resource && it.path.first().is_none_or(|key| key == name))
    });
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
