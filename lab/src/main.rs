//! `stepup-lab`: seeded storms, and the simulator at the bidding of another program.

use std::{
    collections::BTreeMap,
    process::ExitCode,
    sync::{
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
};

use clap::{Parser, ValueEnum};
use serde_json::Value;
use stepup_lab::{AnyError, NewNodes, Verdict, generate, generate_busy, generate_fleet, host, weather};
use tokio::runtime::{Builder, Runtime};

#[derive(Parser)]
enum Command {
    /// Upgrade generated clusters through generated faults. Each failing seed prints its scenario
    Storm {
        #[arg(long, default_value_t = 0)]
        first: u64,
        #[arg(long, default_value_t = 100)]
        seeds: u64,
        #[arg(long, default_value = "faults")]
        kind: Kind,
    },
    /// Print a seed's scenario, for `stepup rehearse`
    Scenario {
        seed: u64,
        #[arg(long, default_value = "faults")]
        kind: Kind,
    },
    /// Take one JSON order a line, and answer each with a line
    Host,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Any cluster, through faults, aborts and repeated runs
    Faults,
    /// A busy cluster whose churn is harmless
    Churn,
    /// The same, with one application that the new nodes break
    Breakage,
    /// A rollout of several such clusters, through faults, stops and aborts
    Fleet,
}

impl Kind {
    fn generate(self, seed: u64) -> Value {
        match self {
            Self::Faults => generate(seed),
            Self::Fleet => generate_fleet(seed),
            Self::Churn => generate_busy(seed, NewNodes::Work),
            Self::Breakage => generate_busy(seed, NewNodes::BreakAnApplication),
        }
    }
}

fn main() -> Result<ExitCode, AnyError> {
    match Command::parse() {
        Command::Storm { first, seeds, kind } => return storm(kind, first, first.saturating_add(seeds)),
        Command::Scenario { seed, kind } => print!("{}", serde_saphyr::to_string(&kind.generate(seed))?),
        Command::Host => runtime()?.block_on(host())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

fn storm(kind: Kind, first: u64, end: u64) -> Result<ExitCode, AnyError> {
    let (next, (verdicts, received)) = (&AtomicU64::new(first), mpsc::channel());
    let mut tally = BTreeMap::new();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism()?.get() {
            let (verdicts, runtime) = (verdicts.clone(), runtime()?);
            let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(move |it| *it < end);
            let judge = move |seed| runtime.block_on(Box::pin(weather(&kind.generate(seed), |handlers| handlers)));
            scope.spawn(move || seeds.map(|seed| (seed, judge(seed))).try_for_each(|it| verdicts.send(it)));
        }
        drop(verdicts);
        for (seed, verdict) in received {
            *tally.entry(describe(kind, seed, verdict?)?).or_insert(0_u64) += 1;
        }
        Ok::<_, AnyError>(())
    })?;
    for (ending, count) in &tally {
        eprintln!("{count:>7} {ending}");
    }
    Ok(if tally.contains_key(FAILED) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

const FAILED: &str = "failed";

fn describe(kind: Kind, seed: u64, verdict: Verdict) -> Result<String, AnyError> {
    Ok(match verdict {
        Verdict::Finished => "finished".to_owned(),
        Verdict::StoppedSafely { reading } => format!("stopped safely under {reading}"),
        Verdict::Failed(why) => {
            println!("--- # seed {seed}: {}\n{}", why.escape_debug(), serde_saphyr::to_string(&kind.generate(seed))?);
            FAILED.to_owned()
        }
    })
}
