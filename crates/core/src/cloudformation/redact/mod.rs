//! Stacks without what may be secret in them, and with everything that decides how they are upgraded.

mod parameters;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;

use self::{
    parameters::redact_parameters,
    text::{Cut, cut, replaced},
};
use super::{
    Obstacle, Stack, syntax,
    syntax::{Kind, Member, Node},
};

const REDACTED: &str = "redacted";

/// Keys whose value is a program or its settings.
const PAYLOADS: &str = "userdata environment environmentvariables runtimeenvironmentvariables configurationvalues \
    zipfile inlinecode functioncode manifest applypatchjson restorepatchjson awscloudformationinit";

const SECRET_ENDINGS: &str =
    "password passwd secret secretstring secretkey token credentials privatekey apikey accesskey";

fn folded(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

fn sounds_secret(key: &str) -> bool {
    SECRET_ENDINGS.split_whitespace().any(|ending| folded(key).ends_with(ending))
}

/// Redacts `stacks` together, since a nested stack's secrets are also in its parent.
///
/// `user_data` gives what stands in for that of the resource with this physical id.
pub fn redact(stacks: &mut [Stack], user_data: impl Fn(&str) -> String) -> Result<(), Obstacle> {
    for stack in stacks.iter_mut() {
        stack.body = without_payloads(stack, &user_data)?;
    }
    // Each round carries what it has found one level up and one down.
    let mut hidden = BTreeSet::new();
    while redact_parameters(stacks, &mut hidden)? {}
    Ok(())
}

fn without_payloads(stack: &Stack, user_data: impl Fn(&str) -> String) -> Result<String, Obstacle> {
    let (root, mut cuts) = (syntax::parse(&stack.body)?, Vec::new());
    for section in root.members().iter().filter(|section| section.key != "Parameters") {
        for entry in section.value.members() {
            match section.key.as_str() {
                "Mappings" => find_secret_leaves(entry, false, &mut cuts),
                "Outputs" if sounds_secret(&entry.key) => {
                    cuts.extend(entry.value.member("Value").map(|it| cut(it, REDACTED)))
                }
                _ => {
                    let physical_id = stack.physical_ids.get(&entry.key.as_str().into()).map_or("", String::as_str);
                    find_secrets(&entry.value, &user_data(physical_id), &mut cuts);
                }
            }
        }
    }
    Ok(replaced(&stack.body, cuts))
}

/// A mapping keeps its shape, since a version may be looked up in it.
fn find_secret_leaves(member: &Member, is_under_secret: bool, cuts: &mut Vec<Cut>) {
    let is_secret = is_under_secret || sounds_secret(&member.key) || folded(&member.key) == "userdata";
    match member.value.members() {
        [] if is_secret => cuts.push(cut(member, REDACTED)),
        members => {
            for member in members.iter() {
                find_secret_leaves(member, is_secret, cuts);
            }
        }
    }
}

fn find_secrets(node: &Node, user_data: &str, cuts: &mut Vec<Cut>) {
    for item in node.items().iter() {
        find_secrets(item, user_data, cuts);
    }
    for member @ Member { key, value, .. } in node.members() {
        let is_reference = value.call().is_some_and(|(function, _)| function == "Ref" || function == "GetAtt");
        let is_payload = match key.as_str() {
            // As a word it is a tag.
            "Environment" => has_settings(value),
            // A Helm chart's. A filter's are a list.
            "Values" => node.member("Chart").is_some() || node.member("ChartAssetURL").is_some(),
            _ => PAYLOADS.split_whitespace().any(|it| it == folded(key)),
        };
        if key == "UserData" {
            cuts.push(cut(member, user_data));
        } else if !is_reference && (is_payload || sounds_secret(key)) {
            cuts.push(cut(member, REDACTED));
        } else {
            find_secrets(value, user_data, cuts);
        }
    }
}

/// Whether it holds a map that is more than a call of a function.
fn has_settings(node: &Node) -> bool {
    let mut found = false;
    node.walk(&mut Vec::new(), &mut |_, it| found |= matches!(it.kind, Kind::Map(..)) && it.call().is_none());
    found
}
