//! What passes between nested stacks, which their change sets cannot see.

use std::collections::{BTreeMap, BTreeSet};

use super::{Obstacle, Stack, StackChain, edit::Place, evaluate::Template, syntax::Node};
use crate::base::{LogicalId, StackId, text::listed};

/// Where a nested stack's template is fetched from, at every update of its root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateObject {
    pub bucket: String,
    pub key: String,
    /// If the URL names one.
    pub region: Option<String>,
}

impl TemplateObject {
    /// Reads either form of an S3 URL: with the bucket in the host, or first in the path.
    pub(super) fn at(url: &str) -> Option<Self> {
        let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
        let (host, _) = host.split_once(".amazonaws.com")?;
        let (bucket, endpoint, key) = match host.rsplit_once(".s3") {
            Some((bucket, endpoint)) => (bucket, endpoint, path),
            None => {
                let (bucket, key) = path.split_once('/')?;
                (bucket, host.strip_prefix("s3")?, key)
            }
        };
        let region = endpoint.trim_start_matches(".dualstack").get(1..).map(str::to_owned);
        Some(Self { bucket: bucket.to_owned(), key: key.to_owned(), region })
    }
}

impl StackChain {
    /// The stack `id` among a root and all that is nested in it.
    pub fn within(family: &[Stack], id: &StackId) -> Option<Self> {
        let mut others = family.to_vec();
        let stack = others.remove(others.iter().position(|it| it.id == *id)?);
        let mut ancestors: Vec<Stack> = Vec::new();
        while let Some(parent) = others.iter().position(|it| it.holder_of(ancestors.last().unwrap_or(&stack)).is_some())
        {
            ancestors.push(others.remove(parent));
        }
        Some(Self { stack, ancestors, others })
    }

    /// Each nested stack with its parent and the resource that stands for it there, parents first.
    fn links(&self) -> Vec<(&Stack, &LogicalId, &Stack)> {
        let (mut links, mut parents) = (Vec::new(), vec![self.root()]);
        let mut unplaced: Vec<_> = self.family().filter(|it| it.id != self.root().id).collect();
        while let Some(parent) = parents.pop() {
            unplaced.retain(|&child| {
                let Some(holder) = parent.holder_of(child) else { return true };
                links.push((parent, holder, child));
                parents.push(child);
                false
            });
        }
        links
    }

    /// What must be as it was for an update to be safe although its change set shows the root alone:
    /// each nested stack's template, which is returned with its place in S3, and its SSM parameters.
    pub fn unreviewed_templates(&self) -> Result<Vec<(TemplateObject, &Stack)>, Obstacle> {
        let mut all = Vec::new();
        for (parent, holder, child) in self.links() {
            if let Some((name, _)) = child.moved_parameters().next() {
                return Err(Obstacle::Entangled(format!("the SSM parameter {name} of {} has a new value", child.name)));
            }
            let url = Template::of(parent)?.at(&Place::new(holder, &["TemplateURL"]));
            let unknown =
                || Obstacle::Computed(format!("the TemplateURL of {} is not one that can be read", child.name));
            all.push((url.as_str().and_then(TemplateObject::at).ok_or_else(unknown)?, child));
        }
        Ok(all)
    }
}

impl Stack {
    pub(super) fn holder_of(&self, child: &Self) -> Option<&LogicalId> {
        self.physical_ids.iter().find(|(_, id)| *id == child.id.as_str()).map(|(holder, _)| holder)
    }

    /// Whether `text` is its template, of which GetTemplate may have returned only the ASCII.
    pub fn has_template(&self, text: &str) -> bool {
        let plain = |text: &str| text.chars().filter(|c| c.is_ascii_graphic() && *c != '?').collect::<String>();
        text == self.body || (!text.is_ascii() && plain(text) == plain(&self.body))
    }
}

/// Fails if the revision of a nested stack changes an output that a resource of its parent uses.
pub(super) fn check_outputs(
    before: &Stack,
    after: &Stack,
    places: &BTreeSet<Place>,
    (parent, holder): (&Stack, &LogicalId),
) -> Result<(), Obstacle> {
    let (old, new, parent) = (Template::of(before)?, Template::of(after)?, Template::of(parent)?);
    for output in new.existing("Outputs") {
        let value = |template: &Template<'_>| {
            template.root.get(&["Outputs", &output.key, "Value"]).map(|it| template.value(it))
        };
        let is_new_version =
            |name: &str| places.iter().any(|it| name == format!("{}.LatestVersionNumber", it.resource));
        let changes = value(&old) != value(&new) || mentions(&output.value, &is_new_version);
        let users = parent.uses(&format!("{holder}.Outputs.{}", output.key));
        if changes && !users.is_empty() {
            let users = listed(users.iter().filter_map(|keys| keys.get(1)));
            return Err(Obstacle::Entangled(format!("its output {} would change, and with it {users}", output.key)));
        }
    }
    Ok(())
}

