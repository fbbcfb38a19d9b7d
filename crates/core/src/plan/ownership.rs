//! What a CloudFormation stack owns changes through that stack, or not at all unless the user says so.

use super::Plan;
use crate::{
    change::{Change, Resource},
    finding::Code,
    live::{Author, Owner},
    request::{Request, StackPolicy},
};

impl Plan {
    /// Takes into account that a stack owns `resource`, which this plan changes.
    pub fn respect(&mut self, resource: &Resource, Owner { stack, author }: &Owner, request: &Request) {
        // eksctl itself moves control planes by API, and CDK would overwrite an edited template.
        let goes_by_api = request.stacks == StackPolicy::Bypass
            || *author == Author::Cdk
            || (*author == Author::Eksctl && *resource == Resource::ControlPlane);
        let Some(last) = self.changes().rfind(|change| change.resource() == *resource) else { return };
        let danger = match last {
            Change::ControlPlane { .. } => " For seven days, applying the old version can start a rollback.",
            _ => "",
        };
        self.findings.push(if goes_by_api {
            let message = format!("{resource} changes by API, so its stack {stack} keeps the old version.{danger}");
            Code::StackDrift.warning(resource, message, format!("Set it to {} in that stack's source.", last.after()))
        } else {
            let message = format!("{resource} belongs to the stack {stack}, and this release does not update stacks.");
            Code::StackOwned.blocker(resource, message, "Update it through its stack, or set \"stacks\": \"bypass\".")
        });
    }
}
