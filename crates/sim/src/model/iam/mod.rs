//! The roles, policies and RBAC rules that exist, and what they allow.

pub(crate) mod policy;
pub(crate) mod rbac;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::Value;

use self::policy::{Decision, Need, Statement};
use crate::base::{Refusal, Role, refuse};

#[derive(Debug, Default)]
pub(crate) struct Grants {
    /// What the template gives every function.
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) outputs: Value,
    /// The cluster's RBAC objects, as far as they are the product's.
    pub(crate) rbac: Vec<Value>,
    /// Each role's Kubernetes groups, if it has an access entry.
    pub(crate) entries: BTreeMap<Role, Vec<String>>,
    /// The roles whose entry is bound to an earlier role of the same name.
    pub(crate) orphaned: BTreeSet<Role>,
    /// Each function that a rule invokes when an execution ends, with the `detail` of the rule's pattern.
    pub(crate) watchers: Vec<(String, Value)>,
    pub(crate) principals: BTreeMap<Who, Principal>,
    /// The bucket's policy, and each cluster role's trust.
    pub(crate) resource_policies: Vec<Statement>,
    used: RefCell<BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Who {
    Function(String),
    Machine(String),
    Role(Role),
}

#[derive(Debug)]

pub(crate) struct Principal {
    pub(crate) arn: String,
    pub(crate) statements: Vec<Statement>,
}

impl Grants {
    pub(crate) fn knows(&self, who: &Who) -> bool {
        self.principals.contains_key(who)
    }

    /// Whether the cluster takes the role's tokens.
    pub(crate) fn is_mapped(&self, role: Role) -> bool {
        self.entries.contains_key(&role) && !self.orphaned.contains(&role)
    }

    pub(crate) fn condition_keys(&self, who: &Who) -> BTreeSet<&str> {
        self.principals.get(who).into_iter().flat_map(|it| &it.statements).flat_map(Statement::condition_keys).collect()
    }

    pub(crate) fn authorize(&self, who: &Who, need: &Need) -> Result<(), Refusal> {
        if self.allows(who, need) {
            self.used.borrow_mut().insert(need.action.clone());
            return Ok(());
        }
        let arn = self.principals.get(who).map_or("an unknown role", |it| &it.arn);
        refuse(
            "AccessDenied",
            format!("User: {arn} is not authorized to perform: {} on resource: {}", need.action, need.resource),
        )
    }

    /// Across accounts, and for a role's trust, the resource must agree too.
    pub(crate) fn allows(&self, who: &Who, need: &Need) -> bool {
        let Some(Principal { arn, statements }) = self.principals.get(who) else { return false };
        let (own, theirs) = (policy::decide(statements, arn, need), policy::decide(&self.resource_policies, arn, need));
        let is_foreign = need.owner.as_ref().is_some_and(|owner| policy::account_of(arn) != owner);
        let needs_both = is_foreign || need.action == "sts:AssumeRole";
        own == Decision::Allowed && if needs_both { theirs == Decision::Allowed } else { theirs != Decision::Denied }
    }

    pub(crate) fn usage(&self) -> BTreeMap<String, bool> {
        let actions = self.principals.values().flat_map(|it| &it.statements).flat_map(Statement::actions);
        let used = self.used.borrow();
        actions.chain(self.rules()).map(|granted| (granted.clone(), used.contains(&granted))).collect()
    }
}
