//! Telling owners that their source is stale, with the values to put in it.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    base::{Code, Finding, NodeClassName, StackName, text::counted},
    change::Change,
    cloudformation::{Author, Edit, Owner},
    cluster::{ManagedBy, Pin, Resource},
    state::{DeployedPin, Ownership, Part, Plan, UpdateVia},
};

/// A remedy spells out the values of this many resources at most.
const RESOURCES_SPELT_OUT: usize = 3;

/// A value that the owner's source must get, or else its next deployment undoes the upgrade.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourceUpdate {
    /// What was changed, such as `nodegroup/general`.
    pub resource: String,
    /// Where its source lives: `stack/NAME`, `cdk/NAME`, `helm`, `argo-cd`, `flux`, or `terraform-or-other` if nothing is known to own it.
    pub source: String,
    /// A stack's parameter, a path in its template, or the name that CDK or Terraform has for the value.
    pub key: String,
    /// Exactly as it was written.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Unknown,
    /// The run edited the deployed copy.
    Edited(StackName),
    Bypassed(StackName),
    Cdk(StackName),
    /// It deploys a node class, which the run has left as it is.
    Tool(ManagedBy),
}

/// What a value belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Resource(Resource),
    Class(NodeClassName),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(resource) => resource.fmt(f),
            Self::Class(name) => f.write_str(&name.resource()),
        }
    }
}

/// The last value of each key, for each resource of each source.
#[derive(Default)]
pub(crate) struct StaleSources {
    values: BTreeMap<Source, BTreeMap<Subject, Vec<(String, String)>>>,
    is_hop: bool,
}

impl StaleSources {
    pub(crate) fn planned(plan: &Plan) -> Self {
        let edits = plan.owners.iter().flat_map(|it| it.edits.iter().map(|edit| (it.resource.clone(), edit)));
        Self::of(plan, plan.changes(), edits)
    }

    /// What `changes` made by API, and the `edits` of stack updates, leave behind.
    pub(crate) fn of<'a>(
        plan: &Plan,
        changes: impl Iterator<Item = &'a Change>,
        edits: impl Iterator<Item = (Resource, &'a Edit)>,
    ) -> Self {
        let mut stale = Self { values: BTreeMap::new(), is_hop: plan.target > plan.from };
        for (resource, Edit { stack, key, value }) in edits {
            stale.set(Source::Edited(stack.clone()), Subject::Resource(resource), key.clone(), value.clone());
        }
        for DeployedPin { class, tool, to } in plan.pools.iter().flat_map(|pools| &pools.deployed_pins) {
            stale.set_pin(Source::Tool(*tool), class, to);
        }
        for change in changes {
            if let Some(pin) = change.pool().and_then(|pool| pool.pin.as_ref()) {
                stale.set_pin(Source::Unknown, &pin.class, &pin.to);
            }
            for (part, Names { terraform, cdk, property }, value) in values(change) {
                let (source, key) =
                    match plan.owners.iter().find(|it| it.resource == change.resource() && it.part == part) {
                        None => (Source::Unknown, terraform.to_owned()),
                        Some(Ownership { way: UpdateVia::Stack | UpdateVia::Unversioned, .. }) => continue,
                        // Its stack numbers its own launch template's versions, when it is next deployed.
                        Some(Ownership { owner, .. }) if part == Part::Itself && owns_template(plan, change, owner) => {
                            continue;
                        }
                        Some(Ownership { owner, .. }) if owner.author == Author::Cdk => {
                            (Source::Cdk(owner.stack.clone()), cdk.to_owned())
                        }
                        Some(Ownership { owner, .. }) => {
                            (Source::Bypassed(owner.stack.clone()), format!("{}.{property}", owner.logical_id))
                        }
                    };
                stale.set(source, Subject::Resource(change.resource()), key, value);
            }
        }
        stale
    }

    fn set_pin(&mut self, source: Source, class: &NodeClassName, pin: &Pin) {
        let terms = match pin {
            Pin::Alias(alias) => vec![("alias", alias.0.clone())],
            Pin::Ids(ids) => ids.iter().map(|id| ("id", id.to_string())).collect(),
            // The class's manifest names the parameter, and stays true.
            Pin::Parameters(_) => return,
        };
        let term = |(index, (key, value))| (format!("spec.amiSelectorTerms[{index}].{key}"), value);
        let values = terms.into_iter().enumerate().map(term).collect();
        self.values.entry(source).or_default().insert(Subject::Class(class.clone()), values);
    }

    fn set(&mut self, source: Source, resource: Subject, key: String, value: String) {
        let values = self.values.entry(source).or_default().entry(resource).or_default();
        match values.iter_mut().find(|(known, _)| *known == key) {
            Some((_, old)) => *old = value,
            None => values.push((key, value)),
        }
    }

