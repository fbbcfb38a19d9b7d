//! Planning for Karpenter's, Auto Mode's and Fargate's nodes.

use std::collections::BTreeMap;

use super::{
    Inputs,
    draft::Draft,
    pins::{Choice, Picker},
};
use crate::{
    base::{Code, Finding, Minor, NOTHING_TO_DO, Severity},
    change::{Change, Drift, PinChange, PoolChange},
    cluster::{Alias, NodeClass, Pin, Pool},
    state::{DeployedPin, PoolPlan},
};

/// What the request says of each NodePool, for the steps that do not have the request.
pub(super) fn options(Inputs { request, snapshot, .. }: Inputs<'_>) -> Option<PoolPlan> {
    let drift: BTreeMap<_, _> = snapshot.karpenter_pools().iter().map(|it| (it.name(), request.drift(it))).collect();
    (!drift.is_empty()).then(|| PoolPlan { drift, default_drift: request.default_drift(), ..PoolPlan::default() })
}

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    let pools = &inputs.snapshot.pools;
    let mut all = inputs.snapshot.karpenter_pools();
    all.insert(Pool::Fargate);
    for class in pools.classes() {
        let members = all.extract_if(.., |pool| pools.class_of(pool).is_some_and(|it| it.name == class.name)).collect();
        Planner { inputs, class: Some(class), members }.plan(draft);
    }
    for pool in all {
        Planner { inputs, class: None, members: vec![pool] }.plan(draft);
    }
}

/// Pools that share a class get their images together.
struct Planner<'a> {
    inputs: Inputs<'a>,
    class: Option<&'a NodeClass>,
    members: Vec<Pool>,
}

/// A pool that the run may move.
struct Moving<'a> {
    pool: &'a Pool,
    drift: Drift,
    /// Its oldest kubelet, as of the leg that is being planned. An empty pool has none.
    at: Option<Minor>,
    nodes: usize,
    /// Whether its class has moved on already, and no change follows that yet.
    has_drifted: bool,
}

