//! Admission webhooks that fail closed: those that nothing answers, and those that a drain would leave so for good.

use std::collections::BTreeSet;

use super::{Facts, PodSummary, pod_summary::WebhookCoverage};
use crate::{
    base::{
        Code, Finding, Severity,
        text::{counted, listed},
    },
    cluster::{ApiResource, Backend, Webhook},
    state::Ahead,
};

pub(super) fn check(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let summary = &inspection.summary;
    let finding = |webhook: &Webhook| match webhook.backend {
        Backend::NoneReady => Some(down(webhook, summary)),
        Backend::Ready => guards_itself(summary.coverage_of(webhook)?, ahead),
        Backend::External => None,
    };
    inspection.webhooks.iter().filter_map(finding).collect()
}

fn down(webhook: &Webhook, summary: &PodSummary) -> Finding {
    let Webhook { configuration, name, resources, service, object_selector, .. } = webhook;
    let covers_a_pod = summary.coverage_of(webhook).is_none_or(|coverage| coverage.covers_a_pod);
    // Other objects are not read, and those that an upgrade writes have opted in to nothing.
    let covers_others = object_selector.iter().all(|term| !term.must_have);
    let known = summary.namespaces.as_ref();
    let covers_a_namespace = known.is_none_or(|all| all.keys().any(|it| webhook.applies_in(it, known)));
    let is_in_the_way = |it: &ApiResource| {
        (it.is_needed_for_pods() && covers_a_pod)
            || (it.is_needed_in_namespaces() && covers_others && covers_a_namespace)
            || (it.is_needed_cluster_wide() && covers_others)
    };
    let would_break = resources.iter().any(is_in_the_way);
    let sequel = if would_break { "" } else { " By its rules and selectors, the upgrade makes none of those." };
    let message = format!(
        "The webhook {name} fails closed and its Service {service} has no ready endpoint, so it refuses changes to {}.{sequel}",
        listed(resources)
    );
    let remedy = "Bring its pods back, or delete the configuration if it is left over.";
    Code::WebhookDown.finding(Severity::blocker_if(would_break), format!("webhook/{configuration}"), message, remedy)
}

/// Once its last pod has been evicted, it refuses that pod's successor.
fn guards_itself(WebhookCoverage { webhook, own_pods, .. }: &WebhookCoverage, ahead: Ahead<'_>) -> Option<Finding> {
    let is_at_risk = own_pods
        .iter()
        .all(|pod| pod.is_guarded && pod.drained_with.as_ref().is_some_and(|it| ahead.drain_of(it).is_some()));
    let has_budget = own_pods.iter().all(|pod| pod.has_budget);
    let is_kept_up = has_budget && own_pods.len() > 1;
    if own_pods.is_empty() || !is_at_risk || is_kept_up || !webhook.resources.iter().any(ApiResource::is_pod_creation) {
        return None;
    }
    let nodes: BTreeSet<_> = own_pods.iter().map(|pod| &pod.node).collect();
    let message = format!(
        "The webhook {} fails closed on the pods of its own Service {}, which has {} on {}. If a drain takes {}, no \
         pod that it guards can be created, not even its own.",
        webhook.name,
        webhook.service,
        counted(own_pods.len(), "ready pod"),
        counted(nodes.len(), "node"),
        if own_pods.len() == 1 { "that" } else { "them all" },
    );
    let remedy =
        "Exempt its own namespace with a `namespaceSelector`, or give it two replicas and a disruption budget.";
    let severity = Severity::blocker_if(nodes.len() == 1 && !webhook.has_conditions);
    Some(Code::WebhookGuardsItself.finding(severity, format!("webhook/{}", webhook.configuration), message, remedy))
}
