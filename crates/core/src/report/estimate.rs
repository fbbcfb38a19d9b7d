//! How long a plan should take: the real scheduler, run on each change's typical duration.

use jiff::{SignedDuration, Timestamp};

use crate::{
    change::pace,
    execute::schedule::Scheduler,
    request::Controls,
    state::{Activity, Entry, Journal, Plan, Progress, Root, Run, Stage},
};

/// The shortest streak of answers that shows the API servers to agree.
const AGREEMENT: SignedDuration = SignedDuration::from_mins(1);

/// With its soaks and bakes, and without waits for a window, an approval or a hook.
pub fn duration(plan: &Plan) -> SignedDuration {
    let hops = (0..plan.legs.len()).flat_map(|leg| plan.stage(leg, Stage::ControlPlane));
    let soaks: SignedDuration = hops.map(|_| plan.controls.soak).sum();
    let bakes: SignedDuration = plan.legs.iter().filter(|leg| plan.is_tested(leg)).map(|_| plan.controls.bake).sum();
    let plan = &Plan { controls: Controls::default(), ..plan.clone() };
    let leg = |leg| {
        let stages = [Stage::ControlPlane, Stage::Addons, Stage::Nodes];
        AGREEMENT + stages.into_iter().map(|stage| of_stage(plan, leg, stage)).sum::<SignedDuration>()
    };
    soaks + bakes + (0..plan.legs.len()).map(leg).sum::<SignedDuration>()
}

fn of_stage(plan: &Plan, leg: usize, stage: Stage) -> SignedDuration {
    let (start, mut journal) = (Timestamp::UNIX_EPOCH, Journal::default());
    let mut run = Run::new(Root { execution: "estimate".into(), state_machine: "none".into(), started_at: start });
    (run.leg, run.stage) = (leg, stage);
    let mut now = start;
    loop {
        while let Some((slot, change)) = Scheduler::new(plan, &journal, &run, now).startable() {
            let mut entry = Entry::intend(&run.root.execution, Some(slot), change.clone(), now);
            entry.launch(Activity::Canary, now);
            entry.look_again(pace::expected_in_all(change), now);
            journal.record(entry);
        }
        let under_way = journal.entries_mut().iter_mut().filter(|entry| entry.is_under_way());
        let Some(first_to_end) = under_way.min_by_key(|entry| entry.next_look) else {
            return now.duration_since(start);
        };
        now = first_to_end.next_look;
        first_to_end.set(Progress::Confirmed, now);
    }
}
