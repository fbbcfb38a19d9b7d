//! Holding a template against live state. A change set compares templates only, so it shows no drift.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    Obstacle, StackChain,
    edit::Place,
    evaluate::Template,
    tasks::{followers, template_version},
};
use crate::{
    base::{
        LogicalId, SubnetId,
        text::{fingerprint, listed},
    },
    cluster::{Addon, Configuration},
    images::TemplateVersion,
};

/// What an update of a resource could overwrite.
#[derive(Clone, Copy, Debug)]
pub enum Live<'a> {
    ClusterSubnets(&'a [SubnetId]),
    Addon(&'a Addon),
    /// The launch template version that a group uses.
    GroupTemplate(&'a TemplateVersion),
    /// The same, held against the launch template's own resource.
    TemplateData(&'a TemplateVersion),
}

impl StackChain {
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
                (ids != live.iter().map(SubnetId::as_str).collect())
                    .then(|| format!("the cluster has the subnets {} and the template {}", listed(live), listed(ids)))
            }
            Live::Addon(live) => return self.check_addon(&template, resource, live),
            Live::GroupTemplate(live) => {
                // CloudFormation does not say which number such a version stands for, so its settings are compared.
                if let Some(followed) = self.followed_by(&template, resource) {
                    return self.check_drift(followed, Live::TemplateData(live));
                }
                let written = match template.at(&template_version(&template, resource)) {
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
                let (differing, unread) = compare_data(&at(&["LaunchTemplateData"]), live);
                if differing.is_empty() {
                    return Ok((!unread.is_empty()).then(|| format!("its launch template's {}", listed(unread))));
                }
                Some(format!(
                    "launch template version {} differs from the template in {}",
                    live.number,
                    listed(differing)
                ))
            }
        };
        drift.map_or(Ok(None), |drift| Err(Obstacle::Drifted(drift)))
    }

    /// The messages give no values, since a configuration can hold secrets.
    fn check_addon(
        &self,
        template: &Template<'_>,
        addon: &LogicalId,
        live: &Addon,
    ) -> Result<Option<String>, Obstacle> {
        let at = |property| template.at(&Place::new(addon, &[property]));
        let is_role = |written: &Value| match (written, live.service_account_role_arn.as_deref()) {
            (Value::Null, arn) => Some(arn.is_none()),
            (Value::String(written), arn) => Some(arn.unwrap_or("") == written),
            (call, arn) => {
                let role = self.stack.physical_ids.get(&attribute_owner(call)?.into())?;
                Some(arn.and_then(|arn| arn.rsplit('/').next()) == Some(role)).filter(|same| *same || arn.is_none())
            }
        };
        let meaning = |it: &Configuration| match it.values() {
            Some(values) if values == json!({}) => Value::Null,
            values => values.unwrap_or_else(|| it.0.as_str().into()),
        };
        let live_values = live.configuration.as_ref().map_or(Value::Null, meaning);
        let is_configuration = match at("ConfigurationValues") {
            Value::Null => Some(live_values.is_null()),
            Value::String(text) if !text.contains("{{resolve:") => Some(meaning(&Configuration(text)) == live_values),
            _ => None,
        };
        let has_own_identities = live.has_pod_identities && at("PodIdentityAssociations").is_null();
        let compared = [
            ("configuration", is_configuration),
            ("IAM role", is_role(&at("ServiceAccountRoleArn"))),
            ("pod identities", if has_own_identities { None } else { Some(true) }),
        ];
        let those = |verdict| {
            compared.iter().filter(|(_, it)| *it == verdict).map(|(name, _)| *name).collect::<Vec<_>>().join(" and ")
        };
        match (those(Some(false)), those(None)) {
            (differing, _) if !differing.is_empty() => {
                Err(Obstacle::Drifted(format!("the add-on differs from the template in its {differing}")))
            }
            (_, unread) => Ok((!unread.is_empty()).then(|| format!("the add-on's {unread}"))),
        }
    }

    /// Fails if an update of the Auto Scaling group `resource`, which has `size` nodes, would terminate some, or add some for good.
    pub fn check_scaling_group(&self, resource: &LogicalId, size: usize) -> Result<(), Obstacle> {
        let template = Template::of(&self.stack)?;

        let written = |key| Some((key, template.at(&Place::new(resource, &[key])).as_str()?.parse::<usize>().ok()?));
        let too_small =
            ["DesiredCapacity", "MaxSize"].into_iter().filter_map(written).find(|(_, written)| *written < size);
        match too_small.or(written("MinSize").filter(|(_, written)| *written > size)) {
            Some((key, written)) => {
                Err(Obstacle::Drifted(format!("the group has {size} nodes and the template a {key} of {written}")))
            }
            None => Ok(()),
        }
    }

    fn followed_by(&self, template: &Template<'_>, group: &LogicalId) -> Option<&LogicalId> {
        let mut launch_templates =
            self.stack.physical_ids.iter().filter(|(_, id)| id.starts_with("lt-")).map(|(it, _)| it);
        launch_templates.find(|it| followers(template, it).contains(group))
    }

    /// GetTemplate can return `?` for every character outside ASCII, and nothing tells those from real ones.
    pub(crate) fn may_be_mangled(&self) -> bool {
        // A shell's `$?` and JMESPath's `[?` are what they seem.
        let body = &self.root().body;
        body.is_ascii() && body.replace("$?", "").replace("[?", "").contains('?')
    }

    /// The size that an update might reset an autoscaled group to.
    pub fn desired_size(&self, group: &LogicalId) -> Result<Option<usize>, Obstacle> {
        let template = Template::of(&self.stack)?;
        let size = |path| template.at(&Place::new(group, path)).as_str()?.parse().ok();
        Ok(size(&["ScalingConfig", "DesiredSize"]).or_else(|| size(&["DesiredCapacity"])))
    }
}

/// The resource that an unevaluated `Fn::GetAtt` reads.
fn attribute_owner(call: &Value) -> Option<&str> {
    let argument = call.get("GetAtt")?;
    argument.get(0).unwrap_or(argument).as_str()?.split('.').next()
}

/// The settings that differ, and those that could not be compared.
fn compare_data(written: &Value, live: &TemplateVersion) -> (Vec<String>, Vec<String>) {
    let written_names = written
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| **value != json!([]))
        .map(|(name, _)| name.as_str());
    let written_names: BTreeSet<_> = written_names.filter(|name| *name != "ImageId").collect();
    let live_names: BTreeSet<_> = live.members.keys().copied().collect();
    let mut differing: Vec<_> = written_names.symmetric_difference(&live_names).map(|&name| name.to_owned()).collect();
    let mut unread = Vec::new();
    for (name, values) in live.members.iter().filter(|(name, _)| written_names.contains(*name)) {
        let Some(values) = values else { continue };
        match comparable(name, &written[name]) {
            Some(ours) if ours == values.iter().cloned().collect() => {}
            Some(_) if may_be_mangled(name, &written[name]) => unread.push((*name).to_owned()),
            Some(_) => differing.push((*name).to_owned()),
            None => unread.push((*name).to_owned()),
        }
    }
    (differing, unread)
}

/// A question mark may stand for a character that CloudFormation could not return.
fn may_be_mangled(name: &str, value: &Value) -> bool {
    let decoded = value.as_str().and_then(|encoded| STANDARD.decode(encoded).ok());
    name == "UserData" && decoded.is_some_and(|bytes| bytes.is_ascii() && bytes.contains(&b'?'))
}

fn comparable(name: &str, value: &Value) -> Option<BTreeSet<String>> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    match (name, value) {
        ("UserData", Value::String(encoded)) => Some([fingerprint(encoded)].into()),
        ("BlockDeviceMappings", Value::Array(devices)) => {
            devices.iter().map(|device| &device["Ebs"]["VolumeSize"]).filter(|size| !size.is_null()).map(text).collect()
        }
        (_, Value::Array(items)) => items.iter().map(text).collect(),
        _ => Some([text(value)?].into()),
    }
}
