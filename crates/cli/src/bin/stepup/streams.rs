//! Files and standard streams.

use std::{
    fmt::Display,
    io::{self, Read, Write},
    path::Path,
};

use serde::Serialize;
use serde_json::{Map, Value};
use stepup_cli::{Failure, printable};
use stepup_core::report::result::RunResult;
use stepup_sim::Scenario;

use crate::arguments::Goal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Text,
    Json,
    /// For a result, its versions alone.
    Tfvars,
}

impl Output {
    pub(crate) fn print_result(
        self,
        result: &RunResult,
        data: &impl Serialize,
        text: impl Display,
    ) -> Result<(), Failure> {
        if self != Self::Tfvars {
            return Ok(self.print(data, text)?);
        }
        // An empty variable would have Terraform take every version for unset.
        if result.versions.is_empty() {
            return Err(Failure::NoVersions(result.summary.clone()));
        }
        eprintln!("stepup: {}", printable(&result.summary));
        Ok(self.print(data, result.versions.tfvars())?)
    }

    pub(crate) fn print(self, data: &impl Serialize, text: impl Display) -> io::Result<()> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(data)?,
            Self::Text | Self::Tfvars => text.to_string(),
        };
        match writeln!(anstream::stdout(), "{}", text.trim_matches('\n')) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }
}

/// Reads a little more than any scenario may hold, so that an endless file is refused too.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(Scenario::BYTES_MAX as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| Failure::Unreadable(path.to_owned(), error))
}

pub(crate) fn read_request(path: &Path) -> Result<Map<String, Value>, Failure> {
    stepup_sim::read_object(&read(path)?)
        .map_err(|why| Failure::Request(format!("{} is no request: {why}", path.display())))
}

pub(crate) fn write(path: &Path, text: &str) -> Result<(), Failure> {
    std::fs::write(path, text).map_err(|error| Failure::Unwritable(path.to_owned(), error))
}

impl Goal {
    pub(crate) fn request_for(self, cluster: &str) -> Result<Map<String, Value>, Failure> {
        let mut input = match &self.request {
            Some(path) => read_request(path)?,
            None => Map::new(),
        };
        input.extend([("cluster".to_owned(), cluster.into()), ("targetVersion".to_owned(), self.to.into())]);
        Ok(input)
    }
}
