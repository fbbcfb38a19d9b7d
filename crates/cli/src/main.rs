use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use serde::Deserialize;
use stepup_cli::{Rehearsal, Timeline, printable};
use stepup_core::result::Outcome;
use stepup_sim::Scenario;

const DEMO: &[u8] = include_bytes!("../demo.yaml");

/// Upgrades Amazon EKS clusters with nobody watching.
#[derive(Parser)]
#[command(
    name = "stepup",
    version,
    after_help = "Exit codes: 0 success, 1 failed or incomplete, 2 invalid, 3 blocked or busy."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the rehearsal's record as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Rehearse a built-in upgrade that is full of traps. Needs no AWS account
    Demo,
    /// Run the real state machine and functions against a simulated cluster. Needs no AWS account
    Rehearse {
        /// A scenario in YAML or JSON, or - for standard input
        file: PathBuf,
    },
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("the scenario is invalid: {0}")]
    Scenario(String),
    #[error(transparent)]
    Simulator(stepup_sim::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl From<stepup_sim::Error> for Failure {
    fn from(error: stepup_sim::Error) -> Self {
        if let stepup_sim::Error::Scenario(why) = error { Self::Scenario(why) } else { Self::Simulator(error) }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = run(Arguments::parse()).await.unwrap_or_else(|failure| {
        eprintln!("stepup: {}", printable(&failure.to_string()));
        if matches!(failure, Failure::Unreadable(..) | Failure::Scenario(_)) {
            Outcome::Invalid
        } else {
            Outcome::Failed
        }
    });
    outcome.exit_code().into()
}

async fn run(Arguments { command, json }: Arguments) -> Result<Outcome, Failure> {
    let scenario = match command {
        Command::Demo => Scenario::from_bytes(DEMO)?,
        Command::Rehearse { file } => {
            Scenario::from_bytes(&read(&file).map_err(|error| Failure::Unreadable(file, error))?)?
        }
    };
    let rehearsal = Rehearsal::of(scenario).await?;
    let text = match json {
        true => serde_json::to_string_pretty(&rehearsal.record).map_err(io::Error::from)?,
        false => Timeline(&rehearsal).to_string(),
    };
    match writeln!(anstream::stdout(), "{}", text.trim_matches('\n')) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        written => written?,
    }
    let outcome = Outcome::deserialize(&rehearsal.record.result["outcome"]).ok();
    Ok(outcome.filter(|_| rehearsal.record.violations.is_empty()).unwrap_or(Outcome::Failed))
}

/// Reads a little more than any scenario may hold, so that an endless file is refused too.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(Scenario::BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
