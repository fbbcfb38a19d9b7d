//! Generated clusters in generated trouble. The safety rules must hold throughout, and the last run must finish.

mod applications;
mod busy;
mod cluster;
mod dice;
mod fleet;
mod karpenter;
mod nodes;
mod outsiders;
mod rolls;
mod stacks;
mod trouble;

use serde_json::{Value, json};
use stepup_cli::{InProcess, Rehearsal};
use stepup_sim::{Functions, Record, Runner, Scenario, Simulator};

use self::{applications::Application, cluster::Cluster, dice::Dice, trouble::Trouble};
pub use self::{
    busy::{NewNodes, generate_busy},
    fleet::generate_fleet,
};
use crate::AnyError;

/// The readings of unverified facts under which no run could finish, each with a finding that says so.
const DEAD_ENDS: [(&str, &str); 5] = [
    ("staleGroupVersion", "must be updated to match cluster version"),
    ("refusesJumps", "one minor version at a time"),
    ("refusesVersionWithRelease", "cannot be combined with other updates"),
    ("manglesTemplates", "question marks"),
    ("resetsDesiredSize", "to its template's"),
];

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Finished,
    StoppedSafely { reading: &'static str },
    Failed(String),
}

/// The same scenario for the same seed.
pub fn generate(seed: u64) -> Value {
    let dice = &mut Dice::new(seed);
    let cluster = Cluster::roll(dice);
    let (mut request, stacks) = (cluster.request(dice), stacks::of(&cluster, dice));
    let Trouble { mut faults, runs, aborts, is_mild } = Trouble::roll(&cluster, dice);
    // With dice of their own, so that a seed keeps the trouble that it is known for.
    let own_dice = &mut Dice::new(!seed);
    let applications: Vec<_> =
        (0..own_dice.within(0..=3)).map(|index| Application::roll(index, &[], own_dice)).collect();
    let (mut manifests, crash_loop) = applications::debris();
    faults.push(crash_loop);
    for application in &applications {
        manifests.extend(application.manifests());
        faults.extend(application.churn(3_000, own_dice));
    }
    let self_managed = cluster.groups.iter().filter(|group| group.is_self_managed);
    let mut scenario = json!({
        "about": format!("The storm of seed {seed}."),
        "seed": seed,
        // The SDK has one allowance of retries for each region in a process, which storms must not share.
        "region": format!("us-storm-{seed}"),
        "autoScalingGroups": self_managed.map(|group| nodes::scaling_group(group, dice)).collect::<Value>(),
        "cluster": {"name": "shop", "version": cluster.version.to_string()},
        "nodegroups": cluster.nodegroups(),
        "addons": cluster.managed_addons(),
        "images": cluster.images(),
        "parameters": cluster.parameters(),
        "launchTemplateVersions": cluster.launch_templates(),
        "stacks": stacks,
        "kubernetes": ([cluster.applications(dice), nodes::pools(&cluster, dice), manifests].concat()),
        "seconds": {"controlPlane": dice.within(60..=400), "addon": dice.within(10..=90), "nodegroupSetup": 30, "node": dice.within(20..=120), "boot": dice.within(15..=40)},
        "faults": faults,
        "thenRunAgain": !is_mild,
    });
    if own_dice.one_in(2) {
        karpenter::add_pools(&mut scenario, &mut request, &cluster, own_dice);
    }

    if own_dice.one_in(2) {
        rolls::add(&mut scenario, &mut request, &cluster, own_dice);
    }

    let delivery = |(second, id)| json!({"second": second, "event": {"id": format!("event-{id}"), "request": request}});
    scenario["deliveries"] = runs.into_iter().map(delivery).collect();
    let mut people: Vec<_> = aborts.iter().map(|second| json!({"does": "abort", "second": second})).collect();
    if cluster.goes_back {
        let version = cluster.version.to_string();
        request = json!({"cluster": "shop", "targetVersion": version, "rollback": true, "stacks": "bypass", "nodepools": request["nodepools"]});
        people.push(json!({"does": "start", "second": trouble::ROLLBACK_SECOND, "request": request}));
    }
    (scenario["people"], scenario["request"]) = (people.into(), request);
    scenario
}

/// Plays `scenario` with the functions that `wire` makes of the real handlers.
pub async fn weather<F: Functions>(scenario: &Value, wire: impl FnOnce(InProcess) -> F) -> Result<Verdict, AnyError> {
    let parsed = Scenario::from_bytes(scenario.to_string().as_bytes())?;
    let simulator = Simulator::start(parsed.clone()).await?;
    let mut runner = stepup_cli::runner(&simulator, wire(InProcess::new(&simulator)?))?;
    let Rehearsal { record, .. } = Rehearsal::on(&simulator, &mut runner, &parsed).await?;
    let breach =
        record.violations.first().map(|it| format!("rule {} at second {}: {}", it.rule, it.second, it.message));
    Ok(breach.or_else(|| malfunction(&runner)).map_or_else(|| judge_ending(scenario, &record), Verdict::Failed))
}

/// No fault excuses a definition that breaks, or a step that cannot make sense of what it meets.
fn malfunction(runner: &Runner<impl Functions>) -> Option<String> {
    let steps = runner.steps().iter().map(|step| &step.outcome);
    let mut errors = steps
        .chain(runner.runs().into_iter().chain(runner.rollouts()).filter_map(|run| runner.outcome(run)))
        .filter_map(|it| it.as_ref().err());
    let is_ours = |text: &str| ["States.Runtime", "Stepup.Unexpected"].iter().any(|name| text.contains(name));
    errors.find(|it| is_ours(&it.error) || is_ours(&it.cause)).map(|it| format!("{}: {}", it.error, it.cause))
}

fn judge_ending(scenario: &Value, record @ Record { result, .. }: &Record) -> Verdict {
    if let Some(verdict) = busy::judge_breakage(scenario, record)
        .or_else(|| fleet::judge_proven_image(scenario, result))
        .or_else(|| outsiders::judge(scenario, record))
    {
        return verdict;
    }
    // The simulator has held a rollout's success against each of its clusters.
    let is_at_target = scenario.get("fleet").is_some() || result["toVersion"] == scenario["request"]["targetVersion"];
    if is_at_target && ["Upgraded", "UpToDate", "RolledBack"].iter().any(|it| result["outcome"] == *it) {
        return Verdict::Finished;
    }
    let holds = |reading: &str| scenario["faults"].as_array().into_iter().flatten().any(|fault| fault[reading] == true);
    let dead_end =
        DEAD_ENDS.iter().find(|(reading, why)| holds(reading) && result["findings"].to_string().contains(why));
    dead_end.map_or_else(
        || Verdict::Failed(format!("the last run ended {}: {}", result["outcome"], result["summary"])),
        |(reading, _)| Verdict::StoppedSafely { reading },
    )
}
