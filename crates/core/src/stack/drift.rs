//! Holding a template against live state. A change set compares templates only, so it shows no drift.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Nest, Obstacle, edit::Place, evaluate::Template};
use crate::{
    custom::{TemplateVersion, fingerprint},
    names::LogicalId,
    text::listed,
};

/// What an update of a resource could overwrite.
#[derive(Clone, Copy, Debug)]
pub enum Live<'a> {
    ClusterSubnets(&'a [String]),
    /// The launch template version that a group uses.
    GroupTemplate(&'a TemplateVersion),
    /// The same, held against the launch template's own resource.
    TemplateData(&'a TemplateVersion),
}

impl Nest {
    /// Fails if updating `resource` would put an old value back. Returns what could not be compared.
    pub fn check_drift(&self, resource: &LogicalId, live: Live<'_>) -> Result<Option<String>, Obstacle> {
        let template = Template::of(&self.stack)?;
        let at = |path| template.at(&Place::new(resource, path));
        let drift = match live {
            Live::ClusterSubnets(live) => {
                let written = at(&["ResourcesVpcConfig", "SubnetIds"]);
                let ids =
                    written.as_array().and_then(|ids| ids.iter().map(Value::as_str).collect::<Option<BTreeSet<_>>>());
                let Some(ids) = ids else { return Ok((!written.is_null()).then(|| "its subnets".to_owned())) };
                (ids != live.iter().map(String::as_str).collect())
                    .then(|| format!("the cluster has the subnets {} and the template {}", listed(live), listed(ids)))
            }
            Live::GroupTemplate(live) => {
                let written = match at(&["LaunchTemplate", "Version"]) {
                    Value::Null if !live.is_default => Some("the default one".to_owned()),
                    Value::String(number) if number != live.number.to_string() && !number.starts_with('$') => {
                        Some(number)
                    }
                    _ => None,
                };
                written
                    .map(|it| format!("the group uses launch template version {} and the template {it}", live.number))
            }
            Live::TemplateData(live) => {
                let (user_data, instance_type) =
                    (at(&["LaunchTemplateData", "UserData"]), at(&["LaunchTemplateData", "InstanceType"]));
                if user_data.is_object() {
                    return Ok(Some("its launch template's user data".to_owned()));
                }
                // Text that came back with question marks in it is not the stack's own.
                let differs = user_data.as_str().map(fingerprint) != live.user_data && !self.may_be_mangled()
                    || !instance_type.is_object() && instance_type.as_str() != live.instance_type.as_deref();
                differs.then(|| {
                    format!("launch template version {} has other user data or another instance type", live.number)
                })
            }
        };
        drift.map_or(Ok(None), |drift| Err(Obstacle::Drifted(drift)))
    }

    /// GetTemplate can return `?` for every character outside ASCII, and nothing tells those from real ones.
    pub(crate) fn may_be_mangled(&self) -> bool {
        self.stack.body.is_ascii() && self.stack.body.contains('?')
    }

    /// The size that an update might reset an autoscaled group to.
    pub fn desired_size(&self, group: &LogicalId) -> Result<Option<usize>, Obstacle> {
        let size = Template::of(&self.stack)?.at(&Place::new(group, &["ScalingConfig", "DesiredSize"]));
        Ok(size.as_str().and_then(|size| size.parse().ok()))
    }
}
