//! An add-on's configuration is sent again with each update, and EKS holds it against the new version's schema.

use std::collections::BTreeSet;

use boon::{Compiler, ErrorKind, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use super::Facts;
use crate::{
    base::{Code, Finding, text::listed},
    change::{AddonChange, Change},
    cluster::{Configuration, Snapshot},
    state::Ahead,
};

/// The changes of add-ons that have a configuration.
pub fn schemas_to_read<'a>(snapshot: &Snapshot, ahead: Ahead<'a>) -> Vec<&'a AddonChange> {
    let changes = ahead.changes().filter_map(|change| if let Change::Addon(it) = change { Some(it) } else { None });
    changes.filter(|it| snapshot.addon(&it.name).is_some_and(|live| live.configuration.is_some())).collect()
}

pub(super) fn check(Facts { snapshot, inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let finding = |AddonChange { name, to, .. }: &AddonChange| {
        let schema = inspection.addon_schemas.get(&(name.clone(), to.clone()))?;
        let configuration = snapshot.addon(name)?.configuration.as_ref()?;
        let resource = format!("addon/{name}");
        let remedy = format!(
            "Make it fit `aws eks describe-addon-configuration --addon-name {name} --addon-version {to}`, or `keep` the add-on."
        );
        match misfits(configuration, schema) {
            Some(keys) if keys.is_empty() => None,
            Some(keys) => {
                let message = format!("{name} {to} does not accept the add-on's configuration at {}.", listed(keys));
                Some(Code::AddonConfigurationInvalid.blocker(resource, message, remedy))
            }
            None => {
                let message =
                    format!("The add-on's configuration could not be held against the schema of {name} {to}.");
                Some(Code::AddonConfigurationInvalid.warning(resource, message, remedy))
            }
        }
    };
    schemas_to_read(snapshot, ahead).into_iter().filter_map(finding).collect()
}

/// The keys that the schema refuses, without their values, which can be secrets. `None` if either cannot be read.
fn misfits(configuration: &Configuration, schema: &str) -> Option<BTreeSet<String>> {
    const URL: &str = "urn:addon";
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // The default loader would follow a reference to a file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(URL, serde_json::from_str::<Value>(schema).ok()?).ok()?;
    let index = compiler.compile(URL, &mut schemas).ok()?;
    let values = configuration.values()?;
    Some(schemas.validate(&values, index).err().map(|error| keys_of(&error)).unwrap_or_default())
}

fn keys_of(error: &ValidationError<'_, '_>) -> BTreeSet<String> {
    let place = error.instance_location.to_string();
    match &error.kind {
        ErrorKind::AdditionalProperties { got } => got.iter().map(|key| format!("{place}/{key}")).collect(),
        ErrorKind::Required { want } => want.iter().map(|key| format!("{place}/{key}")).collect(),
        _ if error.causes.is_empty() => [if place.is_empty() { "/".to_owned() } else { place }].into(),
        _ => error.causes.iter().flat_map(keys_of).collect(),
    }
}
