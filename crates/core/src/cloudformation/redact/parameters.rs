//! Which parameters are secret, within a stack and across the boundary of a nested one.

use std::collections::BTreeSet;

use super::{
    REDACTED, folded, sounds_secret,
    text::{cut, replaced},
};
use crate::{
    base::StackId,
    cloudformation::{
        Obstacle, Stack, syntax,
        syntax::{Member, Node},
    },
};

/// Parameters that are known to be secret.
type Hidden = BTreeSet<(StackId, String)>;

/// One round over `stacks`. Returns whether it found a secret that was not in `hidden`.
pub(super) fn redact_parameters(stacks: &mut [Stack], hidden: &mut Hidden) -> Result<bool, Obstacle> {
    let (known, before) = (hidden.len(), stacks.to_vec());
    for stack in stacks.iter_mut() {
        hide_own(stack, hidden)?;
    }
    let after = stacks.to_vec();
    for stack in stacks.iter_mut() {
        hide_passed(stack, &after, hidden)?;
    }
    Ok(hidden.len() > known || stacks != before)
}

/// The names that `node` refers to, by `Ref` or within a `Sub`.
fn references(node: &Node) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    node.walk(&mut Vec::new(), &mut |_, node| match node.call() {
        Some(("Ref", name)) => names.extend(name.text()),
        Some(("Sub", argument)) => {
            let text = argument.text().or_else(|| argument.items().first()?.text()).unwrap_or("");
            names.extend(text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)));
        }
        _ => {}
    });
    names
}

/// A parameter that no resource reads any more fed only what was taken out.
fn hide_own(stack: &mut Stack, hidden: &mut Hidden) -> Result<(), Obstacle> {
    let (root, mut cuts) = (syntax::parse(&stack.body)?, Vec::new());
    let read: BTreeSet<_> =
        ["Resources", "Outputs"].iter().filter_map(|it| root.get(&[it])).flat_map(references).collect();
    // A value that a condition compares with is in the template anyway, and any other fails the test as well.
    let mut compared = BTreeSet::from([""]);
    if let Some(it) = root.get(&["Conditions"]) {
        it.walk(&mut Vec::new(), &mut |_, it| compared.extend(it.text()));
    }

    for Member { key, value: declaration, .. } in root.get(&["Parameters"]).map_or(&[][..], Node::members) {
        let id = (stack.id.clone(), key.clone());
        let is_no_echo = declaration.get(&["NoEcho"]).and_then(Node::text).is_some_and(|it| folded(it) == "true");
        let first_choice = declaration.get(&["AllowedValues"]).and_then(|choices| choices.items().first()?.text());
        let seems_secret = hidden.contains(&id) || !read.contains(key.as_str()) || sounds_secret(key);
        if !is_no_echo && (first_choice.is_some() || !seems_secret) {
            continue;
        }
        let stand_in = first_choice.unwrap_or(REDACTED);
        let default =
            declaration.member("Default").filter(|it| it.value.text().is_none_or(|it| !compared.contains(it)));
        cuts.extend(default.map(|default| cut(default, stand_in)));
        let Some(parameter) = stack.parameters.get_mut(key).filter(|it| !compared.contains(it.value.as_str())) else {
            continue;
        };
        // An SSM parameter's name is no secret, and its value may be.
        let values = parameter.resolved.iter_mut().chain(&mut parameter.resolves_now);
        if values.map(|value| REDACTED.clone_into(value)).count() == 0 {
            stand_in.clone_into(&mut parameter.value);
            hidden.insert(id);
        }
    }
    stack.body = replaced(&stack.body, cuts);
    Ok(())
}

/// What a parent passes to a nested stack is secret if it is on either side.
fn hide_passed(parent: &mut Stack, all: &[Stack], hidden: &mut Hidden) -> Result<(), Obstacle> {
    let (root, mut cuts) = (syntax::parse(&parent.body)?, Vec::new());
    for (logical_id, physical_id) in &parent.physical_ids {
        let Some(child) = all.iter().find(|stack| stack.id.as_str() == physical_id) else { continue };
        let passed = root.get(&["Resources", logical_id.as_str(), "Properties", "Parameters"]);
        for member in passed.map_or(&[][..], Node::members) {
            let id = (child.id.clone(), member.key.clone());
            let is_hidden = |name: &&str| hidden.contains(&(parent.id.clone(), (*name).to_owned()));
            if hidden.contains(&id) {
                cuts.extend(child.parameters.get(&member.key).map(|parameter| cut(member, &parameter.value)));
            } else if references(&member.value).iter().any(is_hidden) {
                hidden.insert(id);
            }
        }
    }
    parent.body = replaced(&parent.body, cuts);
    Ok(())
}
