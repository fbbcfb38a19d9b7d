//! Choosing versions for EKS's managed add-ons.

use super::{Inputs, draft::Draft};
use crate::{
    base::{AddonName, AddonVersion, Code, Finding, Minor, NOTHING_TO_DO, Severity, text::listed},
    change::{AddonChange, Change},
    cluster::{Addon, Catalogue, Publisher, Resource, Status, SystemWorkload},
    request::VersionChoice,
};

/// AWS documents that these move one minor of their own at a time.
const STEPWISE: [&str; 2] = ["vpc-cni", "eks-pod-identity-agent"];

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    for addon in &inputs.snapshot.addons {
        let planner = Planner { inputs, addon, choice: inputs.request.addon_version(&addon.name) };
        match planner.choice {
            Some(VersionChoice::Keep) => planner.keep(draft),
            Some(VersionChoice::Exact(exact)) => match check_exact(inputs, &addon.name, Some(planner.start()), exact) {
                Ok(()) => planner.walk(draft),
                Err(mistake) => draft.reject(*mistake),
            },
            _ => planner.walk(draft),
        }
    }
}

/// An exact version must be in the target's catalogue, and no step down.
pub(super) fn check_exact(
    inputs: Inputs<'_>,
    name: &AddonName,
    current: Option<&AddonVersion>,
    exact: &AddonVersion,
) -> Result<(), Box<Finding>> {
    let (target, key) = (inputs.route.target, format!("request.addons.{name}"));
    let mut offered: Vec<_> = inputs.available.catalogue(name, target).into_iter().flat_map(|c| &c.versions).collect();
    offered.sort_by(|a, b| b.cmp(a));
    if !offered.contains(&&exact.plain()) {
        let message = format!("EKS offers no {name} {exact} for Kubernetes {target}.");
        return Err(Code::VersionNotOffered.blocker(key, message, format!("Use one of: {}.", listed(offered))).into());
    }
    match current.filter(|current| current.is_newer_than(exact)) {
        Some(current) => {
            let message = format!("{name} is at {current}, and going down to {exact} is not an upgrade.");
            Err(Code::InvalidRequest.blocker(key, message, "Name a newer version, or `keep`.").into())
        }
        None => Ok(()),
    }
}

/// Confirms that EKS still lists the `planned` version, just before it is applied.
pub fn reconfirm_addon(planned: &AddonChange, catalogue: &Catalogue, version: Minor) -> Result<(), Vec<Finding>> {
    if catalogue.versions.contains(&planned.to) {
        return Ok(());
    }
    let message = format!("EKS no longer lists {} {} for Kubernetes {version}.", planned.name, planned.to);
    Err(vec![Code::ChangedMeanwhile.blocker(
        Resource::Addon(planned.name.clone()),
        message,
        "Run again, to plan afresh.",
    )])
}

