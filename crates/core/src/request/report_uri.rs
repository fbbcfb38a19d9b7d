//! `versionsFrom`: the reports whose versions a run takes.

use std::fmt;

use serde::Deserialize;

use super::field::{Field, Parsed};
use crate::{
    base::{Code, Finding},
    cluster::Proven,
};

pub(crate) const REPORTS_MAX: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReportUri {
    pub bucket: String,
    pub key: String,
}

/// The part of a stored report that matters here, whether a run's or a rollout's.
#[derive(Deserialize)]
pub struct ProvenReport {
    pub proven: Option<Proven>,
}

impl ReportUri {
    pub(super) fn read_all(field: &Field) -> Parsed<Vec<Self>> {
        let read = |item: &Field| {
            let fix = "Write the `reportUri` of an earlier result, which begins with s3:// and ends with .json.";
            Self::parse(&item.text()?).ok_or_else(|| item.problem("not a report's URI", fix))
        };
        field.items_up_to(REPORTS_MAX)?.iter().map(read).collect()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (bucket, key) = text.strip_prefix("s3://")?.split_once('/')?;
        let is_a_record =
            ["clusters/", "fleets/"].iter().any(|folder| key.starts_with(folder)) && key.ends_with(".json");
        (is_a_record && !text.contains(char::is_control))
            .then(|| Self { bucket: bucket.to_owned(), key: key.to_owned() })
    }

    /// What was found at this URI, unless it has no versions to give.
    pub fn versions_in(&self, found: Option<ProvenReport>) -> Result<Proven, Box<Finding>> {
        match found {
            Some(ProvenReport { proven: Some(proven) }) => Ok(proven),
            Some(_) => {
                Err(self.unusable("has no versions, as when its run did not succeed or was made by an earlier release"))
            }
            None => Err(self.unusable("does not exist")),
        }
    }

    pub fn unusable(&self, why: &str) -> Box<Finding> {
        let remedy = "Name the report of a run of this deployment that ended Upgraded or UpToDate. A dry run on a cluster that is up to date makes one.";
        Code::InvalidRequest.blocker("request.versionsFrom", format!("The report {self} {why}."), remedy).into()
    }
}

impl fmt::Display for ReportUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}
