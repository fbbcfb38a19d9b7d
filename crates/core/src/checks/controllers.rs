//! Well-known controllers, held against the Kubernetes versions that `controllers.yaml` says they support.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::Facts;
use crate::{
    base::{AddonVersion, Code, Finding, Minor},
    cluster::ObjectId,
    images::Image,
    state::Ahead,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    as_of: String,
    controllers: Vec<Controller>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Controller {
    name: String,
    images: Vec<String>,
    source: String,
    newest: Option<AddonVersion>,
    /// Oldest first.
    #[serde(default)]
    releases: Vec<Release>,
    #[serde(default)]
    failures: Vec<Failure>,
    #[serde(default)]
    made_for_its_own_minor: bool,
}

#[derive(Deserialize)]
struct Release {
    since: AddonVersion,
    from: Option<Minor>,
    to: Minor,
}

#[derive(Deserialize)]
struct Failure {
    version: AddonVersion,
    /// The first on which it fails.
    kubernetes: Minor,
    what: String,
    source: String,
}

pub(super) fn check(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let table: Table = match serde_saphyr::from_str(include_str!("controllers.yaml")) {
        Ok(table) => table,
        Err(error) => {
            let message = format!("The built-in table of controllers cannot be read: {error}");
            return vec![Code::CheckUnreadable.warning("controllers.yaml", message, "Check their versions yourself.")];
        }
    };
    // Argo CD has five workloads with one image.
    let (mut findings, mut seen) = (Vec::new(), BTreeSet::new());
    for (workload, summary) in &inspection.summary.workloads {
        for image in &summary.images {
            if let Some(controller) = table.controllers.iter().find(|it| it.is_in(image))
                && let Some(version) = image.tag.as_ref().filter(|tag| tag.minor().is_some())
                && seen.insert((&controller.name, version))
            {
                findings.extend(controller.finding(workload, version, ahead, &table.as_of));
            }
        }
    }
    findings
}

impl Controller {
    fn is_in(&self, image: &Image) -> bool {
        let ends_with =
            |name: &String| image.name.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with('/'));
        self.images.iter().any(ends_with)
    }

    fn finding(&self, workload: &ObjectId, version: &AddonVersion, ahead: Ahead<'_>, as_of: &str) -> Option<Finding> {
        let (name, target, own_minor) = (&self.name, ahead.target, version.minor()?);
        if self.made_for_its_own_minor {
            let message = format!("{workload} is {name} {own_minor}, which is made for that minor alone.");
            let remedy = format!("Move it to {target} after the upgrade.");
            return (own_minor != target).then(|| Code::AutoscalerMismatch.warning(workload, message, remedy));
        }
        let (subject, release) = (format!("{workload} is {name} {version}"), version.upstream());
        let is_hit = |it: &&Failure| {
            !it.version.is_newer_than(&release)
                && !release.is_newer_than(&it.version)
                && ahead.from < it.kubernetes
                && it.kubernetes <= target
        };
        let remedy = match self.releases.iter().find(|it| it.to >= target && it.since.is_newer_than(&release)) {
            Some(Release { since, .. }) => format!("Move it to {since} or later first."),
            None => format!("Ask its publisher which release suits {target}."),
        };
        if let Some(Failure { kubernetes, what, source, .. }) = self.failures.iter().find(is_hit) {
            let message = format!("{subject}, which on Kubernetes {kubernetes} {what} ({source}).");
            return Some(Code::ControllerUnsupported.blocker(workload, message, remedy));
        }
        if own_minor > self.newest.as_ref()?.minor()? {
            return None;
        }
        let range = match self.releases.iter().rfind(|it| !it.since.is_newer_than(&release)) {
            Some(Release { to, .. }) if *to < target => format!("which supports Kubernetes up to {to}"),
            Some(Release { from: Some(from), .. }) if *from > target => {
                format!("which supports Kubernetes from {from} on")
            }
            Some(_) => return None,
            None => {
                let Release { since, to, .. } = self.releases.first().filter(|it| it.to < target)?;
                format!("and even its release {since} supports Kubernetes only up to {to}")
            }
        };
        let message = format!("{subject}, {range} (as of {as_of}: {}).", self.source);
        Some(Code::ControllerUnsupported.warning(workload, message, remedy))
    }
}