/// For each nested stack, the resources and the `Resource.Property` that its change set may list for no reason.
///
/// A change set does not know another stack's outputs, and takes whatever depends on one to change.
pub(super) fn unknowable(chain: &StackChain) -> Result<BTreeMap<StackId, BTreeSet<String>>, Obstacle> {
    let mut unknown_parameters: BTreeMap<&StackId, BTreeSet<String>> = BTreeMap::new();
    let mut all = BTreeMap::new();
    for (parent, holder, child) in chain.links() {
        let template = Template::of(parent)?;
        let inherited = unknown_parameters.get(&parent.id).cloned().unwrap_or_default();
        let is_unknown = |name: &str| name.contains(".Outputs.") || inherited.contains(name);
        let given =
            template.node(&Place::new(holder, &["Parameters"])).map_or(&[][..], |it| template.taken(it).members());
        let mut unknown: BTreeSet<_> =
            given.iter().filter(|it| mentions(&it.value, &is_unknown)).map(|it| it.key.clone()).collect();
        if !unknown.is_empty() {
            all.insert(child.id.clone(), dependants(&Template::of(child)?, &mut unknown));
            unknown_parameters.insert(&child.id, unknown);
        }
    }
    Ok(all)
}

/// What depends on the `unknown` parameters, to which it adds the conditions that do.
fn dependants(template: &Template<'_>, unknown: &mut BTreeSet<String>) -> BTreeSet<String> {
    let section = |name| template.root.get(&[name]).map_or(&[][..], Node::members);
    while let Some(condition) = section("Conditions")
        .iter()
        .find(|it| !unknown.contains(&it.key) && mentions(&it.value, &|name| unknown.contains(name)))
    {
        unknown.insert(condition.key.clone());
    }
    let mut found = BTreeSet::new();
    for resource in section("Resources") {
        if resource.value.get(&["Condition"]).and_then(Node::text).is_some_and(|it| unknown.contains(it)) {
            found.insert(resource.key.clone());
        }
        let properties = resource.value.get(&["Properties"]).map_or(&[][..], Node::members);
        let members = resource.value.members().iter().filter(|it| it.key != "Properties").chain(properties);
        let members = members.filter(|it| mentions(&it.value, &|name| unknown.contains(name)));
        found.extend(members.map(|it| format!("{}.{}", resource.key, it.key)));
    }
    found
}

/// Whether any branch of `node` names a parameter, an attribute or a condition that is sought.
fn mentions(node: &Node, is_sought: &dyn Fn(&str) -> bool) -> bool {
    let mut found = false;
    node.walk(&mut Vec::new(), &mut |_, it| {
        found |= match it.call() {
            Some(("If" | "Condition", argument)) => {
                argument.items().first().unwrap_or(argument).text().is_some_and(is_sought)
            }
            _ => it.references().iter().any(|name| is_sought(name)),
        };
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_an_s3_url_is_read() {
        for (url, region) in [
            ("https://my.s3.bucket.s3.amazonaws.com/a/b.yaml", None),
            ("https://my.s3.bucket.s3.eu-west-1.amazonaws.com/a/b.yaml", Some("eu-west-1")),
            ("https://my.s3.bucket.s3.dualstack.cn-north-1.amazonaws.com.cn/a/b.yaml", Some("cn-north-1")),
            ("https://s3-eu-west-1.amazonaws.com/my.s3.bucket/a/b.yaml", Some("eu-west-1")),
            ("https://s3.amazonaws.com/my.s3.bucket/a/b.yaml", None),
        ] {
            let expected = TemplateObject {
                bucket: "my.s3.bucket".into(),
                key: "a/b.yaml".into(),
                region: region.map(Into::into),
            };
            assert_eq!(TemplateObject::at(url), Some(expected), "{url}");
        }
        assert_eq!(TemplateObject::at("https://example.com/a.yaml"), None);
    }
}
