//! Taking a managed add-on back. EKS accepts only the versions that it lists for the cluster's present one.

use jiff::Timestamp;

use super::{impossible, planner::since};
use crate::{
    base::{AddonVersion, Code, Finding, Minor, NOTHING_TO_DO},
    change::{AddonChange, Change},
    cluster::{Addon, Resource, Status, SystemWorkload},
    planner::{Inputs, addons::minors_between},
    request::VersionChoice,
};

#[derive(Default)]
pub(super) struct Steps {
    pub(super) before: Vec<Change>,
    /// What EKS accepts only once the control plane is back.
    pub(super) after: Vec<Change>,
    pub(super) finding: Option<Finding>,
}

pub(super) fn steps(inputs: Inputs<'_>, start: Option<Timestamp>, addon: &Addon) -> Steps {
    let (Inputs { request, route, available, journal, .. }, Addon { name, version: live, .. }) = (inputs, addon);
    let resource = Resource::Addon(name.clone());
    let listed = |version: Minor| available.catalogue(name, version).into_iter().flat_map(|it| &it.versions);
    let is_listed = |it: &AddonVersion, version| listed(version).any(|listed| listed == it);
    let will_run = |it: &&AddonVersion| {
        if *name == SystemWorkload::KubeProxy.addon() {
            it.minor() <= Some(route.target)
        } else {
            is_listed(it, route.target)
        }
    };
    let is_kept = request.addon_version(name) == Some(&VersionChoice::Keep);
    let earlier = since(journal, start, resource.clone())
        .find_map(|it| if let Change::Addon(it) = it { Some(&it.from) } else { None });
    let goal = earlier.filter(|earlier| !is_kept && live.is_newer_than(earlier)).unwrap_or(live);

    // The version on which it meets the older control plane.
    let nearest = || listed(route.from).filter(|it| !is_kept && live.is_newer_than(it)).filter(will_run).max();
    let direct = Some(goal).filter(|goal| *goal != live && is_listed(goal, route.from)).filter(will_run);
    // With no version for both sides it runs unsupported for the length of the hop, as it did on the way up.
    let unsupported = || (*name != SystemWorkload::KubeProxy.addon() && is_listed(goal, route.target)).then_some(live);
    let Some(bridge) = direct.or(Some(live).filter(will_run)).or_else(nearest).or_else(unsupported) else {
        let message =
            format!("{resource} cannot stay on {live}, and EKS lists no other that the run may use for both versions.");
        return Steps {
            finding: Some(impossible(resource, message, "Remove its `keep`, or the add-on.")),
            ..Steps::default()
        };
    };
    let end = Some(goal).filter(|goal| *goal != live && is_listed(goal, route.target)).unwrap_or(bridge);

    let descend = |from: &AddonVersion, to: &AddonVersion, version| {
        let steps = minors_between(name, to, from).into_iter().rev();
        let steps = steps.filter_map(|minor| listed(version).filter(|it| it.minor() == Some(minor)).max());
        let path: Vec<_> = [from].into_iter().chain(steps).chain([to]).collect();
        let step = |(from, to): (&&AddonVersion, &&AddonVersion)| {
            let (from, to, resolve_conflicts) = ((*from).clone(), (*to).clone(), request.resolve_conflicts(name));
            Change::Addon(AddonChange { name: name.clone(), from, to, resolve_conflicts })
        };
        path.iter().zip(path.iter().skip(1)).map(step).collect::<Vec<_>>()
    };
    // A failed update can leave its version's number on an add-on that never got there.
    let must_repeat = addon.status == Status::UpdateFailed && !is_kept && is_listed(live, route.from);
    let message = format!("{resource} ends on {end}, because EKS no longer lists {goal} for {}.", route.target);
    Steps {
        before: if bridge != live || must_repeat { descend(live, bridge, route.from) } else { Vec::new() },
        after: if end == bridge { Vec::new() } else { descend(bridge, end, route.target) },
        finding: (end != goal && goal != live)
            .then(|| Code::AddonIncompatible.warning(resource, message, NOTHING_TO_DO)),
    }
}
