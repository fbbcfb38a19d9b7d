//! Kubernetes' role-based access control.

use std::sync::LazyLock;

use serde_json::Value;

use super::Grants;
use crate::{
    base::{Json, Role},
    model::stacks::template::parse,
};

/// What a request asks to do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attributes<'a> {
    pub(crate) verb: &'a str,
    pub(crate) group: &'a str,
    /// With its subresource.
    pub(crate) resource: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

/// Those of the first release, with which clusters have been enrolled.
pub(crate) fn released() -> Result<Vec<Value>, String> {
    include_str!("rbac-0.1.yaml").split("\n---\n").map(parse).collect()
}

pub(crate) fn shipped() -> Result<Vec<Value>, String> {
    static OBJECTS: LazyLock<Result<Vec<Value>, String>> =
        LazyLock::new(|| include_str!("../../../../../infra/rbac.yaml").split("\n---\n").map(parse).collect());
    OBJECTS.clone()
}

impl Grants {
    pub(crate) fn admits(&self, role: Role, request: Attributes<'_>) -> bool {
        let groups = self.entries.get(&role).map_or(&[][..], Vec::as_slice);
        let is_ours = |subject: &Value| subject["kind"] == "Group" && groups.iter().any(|it| subject["name"] == *it);
        let bindings = self.rbac.iter().filter(|object| object.list("/subjects").iter().any(is_ours));
        let bindings = bindings
            .filter(|it| it["kind"] == "ClusterRoleBinding" || it["metadata"]["namespace"] == request.namespace);
        let mut rules = bindings.filter_map(|binding| self.role_of(binding)).flat_map(|role| role.list("/rules"));
        let is_admitted = rules.any(|rule| covers(rule, request));
        if is_admitted {
            self.used.borrow_mut().insert(permission(request.verb, request.resource));
        }
        is_admitted
    }

    fn role_of(&self, binding: &Value) -> Option<&Value> {
        let (reference, namespace) = (&binding["roleRef"], &binding["metadata"]["namespace"]);
        self.rbac.iter().find(|it| {
            (&it["kind"], &it["metadata"]["name"]) == (&reference["kind"], &reference["name"])
                && (it["kind"] == "ClusterRole" || it["metadata"]["namespace"] == *namespace)
        })
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = String> {
        self.rbac.iter().flat_map(|object| object.list("/rules")).flat_map(|rule| {
            let verbs = rule.list("/verbs").iter();
            verbs.flat_map(|verb| rule.list("/resources").iter().map(|it| permission(verb.text(""), it.text(""))))
        })
    }
}

fn permission(verb: &str, resource: &str) -> String {
    format!("kubernetes:{verb} {resource}")
}

fn covers(rule: &Value, Attributes { verb, group, resource, name, .. }: Attributes<'_>) -> bool {
    let has = |list, word: &str| rule.list(list).iter().any(|it| it == word || it == "*");
    let names = rule.list("/resourceNames");
    has("/verbs", verb)
        && has("/apiGroups", group)
        && has("/resources", resource)
        && (names.is_empty() || names.iter().any(|it| it == name))
}
