//! Which clusters a request's stages have, and which version it means. Both are settled once, at the start.

use std::collections::{BTreeMap, BTreeSet};

use super::{Member, Rollout, rollout::Stage};
use crate::{
    base::{ClusterArn, Code, Error, Finding, Location, Minor, Outcome, text::counted},
    cluster::{ClusterVersion, Nodegroup, Tags},
    planner::unknown_cluster,
    request::{
        Target,
        fleet::{CLUSTERS_MAX, FleetRequest},
    },
};

pub struct FoundCluster {
    pub arn: ClusterArn,
    pub version: Minor,
    pub tags: Tags,
    /// Its managed groups, if the target is `next`.
    pub groups: Vec<Nodegroup>,
}

/// What is in the accounts and regions that a request names.
#[derive(Default)]
pub struct Discovery {
    pub clusters: Vec<FoundCluster>,
    pub offered: BTreeMap<Location, Vec<ClusterVersion>>,
}

pub fn unreadable_location(Location { account, region, .. }: &Location, error: &Error) -> Finding {
    let message = format!("The clusters of account {account} in {region} cannot be listed: {error}");
    let remedy = "Check that the account has the cluster roles, is among the deployment's ClusterAccounts, and has that region enabled.";
    Code::AccessDenied.blocker(format!("account/{account}"), message, remedy)
}

impl Rollout {
    /// Gives the stages their clusters, or ends the rollout with what is wrong.
    pub fn enlist(&mut self, request: &FleetRequest, found: &Discovery) {
        self.stages = request.stages.iter().map(|stage| Stage::named(stage.name.clone())).collect();
        let mut mistakes = Vec::new();
        // A cluster that a stage names is that stage's, whichever others would select it.
        let mut taken: BTreeSet<_> = request.stages.iter().flat_map(|stage| &stage.named).map(|(arn, _)| arn).collect();
        for (index, stage) in request.stages.iter().enumerate() {
            let mut arns: Vec<_> = stage.named.iter().map(|(arn, _)| arn).collect();
            mistakes.extend(arns.iter().filter_map(|arn| found.objection_to(arn)));
            if let Some(selector) = &stage.selector {
                let selected = found.clusters.iter().filter(|it| selector.selects(&it.arn, &it.tags)).map(|it| &it.arn);
                arns.extend(selected.filter(|arn| taken.insert(arn)));
            }
            if arns.is_empty() {
                let message = format!("Stage {} selects no cluster that another stage does not have.", stage.name);
                let remedy = "Check its tags, accounts and regions.";
                mistakes.push(Code::UnknownCluster.blocker(format!("request.stages.{index}.select"), message, remedy));
            }
            self.members.extend(arns.into_iter().map(|arn| Member::new(arn.clone(), index)));
        }
        if self.members.len() > CLUSTERS_MAX {
            let message =
                format!("The stages have {} clusters, and a rollout takes {CLUSTERS_MAX} at most.", self.members.len());
            mistakes.push(Code::InvalidRequest.blocker("request.stages", message, "Split it into several rollouts."));
        }
        match self.resolve(request, found) {
            Ok(target) => self.target = target,
            Err(mistake) => mistakes.push(*mistake),
        }
        if mistakes.is_empty() {
            let (clusters, stages) = (counted(self.members.len(), "cluster"), counted(self.stages.len(), "stage"));
            self.notes.push(format!("Planning {clusters} in {stages}."));
        } else {
            self.members.clear();
            self.stop(Outcome::Invalid, mistakes);
        }
    }

    /// The lowest that the target means for any of the clusters, so that all can reach it and none skips a stage's test.
    fn resolve(&self, request: &FleetRequest, found: &Discovery) -> Result<Option<Minor>, Box<Finding>> {
        if request.target == Target::Current {
            return Ok(None);
        }
        let mut meant = Vec::new();
        for member in &self.members {
            let Some(FoundCluster { arn, version, groups, .. }) = found.clusters.iter().find(|it| it.arn == member.arn)
            else {
                continue;
            };
            // As for a single run, `next` first finishes the last hop.
            let lags = |group: &Nodegroup| {
                group.is_behind(*version)
                    && self.request_for(request, member).is_ok_and(|own| own.upgrades(&group.name))
            };
            let next_hop = if groups.iter().any(lags) { *version } else { version.next() };
            meant.push(request.target.resolve(
                *version,
                next_hop,
                found.offered.get(&arn.location).map_or(&[], Vec::as_slice),
            )?);
        }
        Ok(meant.into_iter().min())
    }
}

impl Discovery {
    fn objection_to(&self, arn: &ClusterArn) -> Option<Finding> {
        let here = self.clusters.iter().filter(|it| it.arn.location == arn.location);
        let neighbours: Vec<_> = here.map(|it| it.arn.name.clone()).collect();
        (!neighbours.contains(&arn.name)).then(|| unknown_cluster(arn, Some(&neighbours)))
    }
}