/// The add-on's own minors that it must pass through on its way.
pub(crate) fn minors_between(addon: &AddonName, from: &AddonVersion, to: &AddonVersion) -> Vec<Minor> {
    match (from.minor(), to.minor()) {
        (Some(from), Some(to)) if STEPWISE.contains(&addon.as_str()) => {
            from.next().through(to).filter(|minor| *minor < to).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn missing_step(resource: Resource, minor: Minor) -> Finding {
    let message = format!("{resource} moves one minor at a time, and EKS lists no v{minor} where it is needed.");
    Code::AddonIncompatible.blocker(resource, message, "Take it past that minor yourself, or `keep` it.")
}

pub(super) fn kept(resource: Resource, version: &str) -> Finding {
    Code::Skipped.info(&resource, format!("{resource} stays on {version}, as the request asks."), NOTHING_TO_DO)
}

struct Planner<'a> {
    inputs: Inputs<'a>,
    addon: &'a Addon,
    choice: Option<&'a VersionChoice>,
}

impl Planner<'_> {
    fn resource(&self) -> Resource {
        Resource::Addon(self.addon.name.clone())
    }

    fn catalogue(&self, version: Minor) -> Option<&Catalogue> {
        self.inputs.available.catalogue(&self.addon.name, version)
    }

    fn listed(&self, version: Minor) -> impl Iterator<Item = &AddonVersion> {
        self.catalogue(version).into_iter().flat_map(|catalogue| &catalogue.versions)
    }

    fn runs_on(&self, addon_version: &AddonVersion, version: Minor) -> bool {
        self.listed(version).any(|it| it == addon_version)
    }

    /// The first hop after `version` that lists only older versions. Nothing goes down, so that is a dead end.
    fn dead_end(&self, addon_version: &AddonVersion, version: Minor) -> Option<Minor> {
        let is_past = |hop: &Minor| self.listed(*hop).max().is_some_and(|newest| addon_version.is_newer_than(newest));
        version.next().through(self.inputs.route.target).find(is_past)
    }

    /// Kubernetes' skew policy, not the catalogue, says where kube-proxy may run.
    fn is_kube_proxy(&self) -> bool {
        self.addon.name == SystemWorkload::KubeProxy.addon()
    }

    /// Whether another tool has put a managed kube-proxy on an image that is missing, or of an older minor.
    fn is_astray(&self) -> bool {
        let workload = self.inputs.snapshot.workload(SystemWorkload::KubeProxy);
        self.is_kube_proxy()
            && workload.is_some_and(|it| {
                it.is_dead() || it.oldest_running().is_some_and(|minor| Some(minor) < self.addon.version.minor())
            })
    }

    fn change(&self, from: &AddonVersion, to: &AddonVersion) -> Change {
        let name = self.addon.name.clone();
        let resolve_conflicts = self.inputs.request.resolve_conflicts(&name);
        Change::Addon(AddonChange { name, from: from.clone(), to: to.clone(), resolve_conflicts })
    }

    /// Its version or, if it is unwell and the request names the one that a run took it from, that one.
    fn start(&self) -> &AddonVersion {
        let Addon { name, version: live, status, .. } = self.addon;
        let is_dead = self.inputs.snapshot.has_dead_workload(name);
        let is_unwell = is_dead || matches!(status, Status::UpdateFailed | Status::Degraded);
        let came_from = |earlier: &AddonVersion| {
            let mut changes = self.inputs.journal.history(self.resource()).map(|entry| &entry.change);
            changes.any(|change| matches!(change, Change::Addon(it) if it.from == *earlier && it.to == *live))
        };
        match self.choice {
            Some(VersionChoice::Exact(exact)) if is_unwell && came_from(exact) => exact,
            _ => live,
        }
    }

    fn keep(&self, draft: &mut Draft) {
        let Addon { name, version: current, .. } = self.addon;
        draft.note(kept(self.resource(), current.as_str()));
        let mut hops = self.inputs.route.versions().skip(1);
        if let Some(hop) = hops.find(|hop| !self.is_kube_proxy() && !self.runs_on(current, *hop)) {
            let message = format!("{name} is kept on {current}, which EKS does not list for Kubernetes {hop}.");
            // EKS drops a release's old builds, which run on all the same.
            let has_other_build = |hop| self.listed(hop).any(|it| it.upstream() == current.upstream());
            let severity = Severity::blocker_if(!hop.through(self.inputs.route.target).all(has_other_build));
            draft.note(Code::AddonIncompatible.finding(severity, self.resource(), message, "Remove its `keep`."));
        }
    }

    fn walk(&self, draft: &mut Draft) {
        let (name, route) = (&self.addon.name, self.inputs.route);
        let mut current = self.start();
        if *current != self.addon.version {
            draft.add(route.from, self.change(&self.addon.version, current));
        }
        self.note_kept_major(draft);
        if let Some(hop) = self.dead_end(current, route.from) {
            let message = format!("{name} is at {current}, newer than any that EKS lists for Kubernetes {hop}.");
            draft.note(Code::AddonIncompatible.blocker(self.resource(), message, "Wait until EKS lists it there."));
        }
        for version in route.versions() {
            let Some(catalogue) = self.catalogue(version) else {
                let message = format!("EKS lists no version of {name} for Kubernetes {version}.");
                let remedy = "Wait until its publisher supports that version, or remove the add-on.";
                let report = if version == route.from { Code::warning } else { Code::blocker };
                draft.note(report(Code::AddonIncompatible, self.resource(), message, remedy));
                continue;
            };
            let mut goal =
                self.wanted(catalogue, current, version).filter(|it| it.is_newer_than(current)).unwrap_or(current);
            if version < route.target && !self.is_kube_proxy() && !self.runs_on(goal, version.next()) {
                goal = self.bridge(catalogue, goal, version, draft);
            }
            // A failed update can leave the new version's number on an add-on that never got there.
            let must_repeat = version == route.from
                && *current == self.addon.version
                && (self.addon.status == Status::UpdateFailed || self.is_astray());
            if goal == current && !(must_repeat && self.runs_on(current, version)) {
                continue;
            }
            for step in self.intermediate_versions(catalogue, current, goal, draft).into_iter().chain([goal]) {
                draft.add(version, self.change(current, step));
                current = step;
            }
        }
    }

    /// What the request would like at `version`, before the rule that nothing goes down.
    fn wanted<'c>(&self, catalogue: &'c Catalogue, current: &AddonVersion, version: Minor) -> Option<&'c AddonVersion> {
        let route = self.inputs.route;
        // A failed update is tried again in full: a stack that has rolled it back cannot repeat the old version.
        let lags =
            (self.is_kube_proxy() && current.minor() < Some(version)) || self.addon.status == Status::UpdateFailed;
        let stays = self.choice.is_none() && catalogue.publisher == Publisher::Other && self.runs_on(current, version);
        if stays || (route.is_departure(version) && !lags) {
            return None;
        }
        let allowed = || self.allowed(catalogue, version);
        let newest = || allowed().max();
        let default = catalogue.default.as_ref().filter(|default| allowed().any(|it| it == *default));
        match self.choice {
            Some(VersionChoice::Latest) => newest(),
            Some(VersionChoice::Exact(_)) if version == route.target => newest(),
            // Past the default on a version that will not run here, only a newer one helps.
            _ if default.is_some_and(|default| current.is_newer_than(default)) && !self.runs_on(current, version) => {
                allowed().filter(|it| it.is_newer_than(current)).min()
            }
            _ => default.or_else(newest),
        }
    }

    /// A new major version may read its configuration differently, so it is taken only if asked for, or if it must be.
    fn kept_major(&self) -> Option<u8> {
        let (current, route) = (&self.addon.version, self.inputs.route);
        let has_it = |hop| self.listed(hop).any(|it| it.major() == current.major() && !current.is_newer_than(it));
        let mut hops = route.versions().filter(|version| !route.is_departure(*version));
        if self.choice.is_none() && hops.all(has_it) { current.major() } else { None }
    }

    fn note_kept_major(&self, draft: &mut Draft) {
        let (name, target) = (&self.addon.name, self.inputs.route.target);
        if let Some(major) = self.kept_major()
            && let Some(default) = self.catalogue(target).and_then(|it| it.default.as_ref())
            && default.major() > Some(major)
        {
            let message =
                format!("{name} keeps to major version {major}, although EKS's default for {target} is {default}.");
            let remedy = format!("Read its release notes, then ask with \"addons\": {{\"{name}\": \"default\"}}.");
            draft.note(Code::AddonMajorKept.info(self.resource(), message, remedy));
        }
    }

    /// The catalogue of `version`, short of any dead end, and up to the exact version if the request names one.
    fn allowed<'c>(&self, catalogue: &'c Catalogue, version: Minor) -> impl Iterator<Item = &'c AddonVersion> {
        let is_beyond =
            |it: &AddonVersion| matches!(self.choice, Some(VersionChoice::Exact(exact)) if it.is_newer_than(exact));
        let major = self.kept_major();
        let has_major = move |it: &AddonVersion| major.is_none_or(|major| it.major() == Some(major));
        catalogue
            .versions
            .iter()
            .filter(move |it| !is_beyond(it) && has_major(it) && self.dead_end(it, version).is_none())
    }

    /// The nearest version that runs both here and on the next minor.
    fn bridge<'c>(
        &self,
        here: &'c Catalogue,
        goal: &'c AddonVersion,
        version: Minor,
        draft: &mut Draft,
    ) -> &'c AddonVersion {
        let next = version.next();
        let newer = || self.allowed(here, version).filter(|it| it.is_newer_than(goal));
        let bridge = newer().filter(|it| self.runs_on(it, next)).min();
        if bridge.is_none() && self.listed(next).any(|it| it.is_newer_than(goal)) {
            let message = format!(
                "EKS lists no version of {} from {goal} on for both {version} and {next}, so it runs unsupported until \
                 its update.",
                self.addon.name
            );
            draft.note(Code::AddonIncompatible.warning(
                self.resource(),
                message,
                "Check its publisher's upgrade notes.",
            ));
        }
        // The minors that the next catalogue lacks can only be passed through now.
        let last_chance = || if STEPWISE.contains(&self.addon.name.as_str()) { newer().max() } else { None };
        bridge.or_else(last_chance).unwrap_or(goal)
    }

    /// The newest build of each minor on the way.
    fn intermediate_versions<'c>(
        &self,
        catalogue: &'c Catalogue,
        from: &AddonVersion,
        to: &AddonVersion,
        draft: &mut Draft,
    ) -> Vec<&'c AddonVersion> {
        let newest_of = |minor| {
            let newest = catalogue.versions.iter().filter(|it| it.minor() == Some(minor)).max();
            if newest.is_none() {
                draft.note(missing_step(self.resource(), minor));
            }
            newest
        };
        minors_between(&self.addon.name, from, to).into_iter().filter_map(newest_of).collect()
    }
}
