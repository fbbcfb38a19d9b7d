//! Stacks and launch templates, with stand-ins for their user data.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value, json};
use stepup_core::{
    base::{Class, Code, StackId},
    cloudformation::{Stack, redact},
    cluster::{Nodegroup, Resource},
    images::{TemplateRef, TemplateVersion},
    state::Part,
};

use crate::{Failure, session::Reading};

/// Every stack that owns something that the plan changes, each after its parent. Adds the SSM `parameters` that they take.
pub(super) async fn read(reading: &Reading<'_>, parameters: &mut Map<String, Value>) -> Result<Value, Failure> {
    let account = &reading.survey.reader.account;
    let deleted = |id: &StackId| Class::Transient.error(format!("the stack {} has just been deleted", id.name()));
    let mut stacks = Vec::new();
    for root in reading.draft.plan.owners.iter().map(|ownership| &ownership.owner.root).collect::<BTreeSet<_>>() {
        let family = account.family(root).await?;
        if family.is_empty() {
            return Err(deleted(root).into());
        }
        stacks.extend(family);
    }
    redact(&mut stacks, |id| user_data_of(reading, id)).map_err(|why| Failure::Capture(format!("a stack: {why}")))?;

    let mut all = Vec::new();
    for Stack { id, name, status, service_role, body, parameters: given, physical_ids, .. } in stacks {
        let settings = account.stack_settings(&id).await?.ok_or_else(|| deleted(&id))?;
        for parameter in given.values() {
            if let Some(value) = parameter.resolves_now.as_ref().or(parameter.resolved.as_ref()) {
                parameters.entry(&parameter.value).or_insert(json!(value));
            }
        }
        let given = given
            .iter()
            .map(|(key, it)| json!({"ParameterKey": key, "ParameterValue": it.value, "ResolvedValue": it.resolved}));
        all.push(json!({
            "StackName": name,
            "StackId": id,
            "StackStatus": status,
            "RoleARN": service_role,
            "Capabilities": settings.capabilities,
            "Tags": settings.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect::<Value>(),
            "Parameters": given.collect::<Value>(),
            "Resources": physical_ids,
            "TemplateBody": body,
        }));
    }
    Ok(all.into())
}

/// Each group whose launch template was read, with that template's versions.
fn templates<'a>(
    Reading { survey, inspection, .. }: &'a Reading<'_>,
) -> impl Iterator<Item = (&'a Nodegroup, &'a TemplateRef, &'a [TemplateVersion])> {
    let groups = survey.snapshot.groups.iter();
    groups.filter_map(|group| {
        Some((group, group.launch_template.as_ref()?, inspection.templates.get(&group.name)?.as_slice()))
    })
}

fn has_drifted(reading: &Reading<'_>, group: &Nodegroup) -> bool {
    let resource = Resource::Nodegroup(group.name.clone()).to_string();
    reading.draft.plan.findings.iter().any(|it| it.code == Code::StackDrifted && it.resource == resource)
}

/// In a template: the stand-in of the version in use, unless the two have drifted apart.
fn user_data_of(reading: &Reading<'_>, physical_id: &str) -> String {
    let found = templates(reading).find(|(group, it, _)| it.id.as_str() == physical_id && !has_drifted(reading, group));
    let in_use =
        found.and_then(|(_, template, all)| Some(stand_in(all.iter().find(|it| it.number == template.version)?, all)));
    in_use.unwrap_or_else(|| STANDARD.encode("# redacted\n"))
}

/// The same for versions with the same user data, and with the boot options that the checks look for.
fn stand_in(version: &TemplateVersion, all: &[TemplateVersion]) -> String {
    let alike = all.iter().filter(|it| it.members.get("UserData") == version.members.get("UserData"));
    let first = alike.map(|it| it.number).min().unwrap_or(version.number);
    let options: String = version.boot_options.iter().map(|option| format!("{option}\n")).collect();
    STANDARD.encode(format!("# redacted, as in version {first}\n{options}"))
}

pub(super) fn launch_templates(reading: &Reading<'_>) -> Value {
    // The simulator makes the others from their stack's template, which alone has every setting.
    let is_needed = |group: &Nodegroup| {
        reading.draft.plan.stack_of(&Resource::Nodegroup(group.name.clone()), Part::LaunchTemplate).is_none()
            || has_drifted(reading, group)
    };
    let mut seen = BTreeSet::new();
    let needed = templates(reading).filter(|(group, template, _)| is_needed(group) && seen.insert(&template.id));
    let versions = needed.flat_map(|(_, template, all)| {
        all.iter().map(move |version| {
            let members = version.members.iter().map(|(&name, values)| match name {
                "UserData" => (name, stand_in(version, all).into()),
                _ => (name, setting(name, values.as_deref())),
            });
            json!({
                "LaunchTemplateId": template.id,
                "VersionNumber": version.number,
                "DefaultVersion": version.is_default,
                "LaunchTemplateData": members.chain([("ImageId", json!(version.image))]).collect::<Value>(),
            })
        })
    });
    versions.collect()
}

/// A setting's `values`, or something of the right shape where only its presence is known.
fn setting(name: &str, values: Option<&[String]>) -> Value {
    match (name, values) {
        ("BlockDeviceMappings", Some([]))
        | ("NetworkInterfaces" | "TagSpecifications" | "LicenseSpecifications", _) => json!([{}]),
        ("BlockDeviceMappings", Some(sizes)) => sizes.iter().map(|size| json!({"Ebs": {"VolumeSize": size}})).collect(),
        ("SecurityGroupIds" | "SecurityGroups", Some(values)) => json!(values),
        (_, Some([value, ..])) => json!(value),
        ("EbsOptimized" | "DisableApiStop" | "DisableApiTermination", _) => json!(false),
        ("InstanceInitiatedShutdownBehavior", _) => json!("stop"),
        _ => json!({}),
    }
}
