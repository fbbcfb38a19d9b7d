//! Runs as `status` and `history` show them.

use std::fmt::{self, Display, Formatter};

use jiff::Timestamp;
use serde::Serialize;
use stepup_core::{
    base::{ExecutionArn, Outcome},
    report::result::{RunResult, Standing},
    state::{Hold, Root},
};

use crate::{
    Account,
    account::changes,
    layout::{DIM, heading, of_outcome, row},
    printable,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub(super) execution: ExecutionArn,
    pub(super) started_at: Timestamp,
    #[serde(flatten)]
    pub(super) state: State,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub(super) enum State {
    Running {
        #[serde(flatten)]
        standing: Standing,
        hold: Option<Hold>,
    },
    Ended {
        result: Box<RunResult>,
    },
    /// Aborted or timed out, with its report still to come.
    CutShort {
        status: String,
    },
}

impl View {
    pub(super) fn ended(Root { execution, started_at, .. }: Root, result: RunResult) -> Self {
        Self { execution, started_at, state: State::Ended { result: Box::new(result) } }
    }

    /// `None` while it runs.
    pub fn outcome(&self) -> Option<Outcome> {
        match &self.state {
            State::Running { .. } => None,
            State::Ended { result } => Some(result.outcome),
            State::CutShort { .. } => Some(Outcome::Failed),
        }
    }

    fn summary(&self) -> String {
        match &self.state {
            State::Running { standing, .. } => format!("{} ({})", standing.summary, standing.pace()),
            State::Ended { result } => result.account().to_owned(),
            State::CutShort { status } => format!("The execution ended as {status}. Start another to finish its work."),
        }
    }
}

impl Display for View {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{DIM}Run {}, started {:.0}{DIM:#}", printable(self.execution.name()), self.started_at)?;
        match &self.state {
            State::Ended { result } => return Account(result).fmt(f),
            State::Running { standing, .. } => changes(f, &standing.changes).and_then(|()| heading(f, "Running"))?,
            State::CutShort { .. } => heading(f, "Cut short")?,
        }
        row(f, "", DIM, self.summary())
    }
}

#[derive(Serialize)]
pub struct History {
    pub runs: Vec<View>,
}

impl Display for History {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.runs.is_empty() {
            return f.write_str("The cluster has had no run.");
        }
        self.runs.iter().try_for_each(|view| {
            let (word, style) =
                view.outcome().map_or(("Running".to_owned(), DIM), |it| (it.to_string(), of_outcome(it)));
            writeln!(f, "{:.0}  {style}{word:<10}{style:#}  {}", view.started_at, printable(view.execution.name()))?;
            row(f, "", DIM, view.summary())
        })
    }
}
