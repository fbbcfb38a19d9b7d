//! A stage's bake: watching each of its clusters for long enough on the versions that it has reached.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Member, Rollout, member::MemberState, rollout::Phase};
use crate::{
    base::{
        AlarmName, Code, Direction, Error, Finding, Minor, Outcome, later,
        text::{fingerprint, spoken},
    },
    cluster::{Alarm, Applications, Baseline, Resource, Snapshot, Versions, alarm_findings},
    execute::health,
    request::{Controls, fleet::FleetRequest},
    rollout::settling::{Health, Occasion},
    state::{Journal, Watch},
};

/// A stage of more than ten clusters has one looked at each minute, on average.
pub(super) const LOOK_INTERVAL_MIN: SignedDuration = SignedDuration::from_mins(10);
const RECHECK_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
const LOOKS_PER_STEP: usize = 10;
/// A look that is later than this shows that nobody was watching, and the time before it does not count.
const LATENESS_MAX: SignedDuration = SignedDuration::from_mins(30);
const UNREADABLE_MAX: SignedDuration = SignedDuration::from_hours(1);
/// A loss that its owner has lived with for longer is the cluster's normal state.
const MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A cluster has one. It outlives its rollout, so that another serves only the rest of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bake {
    /// Stands for all that the cluster runs.
    versions: String,
    watched: SignedDuration,
    looked_at: Timestamp,
    pub watch: Watch,
    baseline: Baseline,
}

/// What the rollout remembers of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BakeStatus {
    left: SignedDuration,
    /// The last look that could read the cluster. `None` if this rollout has had none.
    looked_at: Option<Timestamp>,
    tried_at: Timestamp,
    /// Whether something is unwell that may yet recover.
    is_unsettled: bool,
    unreadable_since: Option<Timestamp>,
}

/// What one look has read.
pub struct BakeLook<'a> {
    pub snapshot: &'a Snapshot,
    pub applications: &'a Applications,
    pub controls: &'a Controls,
    pub alarms: &'a [Alarm],
    /// Those that have gone off since the last look.
    pub fired: &'a [AlarmName],
    pub journal: &'a Journal,
    pub now: Timestamp,
}

impl BakeStatus {
    #[cfg(test)]
    pub(super) fn well_at(now: Timestamp) -> Self {
        Self {
            left: SignedDuration::ZERO,
            looked_at: Some(now),
            tried_at: now,
            is_unsettled: false,
            unreadable_since: None,
        }
    }

    pub(super) fn is_served(&self) -> bool {
        !self.left.is_positive()
    }

    /// One that an earlier rollout served in full needs no look until the next stage has work.
    pub(super) fn is_over(&self) -> bool {
        self.is_served() && self.looked_at.is_none()
    }

    fn needs_recheck(&self) -> bool {
        self.is_unsettled || self.unreadable_since.is_some()
    }

    pub(super) fn is_good_since(&self, time: Timestamp) -> bool {
        !self.needs_recheck() && self.looked_at >= Some(time)
    }

    pub(super) fn ends(&self) -> Timestamp {
        later(self.looked_at.unwrap_or(self.tried_at), self.left)
    }
}

impl Member {
    /// When this rollout last saw it: at a look, or else at the end of its run.
    pub fn last_seen(&self) -> Option<Timestamp> {
        self.bake.as_ref().and_then(|bake| bake.looked_at).or(self.last_run.as_ref().map(|run| run.ended_at))
    }

    pub fn has_had_a_look(&self) -> bool {
        self.bake.as_ref().is_some_and(|bake| bake.looked_at.is_some())
    }
}

impl Bake {
    /// What is worth keeping of the stored bake, for a cluster whose run has just reported these `versions`.
    pub fn carried_over(self, member: &Member, versions: &Versions) -> Option<Self> {
        (member.outcome() == Some(Outcome::UpToDate) && self.versions == digest(member, versions)).then_some(self)
    }

