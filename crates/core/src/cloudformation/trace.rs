//! Where a template's values come from, and where they go.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    edit::Place,
    evaluate::{CONDITION_DEPTH_MAX, Template},
    syntax::Node,
};
use crate::base::LogicalId;

pub(super) enum Origin<'a> {
    Unset,
    Literal(&'a Node),
    Parameter(&'a str),
    Computed(String),
}

impl Template<'_> {
    pub(super) fn origin(&self, place: &Place) -> Origin<'_> {
        let Some(mut node) = self.node(place) else { return Origin::Unset };
        for _ in 0..CONDITION_DEPTH_MAX {
            let Some((function, argument)) = node.call() else {
                let is_dynamic = node.text().is_none_or(|text| text.contains("{{resolve:"));
                return if is_dynamic { Origin::Computed("a dynamic reference".into()) } else { Origin::Literal(node) };
            };
            let name = match function {
                "Ref" => argument.text(),
                "Sub" => argument.text().and_then(|text| text.strip_prefix("${")?.strip_suffix('}')),
                _ => None,
            };
            match (name, self.chosen(function, argument)) {
                (Some("AWS::NoValue"), _) => return Origin::Unset,
                (Some(name), _) if self.stack.parameters.contains_key(name) => return Origin::Parameter(name),
                // An optional value is given by giving its parameter.
                (_, Some(chosen)) if function == "If" && self.value(chosen).is_null() => {
                    let other = argument.items().iter().skip(1).find(|branch| !self.value(branch).is_null());
                    node =
                        other.filter(|it| it.call().is_some_and(|(function, _)| function == "Ref")).unwrap_or(chosen);
                }
                (_, Some(chosen)) => node = chosen,
                _ => return Origin::Computed(self.value(node).to_string()),
            }
        }
        Origin::Computed("mappings that lead nowhere".into())
    }

    /// How an owner finds the literal `node` that gives `place` its value.
    pub(super) fn key_of(&self, node: &Node, place: &Place) -> String {
        let mut key = place.to_string();
        if let Some(mappings) = self.root.get(&["Mappings"]) {
            mappings.walk(&mut vec!["Mappings"], &mut |path, it| {
                if std::ptr::eq(it, node) {
                    key = path.join(".");
                }
            });
        }
        key
    }

    /// Visits what `section` holds, apart from entries that do not exist and branches that are not taken.
    pub(super) fn walk_live<'n>(&'n self, section: &'n str, visit: &mut impl FnMut(&[&'n str], &'n Node)) {
        for entry in self.existing(section) {
            self.descend(&entry.value, &mut vec![section, &entry.key], visit);
        }
    }

    fn descend<'n>(&'n self, node: &'n Node, path: &mut Vec<&'n str>, visit: &mut impl FnMut(&[&'n str], &'n Node)) {
        let node = self.taken(node);
        visit(path, node);
        let inner = if let Some(("If", branches)) = node.call() { branches } else { node };
        for item in inner.items() {
            self.descend(item, path, visit);
        }
        for member in inner.members() {
            path.push(&member.key);
            self.descend(&member.value, path, visit);
            path.pop();
        }
    }

    /// The keys that lead to each resource's use of a parameter, or of an attribute such as `Name.Arn`.
    pub(super) fn uses(&self, name: &str) -> Vec<Vec<&str>> {
        let mut uses = Vec::new();
        self.walk_live("Resources", &mut |path, node| {
            if node.references().iter().any(|it| it == name) {
                uses.push(path.to_vec());
            }
        });
        uses
    }

    /// Each resource's property, or other attribute, that comes to something else in `other`.
    pub(super) fn differences(&self, other: &Self) -> BTreeSet<(LogicalId, String)> {
        let flatten = |template: &Self| {
            let mut values = BTreeMap::new();
            for resource in template.existing("Resources") {
                let id = LogicalId::from(&resource.key);
                let properties = resource.value.get(&["Properties"]).map_or(&[][..], |it| template.taken(it).members());
                for member in resource.value.members().iter().filter(|it| it.key != "Properties").chain(properties) {
                    values.insert((id.clone(), member.key.clone()), template.value(&member.value));
                }
            }
            values.retain(|_, value| !value.is_null());
            values
        };
        let (ours, theirs) = (flatten(self), flatten(other));
        ours.keys().chain(theirs.keys()).filter(|key| ours.get(*key) != theirs.get(*key)).cloned().collect()
    }
}
