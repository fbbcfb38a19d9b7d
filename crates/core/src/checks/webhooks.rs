//! Admission webhooks that refuse everything, because they fail closed and nothing answers them.

use super::Facts;
use crate::{
    base::{Code, Finding, Severity, text::listed},
    cluster::{ApiResource, Backend, Webhook},
    state::Ahead,
};

pub(super) fn check(Facts { inspection, .. }: Facts<'_>, _: Ahead<'_>) -> Vec<Finding> {
    let finding = |Webhook { configuration, name, resources, service, .. }: &Webhook| {
        let message = format!(
            "The webhook {name} fails closed and its Service {service} has no ready endpoint, so it refuses changes to {}.",
            listed(resources)
        );
        Code::WebhookDown.finding(
            Severity::blocker_if(resources.iter().any(ApiResource::is_needed)),
            format!("webhook/{configuration}"),
            message,
            "Bring its pods back, or delete the configuration if it is left over.",
        )
    };
    inspection.webhooks.iter().filter(|webhook| webhook.backend == Backend::NoneReady).map(finding).collect()
}
