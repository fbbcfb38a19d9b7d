//! A rollout's page: its stages on a timeline, and a link to each cluster's report.

use askama::Template;
use jiff::Timestamp;
use stepup_core::{
    base::{Class, ClusterArn, Result, text::spoken},
    fleet::{ClusterRecord, RolloutResult, StageRecord},
    request::ReportUri,
};

use crate::{chart::Stretch, moment, remedy};

/// Where the clusters' own pages are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links<'a> {
    /// In the bucket, which people open through the S3 console.
    Console,
    /// In this folder beside a rehearsal's page, each under its [`page_name`].
    Folder(&'a str),
}

pub fn page_name(ClusterArn { location, name }: &ClusterArn) -> String {
    format!("{}-{}-{name}.html", location.account, location.region)
}

pub fn render_rollout(result: &RolloutResult, links: Links<'_>) -> Result<String> {
    let page = RolloutPage { result, links, took: spoken(result.ended_at.duration_since(result.started_at)) };
    page.render().map_err(|error| Class::Unexpected.caused_by("the rollout's page could not be made", &error))
}

#[derive(Template)]
#[template(path = "rollout.html")]
struct RolloutPage<'a> {
    result: &'a RolloutResult,
    links: Links<'a>,
    took: String,
}

impl RolloutPage<'_> {
    fn is_rehearsal(&self) -> bool {
        self.links != Links::Console
    }

    /// What has not ended lasts to the rollout's end.
    fn stretch(&self, from: Option<Timestamp>, until: Option<Timestamp>) -> Option<Stretch> {
        let RolloutResult { started_at, ended_at, .. } = *self.result;
        let (from, until) = (from?, until.unwrap_or(ended_at));
        let percent = |time: Timestamp| {
            100.0 * time.duration_since(started_at).as_secs_f64()
                / ended_at.duration_since(started_at).as_secs_f64().max(1.0)
        };
        (from < until).then(|| Stretch {
            left: percent(from),
            width: percent(until) - percent(from),
            took: spoken(until.duration_since(from)),
        })
    }

    fn upgrading(&self, stage: &StageRecord) -> Option<Stretch> {
        self.stretch(stage.started_at, stage.upgraded_at)
    }

    fn baking(&self, stage: &StageRecord) -> Option<Stretch> {
        self.stretch(stage.upgraded_at, stage.passed_at)
    }

    fn took(&self, cluster: &ClusterRecord) -> String {
        self.stretch(cluster.started_at, cluster.ended_at).map(|it| it.took).unwrap_or_default()
    }

    fn clusters_of(&self, stage: &StageRecord) -> Vec<&ClusterRecord> {
        self.result.clusters.iter().filter(|cluster| cluster.stage == stage.name).collect()
    }

    fn link(&self, cluster: &ClusterRecord) -> Option<String> {
        let ReportUri { bucket, key } = ReportUri::parse(cluster.report_uri.as_ref()?)?;
        let console = match cluster.arn.location.partition.as_str() {
            "aws-cn" => "console.amazonaws.cn",
            "aws-us-gov" => "console.amazonaws-us-gov.com",
            _ => "console.aws.amazon.com",
        };
        Some(match self.links {
            Links::Console => {
                format!("https://{console}/s3/object/{bucket}?prefix={}html", key.trim_end_matches("json"))
            }
            Links::Folder(folder) => format!("./{folder}/{}", page_name(&cluster.arn)),
        })
    }
}
