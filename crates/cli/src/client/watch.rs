//! Following a run: a line for each thing that happens and, on a terminal, one beneath them that stays current.

use std::{
    collections::BTreeSet,
    io::{IsTerminal, Write},
    time::Duration,
};

use indicatif::ProgressBar;
use stepup_core::report::result::{ChangeStatus, Standing};

use super::{RunClient, View, view::State};
use crate::{Failure, printable};

pub(crate) const INTERVAL: Duration = Duration::from_secs(2);
/// A laptop's network comes and goes in the hours that a run takes.
pub(crate) const FAILURES_MAX: u32 = 30;

/// Returns the run's end. It says nothing before that unless `is_narrated`.
pub async fn watch(run: &RunClient<'_>, is_narrated: bool) -> Result<View, Failure> {
    let is_live = is_narrated && std::io::stdout().is_terminal();
    let status = if is_live { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    let (mut told, mut failures) = (BTreeSet::new(), 0);
    loop {
        match run.view().await {
            Ok(View { state: State::Running { standing, .. }, .. }) => {
                failures = 0;
                status.set_message(printable(&format!("{}  {}", standing.pace(), standing.summary)));
                if is_narrated {
                    for line in news(&standing, &mut told) {
                        status
                            .suspend(|| writeln!(anstream::stdout(), "[{}] {}", standing.pace(), printable(&line)))?;
                    }
                }
            }
            Err(Failure::Deployment(error)) if error.may_pass() && failures < FAILURES_MAX => failures += 1,
            end => {
                status.finish_and_clear();
                return end;
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn news(standing: &Standing, told: &mut BTreeSet<String>) -> Vec<String> {
    let begun = standing.changes.iter().filter(|change| change.status != ChangeStatus::Planned);
    let changes = begun.map(|it| format!("{} {} {} → {}", it.status, it.resource, it.from, it.to));
    let is_idle = standing.changes.iter().all(|change| change.status != ChangeStatus::Running);
    changes.chain(is_idle.then(|| standing.summary.clone())).filter(|line| told.insert(line.clone())).collect()
}