    /// `earlier` is what [`Self::carried_over`] has left.
    pub fn begin(
        earlier: Option<Self>,
        rollout: &Rollout,
        member: &Member,
        versions: &Versions,
        look: &BakeLook<'_>,
    ) -> Self {
        let now = look.now;
        match earlier {
            // It still knows what was well before, so a workload that broke in an earlier bake is not taken for normal.
            Some(earlier) if now.duration_since(earlier.looked_at) < MEMORY => Self { looked_at: now, ..earlier },
            _ => Self {
                versions: digest(member, versions),
                watched: earlier.map_or(SignedDuration::ZERO, |it| it.watched),
                looked_at: now,
                watch: Watch::start(&rollout.root.execution, look.applications, now),
                baseline: Baseline::of(look.snapshot, now),
            },
        }
    }

    fn failures(&mut self, member: &Member, look: &BakeLook<'_>) -> Health {
        let BakeLook { snapshot, applications, controls, alarms, fired, now, .. } = *look;
        let mut causes: Vec<_> = alarm_findings(&controls.alarms, alarms).filter(Finding::is_blocker).collect();
        if causes.is_empty() {
            let cleared = |name| {
                Code::AlarmFiring.blocker(
                    format!("alarm/{name}"),
                    format!("The alarm {name} fired, and has cleared since."),
                    "Find the cause.",
                )
            };
            causes.extend(fired.iter().map(cleared));
        }
        causes.extend(rolled_back(member, snapshot.cluster.version, look.journal));
        if !causes.is_empty() {
            return Health::Bad(causes);
        }
        let mut suspects = self.watch.observe(applications, controls, now);
        suspects.extend(health::worse_than(&self.baseline, snapshot, &[], now));
        self.watch.judge(&suspects, Occasion::Soak, now)
    }
}

fn digest(member: &Member, versions: &Versions) -> String {
    fingerprint(&json!([member.last_run.as_ref().map(|run| run.version), versions]).to_string())
}

fn rolled_back(member: &Member, live: Minor, journal: &Journal) -> Option<Finding> {
    let run = member.last_run.as_ref()?;
    let mut since = journal.entries().iter().filter(|entry| entry.began_at >= run.ended_at);
    let went_back =
        Some(live) < run.version || since.any(|entry| entry.origin.is_some_and(|it| it.direction == Direction::Back));
    went_back.then(|| {
        Code::ChangedMeanwhile.blocker(Resource::ControlPlane, "Someone rolled the cluster back.", "Find out why.")
    })
}

impl Rollout {
    fn look_interval(&self, stage: usize) -> SignedDuration {
        LOOK_INTERVAL_MIN.max(SignedDuration::from_mins(self.members_of(stage).count().try_into().unwrap_or(0)))
    }