    pub(crate) fn updates(&self) -> Vec<SourceUpdate> {
        let mut updates = Vec::new();
        for (source, resources) in &self.values {
            let source = match source {
                Source::Unknown => "terraform-or-other".to_owned(),
                Source::Edited(stack) | Source::Bypassed(stack) => format!("stack/{stack}"),
                Source::Cdk(stack) => format!("cdk/{stack}"),
                Source::Tool(ManagedBy::Helm) => "helm".to_owned(),
                Source::Tool(ManagedBy::ArgoCd) => "argo-cd".to_owned(),
                Source::Tool(ManagedBy::Flux) => "flux".to_owned(),
            };
            for (resource, values) in resources {
                for (key, value) in values.iter().cloned() {
                    updates.push(SourceUpdate { resource: resource.to_string(), source: source.clone(), key, value });
                }
            }
        }
        updates
    }

    /// One for each stack, and one for whatever no stack owns.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let finding = |(source, resources): (&Source, &BTreeMap<_, _>)| {
            let has_hop = self.is_hop && resources.contains_key(&Subject::Resource(Resource::ControlPlane));
            let danger =
                if has_hop { " For seven days, applying the old cluster version can start a rollback." } else { "" };
            let remedy = remedy(source, resources);
            Some(match source {
                // The pool's own finding has the value.
                Source::Tool(_) => return None,
                Source::Bypassed(stack) | Source::Cdk(stack) => {
                    let message = format!(
                        "What the stack {stack} owns changes by API, so the stack and its source keep the old values.{danger}"
                    );
                    Code::StackDrift.warning(stack, message, remedy)
                }
                Source::Edited(stack) => Code::SourceStale.warning(
                    stack,
                    format!("The source of the stack {stack} keeps the old values.{danger}"),
                    remedy,
                ),
                Source::Unknown => {
                    let message = format!(
                        "If Terraform or another tool manages this cluster, its source keeps the old values.{danger}"
                    );
                    (if has_hop { Code::warning } else { Code::info })(Code::SourceStale, "source", message, remedy)
                }
            })
        };
        self.values.iter().filter_map(finding).collect()
    }
}

fn owns_template(plan: &Plan, change: &Change, owner: &Owner) -> bool {
    plan.owners
        .iter()
        .any(|it| it.resource == change.resource() && it.part == Part::LaunchTemplate && it.owner.id == owner.id)
}

fn remedy(source: &Source, resources: &BTreeMap<Subject, Vec<(String, String)>>) -> String {
    if resources.len() > RESOURCES_SPELT_OUT {
        return format!("Copy the values of {} from `sourceUpdates`.", counted(resources.len(), "resource"));
    }
    let setting = |(key, value): &(String, String)| match source {
        Source::Unknown | Source::Tool(_) => format!("{key} =  \"{value}\""),
        Source::Cdk(_) => format!("{key}: \"{value}\""),
        Source::Edited(_) if !key.contains('.') => format!("the parameter {key} to \"{value}\""),
        Source::Edited(_) | Source::Bypassed(_) => format!("{key} to \"{value}\""),
    };
    let sentence = |(resource, values): (&Subject, &Vec<_>)| {
        format!("For {resource}, set {}.", values.iter().map(setting).collect::<Vec<_>>().join(" and "))
    };
    resources.iter().map(sentence).collect::<Vec<_>>().join(" ")
}

/// What each tool calls a value.
struct Names {
    terraform: &'static str,
    cdk: &'static str,
    property: &'static str,
}

const VERSION: Names = Names { terraform: "version", cdk: "version", property: "Version" };

const ADDON_VERSION: Names = Names { terraform: "addon_version", cdk: "addonVersion", property: "AddonVersion" };

const RELEASE: Names = Names { terraform: "release_version", cdk: "releaseVersion", property: "ReleaseVersion" };

const IMAGE: Names = Names { terraform: "image_id", cdk: "imageId", property: "LaunchTemplateData.ImageId" };

fn values(change: &Change) -> Vec<(Part, Names, String)> {
    match change {
        Change::ControlPlane { to, .. } => vec![(Part::Itself, VERSION, to.to_string())],
        Change::Addon(change) => vec![(Part::Itself, ADDON_VERSION, change.to.to_string())],
        Change::Workload(_) | Change::Pool(_) | Change::Move(_) | Change::Canary(_) => Vec::new(),
        Change::Nodegroup(change) if change.strategy.uses_launch_template() => {
            let cdk =
                if change.strategy.is_managed() { "launchTemplateSpec.version" } else { "launchTemplate.version" };
            let names = Names { terraform: "launch_template.version", cdk, property: "LaunchTemplate.Version" };
            let image = change.to.release.as_ref().map(|image| (Part::LaunchTemplate, IMAGE, image.to_string()));
            image.into_iter().chain(change.template_version.map(|it| (Part::Itself, names, it.to_string()))).collect()
        }
        Change::Nodegroup(change) => {
            let release = change.to.release.as_ref().map(|release| (Part::Itself, RELEASE, release.to_string()));
            std::iter::once((Part::Itself, VERSION, change.to.version.to_string())).chain(release).collect()
        }
    }
}
