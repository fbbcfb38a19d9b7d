//! Comparing two states of a stack, and of the stacks that are nested in it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};

use super::{
    Change, NESTED, Revision,
    template::{Evaluator, find_all, object_at, parse},
};
use crate::{
    base::{BUCKET, Json},
    model::World,
    scenario::{Fault, Stack},
};

const STACKS_MAX: usize = 200;

/// What a nested change set has in place of a parameter that comes from another stack's output.
const UNKNOWN: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

type Resources = BTreeMap<String, Value>;

impl Revision {
    /// To its change set, a list that is not known has one item.
    pub(crate) fn selects_from_the_unknown(&self) -> bool {
        let mut failed = self.listed.iter().flat_map(|change| find_all(&change.new, "Fn::Select"));
        failed.any(|arguments| arguments.list("/1").iter().any(|item| item == UNKNOWN))
    }
}

impl World {
    pub(crate) fn compare(&self, before: Stack, after: Stack) -> Result<Vec<Revision>, String> {
        let (mut revisions, mut pending) = (Vec::new(), VecDeque::from([(before, after.clone(), after)]));
        while revisions.len() < STACKS_MAX
            && let Some((before, after, guessed)) = pending.pop_front()
        {
            let resources = |stack| Evaluator::new(self, stack).map(|evaluator| evaluator.resources());
            let (mut old, new, shown) = (resources(&before)?, resources(&after)?, resources(&guessed)?);
            self.unresolve_changed_images(&mut old, &before, &after)?;
            for (name, holder) in new.iter().filter(|(_, it)| it["Type"] == NESTED) {
                if let Some(child) = before.resources.get(name).and_then(|id| self.region.stack(id)) {
                    let revised = self.pass_down(child, holder)?;
                    let guessed = without_outputs(&revised, shown.get(name).unwrap_or(holder));
                    pending.push_back((child.clone(), revised, guessed));
                }
            }
            let (changes, mut listed) = (changes(&before, &old, &new), changes(&before, &old, &shown));
            // Every nested stack is listed, since its template may have changed.
            for (name, holder) in old.iter().filter(|(_, it)| it["Type"] == NESTED) {
                let is_described = before.resources.get(name).is_some_and(|id| self.region.stack(id).is_some());
                if is_described && listed.iter().all(|change| change.logical_id != *name) {
                    let (stack, logical_id) = (before.id().to_owned(), name.clone());
                    listed.push(Change {
                        stack,
                        logical_id,
                        old: holder.clone(),
                        new: holder.clone(),
                        reads: Vec::new(),
                    });
                }
            }
            revisions.push(Revision { before, after, changes, listed });
        }
        Ok(revisions)
    }

    /// An image whose dynamic reference gives way to other text has changed, whatever the parameter holds today.
    fn unresolve_changed_images(&self, old: &mut Resources, before: &Stack, after: &Stack) -> Result<(), String> {
        const IMAGE: &str = "/Properties/LaunchTemplateData/ImageId";
        let as_written = |stack| Evaluator::new(self, stack).map(|it| it.without_resolving().resources());
        let written_after = as_written(after)?;
        for (name, resource) in as_written(before)? {
            if let Some(image) = resource.pointer(IMAGE)
                && written_after.get(&name).and_then(|it| it.pointer(IMAGE)) != Some(image)
                && let Some(resolved) = old.get_mut(&name).and_then(|it| it.pointer_mut(IMAGE))
            {
                resolved.clone_from(image);
            }
        }
        Ok(())
    }

    /// The nested stack with the parameters that its `holder` gives it, and the template that is at its URL now.
    fn pass_down(&self, child: &Stack, holder: &Value) -> Result<Stack, String> {
        let given = holder["Properties"]["Parameters"].as_object().into_iter().flatten();
        // What comes from another resource's attribute is what it was.
        let given: Vec<_> = given
            .map(|(key, value)| {
                json!({"ParameterKey": key, "ParameterValue": value, "UsePreviousValue": (!value.is_string()).to_string()})
            })
            .collect();
        let mut revised = Stack { template_body: self.published_template(child).to_owned(), ..child.clone() };
        let bound = self.bind(&parse(&revised.template_body)?, &given, child.get("Parameters").list(""))?;
        revised.rest.insert("Parameters".to_owned(), bound.into());
        Ok(revised)
    }

    fn published_template<'a>(&'a self, child: &'a Stack) -> &'a str {
        let overwritten = self.faults.iter().find_map(|fault| match fault {
            Fault::TemplateOverwritten { stack, body } if *stack == child.stack_name => Some(body),
            _ => None,
        });
        overwritten.unwrap_or(&child.template_body)
    }

    /// The template that some nested stack's URL names there.
    pub(crate) fn template_in_bucket(&self, bucket: &str, key: &str) -> Option<&str> {
        if bucket == BUCKET {
            return None;
        }
        self.region.stacks.iter().find_map(|parent| {
            let resources = Evaluator::new(self, parent).ok()?.resources();
            let (name, _) = resources
                .iter()
                .find(|(_, it)| object_at(it.text("/Properties/TemplateURL")) == Some((bucket, key)))?;
            Some(self.published_template(self.region.stack(parent.resources.get(name)?)?))
        })
    }
}

fn without_outputs(child: &Stack, holder: &Value) -> Stack {
    let mut guessed = child.clone();
    for parameter in guessed.rest.get_mut("Parameters").and_then(Value::as_array_mut).into_iter().flatten() {
        let given = holder["Properties"]["Parameters"][parameter.text("/ParameterKey")].to_string();
        if given.contains(".Outputs.") || given.contains(UNKNOWN) {
            *parameter = json!({"ParameterKey": parameter["ParameterKey"], "ParameterValue": UNKNOWN});
        }
    }
    guessed
}

fn changes(stack: &Stack, old: &Resources, new: &Resources) -> Vec<Change> {
    let is_changing = |name: &str| old.get(name) != new.get(name);
    let change = |name: &String| {
        let [old, new] = [old, new].map(|resources| resources.get(name).cloned().unwrap_or(Value::Null));
        let properties = new["Properties"].as_object().into_iter().flatten();
        let reads = properties.flat_map(|(key, value)| {
            find_all(value, "GetAtt").into_iter().map(move |it| (key.clone(), it.text("").to_owned()))
        });
        let reads: Vec<_> = reads.filter(|(_, read)| read.split('.').next().is_some_and(is_changing)).collect();
        let is_listed = old != new || !reads.is_empty();
        is_listed.then(|| Change { stack: stack.id().to_owned(), logical_id: name.clone(), old, new, reads })
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}