    /// A cluster is watched from the end of its run until the next stage starts.
    fn watched<'a>(&'a self, request: &FleetRequest) -> impl Iterator<Item = &'a Member> + use<'a> {
        let bakes = |stage: &usize| bake_of(request, *stage).is_positive();
        let stage = match self.phase {
            _ if self.is_ending() => None,
            Phase::Upgrading | Phase::Baking => Some(self.current).filter(bakes),
            Phase::Approval(_) => self.current.checked_sub(1).filter(bakes),
            Phase::Confirming => self.current.checked_sub(1),
            Phase::PlanningAll | Phase::Replanning | Phase::Finished => None,
        };
        let members = self
            .members
            .iter()
            .filter(move |member| Some(member.stage) == stage && member.state == MemberState::AtTarget);
        members.filter(|member| member.stage < self.current || !member.bake.as_ref().is_some_and(BakeStatus::is_over))
    }

    fn next_look(&self, member: &Member) -> Timestamp {
        let Some(bake) = &member.bake else { return Timestamp::MIN };
        let regular = later(bake.tried_at, self.look_interval(member.stage));
        match self.stages.get(member.stage).and_then(|stage| stage.closing_since) {
            _ if bake.needs_recheck() => later(bake.tried_at, RECHECK_INTERVAL),
            Some(since) if !bake.is_good_since(since) => since,
            _ if bake.is_served() => regular,
            _ => regular.min(bake.ends()),
        }
    }

    /// Those that may be unwell go first, since their clocks need a look every few minutes.
    pub fn looks_due(&self, request: &FleetRequest, now: Timestamp) -> Vec<Member> {
        let mut due: Vec<_> = self.watched(request).filter(|member| self.next_look(member) <= now).collect();
        due.sort_by_key(|member| (!member.bake.as_ref().is_some_and(|bake| bake.is_unsettled), self.next_look(member)));
        due.into_iter().take(LOOKS_PER_STEP).cloned().collect()
    }

    /// How long until a look that cannot wait for the next regular step.
    pub(super) fn urgent_look(&self, request: &FleetRequest, now: Timestamp) -> Option<SignedDuration> {
        let is_urgent = |member: &Member| {
            self.next_look(member) <= now || member.bake.as_ref().is_some_and(BakeStatus::needs_recheck)
        };
        if self.watched(request).any(is_urgent) {
            return Some(RECHECK_INTERVAL);
        }
        let last_end = self.bake_end(request)?;
        Some(last_end.duration_since(now).max(RECHECK_INTERVAL))
    }

    /// When the last of the clusters that are baking will have had its time.
    pub(super) fn bake_end(&self, request: &FleetRequest) -> Option<Timestamp> {
        self.watched(request)
            .filter_map(|member| member.bake.as_ref())
            .filter(|bake| !bake.is_served())
            .map(BakeStatus::ends)
            .max()
    }

    /// The status of a cluster that needs no look, because an earlier rollout has served its whole `bake`.
    pub fn served_earlier(
        &self,
        request: &FleetRequest,
        member: &Member,
        bake: &Bake,
        now: Timestamp,
    ) -> Option<BakeStatus> {
        let status = BakeStatus {
            left: bake_of(request, member.stage) - bake.watched,
            looked_at: None,
            tried_at: now,
            is_unsettled: false,
            unreadable_since: None,
        };
        (status.is_served() && member.stage == self.current).then_some(status)
    }

    /// Fails with why the cluster has not stayed well. Its bake then begins anew in the next rollout.
    pub fn judge_look(
        &self,
        request: &FleetRequest,
        member: &Member,
        bake: &mut Bake,
        look: &BakeLook<'_>,
    ) -> Result<BakeStatus, Vec<Finding>> {
        let elapsed = look.now.duration_since(std::mem::replace(&mut bake.looked_at, look.now));
        if elapsed.is_positive() && elapsed <= self.look_interval(member.stage) + LATENESS_MAX {
            bake.watched += elapsed;
        }
        match bake.failures(member, look) {
            Health::Bad(causes) => {
                bake.watched = SignedDuration::ZERO;
                Err(causes)
            }
            health => Ok(BakeStatus {
                left: bake_of(request, member.stage) - bake.watched,
                looked_at: Some(look.now),
                tried_at: look.now,
                is_unsettled: health != Health::Good,
                unreadable_since: None,
            }),
        }
    }

    /// A cluster that cannot be read holds its stage up, and after an hour it has failed.
    pub fn judge_unreadable(
        request: &FleetRequest,
        member: &Member,
        error: &Error,
        now: Timestamp,
    ) -> Result<BakeStatus, Vec<Finding>> {
        let unseen = BakeStatus {
            left: bake_of(request, member.stage),
            looked_at: None,
            tried_at: now,
            is_unsettled: false,
            unreadable_since: None,
        };
        let mut status = BakeStatus { tried_at: now, ..member.bake.clone().unwrap_or(unseen) };
        if now.duration_since(*status.unreadable_since.get_or_insert(now)) < UNREADABLE_MAX {
            return Ok(status);
        }
        let message = format!("The cluster could not be read for {}: {error}", spoken(UNREADABLE_MAX));
        Err(vec![Code::StateUnknown.blocker("cluster", message, "Fix that.")])
    }
}

fn bake_of(request: &FleetRequest, stage: usize) -> SignedDuration {
    request.stages.get(stage).map_or(SignedDuration::ZERO, |rules| rules.bake)
}