impl Planner<'_> {
    fn plan(&self, draft: &mut Draft) {
        let mut moving: Vec<_> = self.members.iter().filter_map(|pool| self.admit(pool, draft)).collect();
        let is_asked = self.members.iter().all(|pool| self.inputs.request.moves_pin(pool));
        let movable = self.class.filter(|class| is_asked && class.pin_owner().is_none() && !moving.is_empty());
        let mut pin = movable.and_then(NodeClass::pin).cloned();
        let mut is_stuck = false;
        for version in self.inputs.route.versions() {
            let may_wait = self.may_wait(&moving, version);
            let mut moved = None;
            if let Some(pin) = pin.as_ref().filter(|_| !may_wait && !is_stuck) {
                match self.move_pin(pin, version, draft) {
                    Ok(change) => moved = change,
                    Err(finding) => {
                        draft.note(*finding);
                        is_stuck = true;
                    }
                }
            }
            pin = moved.as_ref().map(|moved| moved.to.clone()).or(pin);
            let alias = pin.as_ref().or(self.class.and_then(NodeClass::pin)).and_then(Pin::alias);
            // A pool that sits this leg out has its pin moved in a later one, and launches the older version until then.
            if let Some(alias) = alias.filter(|it| !is_stuck && (pin.is_none() || !may_wait || it.release().is_none()))
            {
                is_stuck = !self.check_alias(alias, version, draft);
            }
            if !is_stuck {
                for pool in &mut moving {
                    self.add_change(pool, version, moved.as_ref(), may_wait, draft);
                }
            }
        }
        for pool in &moving {
            self.explain(pool, is_stuck, draft);
        }
        if let Some(class) = self.class.filter(|_| pin.is_none() && !is_stuck) {
            self.warn_if_stale(class, is_asked, draft);
        }
    }

    /// `None` for a pool that the request skips or that its owner has shut.
    fn admit<'p>(&self, pool: &'p Pool, draft: &mut Draft) -> Option<Moving<'p>> {
        let Inputs { request, route, snapshot, now, .. } = self.inputs;
        let nodes = snapshot.nodes_in(pool);
        let at = nodes.clone().map(|node| node.kubelet).min();
        let has_drifted = nodes.clone().any(|node| snapshot.pools.has_drifted(node));
        let behind = at.filter(|oldest| *oldest < route.target || has_drifted);
        if snapshot.pools.opening(pool, now).is_none() {
            if let Some(oldest) = behind {
                let remedy = "If you open that budget during the run, the run follows their roll. Do so before they are three minors behind.";
                draft.hold(pool, oldest, "its budget allows no node to drift", remedy);
            }
            return None;
        }
        let Some(drift) = request.drift(pool) else {
            if behind.is_some() {
                let message = format!("The run leaves {pool} to itself, as the request asks.");
                draft.note(Code::Skipped.info(pool, message, NOTHING_TO_DO));
                self.warn_of_drift(pool, "To hold it until its turn, remove `skip`.", draft);
            }
            return None;
        };
        Some(Moving { pool, drift, at, nodes: nodes.count(), has_drifted })
    }

    /// Whether they all sit out the leg at `version`. EKS has refused hops while Fargate lagged.
    fn may_wait(&self, moving: &[Moving<'_>], version: Minor) -> bool {
        let Inputs { route, .. } = self.inputs;
        let oldest = moving.iter().filter_map(|it| it.at).min().unwrap_or(version);
        self.members != [Pool::Fargate]
            && (self.inputs.nodes_may_wait(oldest, version)
                || (route.is_departure(version) && oldest.may_serve(version.next())))
    }

    fn move_pin(&self, from: &Pin, version: Minor, draft: &mut Draft) -> Result<Option<PinChange>, Box<Finding>> {
        let (Some(class), Inputs { snapshot, .. }) = (self.class, self.inputs) else { return Ok(None) };
        let resource = class.name.resource();
        match (Picker { inputs: self.inputs, class }).choose(from, version, draft) {
            Choice::Keep => Ok(None),
            Choice::Move(..) if snapshot.pools.claims.is_none() => Err(needs_claims(class).into()),
            Choice::Move(to, images) => {
                Ok(Some(PinChange { class: class.name.clone(), from: from.clone(), to, images }))
            }
            Choice::Stuck(why) => {
                let mut nodes = self.members.iter().flat_map(|pool| snapshot.nodes_in(pool));
                let severity = Severity::blocker_if(nodes.any(|node| node.kubelet < version));
                let message = format!("No {version} image is known for {resource}: {why}.");
                let remedy =
                    "Leave out `pin` for its pools, and change the class yourself once the control plane has moved.";
                Err(Code::ImageUnavailable.finding(severity, resource, message, remedy).into())
            }
        }
    }

    /// Says whether the alias gives nodes an image of `version` that they may have.
    fn check_alias(&self, alias: &Alias, version: Minor, draft: &mut Draft) -> bool {
        let Some(class) = self.class.filter(|_| version > self.inputs.route.from) else { return true };
        let (picker, name) = (Picker { inputs: self.inputs, class }, &alias.0);
        let (code, trouble) = if alias.ami_types().first().is_some_and(|it| it.has_ended_by(version)) {
            (Code::AliasMissing, format!("which Karpenter refuses at {version}. It could launch no node"))
        } else if !picker.is_published(alias, version) {
            let before = version.previous();
            (
                Code::AliasMissing,
                format!(
                    "which AWS does not publish for {version}. Karpenter would go on launching nodes of {before}, and replace none"
                ),
            )
        } else if picker.is_denied(alias, version) {
            (Code::ImageUnavailable, format!("whose image for {version} is in `denyImages`"))
        } else {
            return true;
        };
        let better = match picker.choose(&Pin::Alias(alias.clone()), version, &mut Draft::new(self.inputs.route)) {
            Choice::Move(pin, _) => format!("{pin}"),
            _ => "a release that exists for both versions".to_owned(),
        };
        let remedy = match class.managed_by {
            Some(tool) => format!("Set its EC2NodeClass to {better} in the source that {tool} deploys."),
            None => format!(r#"Set its EC2NodeClass to {better}, or use `"pin": "move"` under `nodepools`."#),
        };
        for pool in &self.members {
            draft.note(code.blocker(pool, format!("{pool} takes its image from {name}, {trouble}."), &remedy));
            if code == Code::AliasMissing {
                draft.leave_alone(pool);
            }
        }
        code != Code::AliasMissing
    }

    fn add_change(
        &self,
        it: &mut Moving<'_>,
        version: Minor,
        pin: Option<&PinChange>,
        may_wait: bool,
        draft: &mut Draft,
    ) {
        let pools = &self.inputs.snapshot.pools;
        let (from, follows) = (it.at.unwrap_or(version), pools.follows_control_plane(it.pool));
        let to = if pin.is_some() { version } else { pools.version_of_new_nodes(it.pool, version).max(from) };
        // The owner's own roll to a pinned image does not wait for a hop, which would not change that image.
        let is_due = if follows { !may_wait && (from < to || it.has_drifted) } else { it.has_drifted };
        if pin.is_some() || is_due {
            let change = PoolChange { pin: pin.cloned(), ..PoolChange::new(it.pool, from, to, it.nodes, it.drift) };
            draft.add(version, Change::Pool(change));
            (it.at, it.has_drifted) = (it.at.map(|_| to), false);
        }
    }

    /// Says what becomes of a pool's nodes, where its changes do not.
    fn explain(&self, Moving { pool, drift, at, .. }: &Moving<'_>, is_stuck: bool, draft: &mut Draft) {
        match (at.filter(|oldest| *oldest < self.inputs.route.target), self.class) {
            (Some(oldest), _) if is_stuck => {
                draft.hold(pool, oldest, "its class has no newer image", "Give it one, then run again.")
            }
            (Some(oldest), Some(class)) => {
                let remedy = match (class.pin(), class.pin_owner()) {
                    (Some(_), None) => {
                        r#"Use `"pin": "move"` under `nodepools`, or move them yourself before they are three minors behind."#
                    }
                    _ => {
                        "Change the class once the control plane has moved. This run or the next then follows their roll."
                    }
                };
                draft.hold(pool, oldest, "its node class pins its AMIs", remedy);
            }
            _ if *drift == Drift::Leave && at.is_some() => {
                self.warn_of_drift(pool, "To hold it until its turn, remove `drift`.", draft)
            }
            _ => {}
        }
    }

    fn warn_of_drift(&self, pool: &Pool, remedy: &str, draft: &mut Draft) {
        let Inputs { route, snapshot, .. } = self.inputs;
        if *pool != Pool::Fargate && route.target != route.from && snapshot.pools.follows_control_plane(pool) {
            let message = format!(
                "{} replaces the nodes of {pool} as soon as the control plane moves and its budgets allow, whatever the soak, the windows and the alarms.",
                pool.owner()
            );
            draft.note(Code::DriftBegins.warning(pool, message, remedy));
        }
    }

    /// For a class whose pin the run does not move.
    fn warn_if_stale(&self, class: &NodeClass, is_asked: bool, draft: &mut Draft) {
        let Inputs { request, route, .. } = self.inputs;
        let current = class.pin().cloned().unwrap_or_else(|| Pin::Ids(class.images.keys().cloned().collect()));
        let picker = Picker { inputs: self.inputs, class };
        let Choice::Move(better, _) = picker.choose(&current, route.target, &mut Draft::new(route)) else { return };
        let when = if route.target > route.from {
            format!(", once the control plane is at {}", route.target)
        } else {
            String::new()
        };
        let remedy = match (class.pin(), class.pin_owner()) {
            (Some(_), Some(tool)) => {
                if is_asked {
                    draft.pools.deployed_pins.push(DeployedPin { class: class.name.clone(), tool, to: better.clone() });
                }
                format!("{tool} deploys that class, so put {better} in its source{when}. A run then follows the roll.")
            }
            (Some(_), None) if !is_asked => {
                format!(r#"Use `"pin": "move"` under `nodepools`, or set it yourself{when}."#)
            }
            _ => format!("Have the class select that image{when}."),
        };
        for pool in self.members.iter().filter(|pool| request.drift(pool).is_some()) {
            let message = format!(
                "{pool} gets {current} from {}, and the recommended image for {} is {better}.",
                class.name.resource(),
                route.target
            );
            draft.note(Code::ImageStale.warning(pool, message, &remedy));
            draft.pools.stale.insert(pool.clone());
        }
    }
}

/// Only NodeClaims tell which image a node runs.
pub(super) fn needs_claims(class: &NodeClass) -> Finding {
    let message =
        format!("The pin of {} cannot move, because the reader role may not list NodeClaims.", class.name.resource());
    Code::AccessDenied.blocker(
        class.name.resource(),
        message,
        "Run `stepup enrol` again, or apply infra/rbac.yaml to the cluster.",
    )
}
