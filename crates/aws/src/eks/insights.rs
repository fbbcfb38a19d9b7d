//! EKS's upgrade insights.

use aws_sdk_eks::types::{self as sdk, Category, InsightStatusValue, InsightsFilter, InsightsRefreshStatus};
use stepup_core::{
    base::{Direction, Result},
    checks::{Caller, Deprecation, Insight, InsightStatus, Refresh, RefreshStatus},
};

use super::{Eks, NOT_FOUND, convert::minor, describe_each};
use crate::{
    error::{Reply, required},
    timestamp,
};

impl Eks {
    /// It changes nothing in the cluster, so the reader may ask.
    pub async fn start_insights_refresh(&self) -> Result<()> {
        let call = self.client.start_insights_refresh().cluster_name(&self.cluster);
        call.send().await.of("eks:StartInsightsRefresh").map(drop)
    }

    /// `None` if there has never been one.
    pub async fn insights_refresh(&self) -> Result<Option<Refresh>> {
        let call = self.client.describe_insights_refresh().cluster_name(&self.cluster);
        let Some(reply) = call.send().await.unless(NOT_FOUND, "eks:DescribeInsightsRefresh")? else { return Ok(None) };
        let status = match reply.status {
            None => return Ok(None),
            Some(InsightsRefreshStatus::InProgress) => RefreshStatus::InProgress,
            Some(InsightsRefreshStatus::Completed) => RefreshStatus::Completed,
            Some(_) => RefreshStatus::Failed,
        };
        let ended = if status == RefreshStatus::InProgress { None } else { reply.ended_at.or(reply.started_at) };
        Ok(Some(Refresh { status, message: reply.message, ended: ended.as_ref().map(timestamp).transpose()? }))
    }

    /// Those that are not PASSING.
    pub async fn insights(&self, direction: Direction) -> Result<Vec<Insight>> {
        let category =
            if direction == Direction::Up { Category::UpgradeReadiness } else { Category::RollbackReadiness };
        let filter = InsightsFilter::builder().categories(category).build();
        let pages = self.client.list_insights().cluster_name(&self.cluster).filter(filter).into_paginator();
        let all = pages.items().send().try_collect().await.of("eks:ListInsights")?;
        let troubled = all.into_iter().filter(|summary| status(summary.insight_status()).is_some());
        let ids = troubled.map(|summary| required(summary.id, "insight id")).collect::<Result<_>>()?;
        describe_each(ids, async |id| {
            let reply = self.client.describe_insight().cluster_name(&self.cluster).id(id).send().await;
            let Some(reply) = reply.unless(NOT_FOUND, "eks:DescribeInsight")? else { return Ok(None) };
            insight(required(reply.insight, "insight")?)
        })
        .await
    }
}

/// `None` for PASSING.
fn status(status: Option<&sdk::InsightStatus>) -> Option<InsightStatus> {
    match status.and_then(sdk::InsightStatus::status) {
        Some(InsightStatusValue::Passing) => None,
        Some(InsightStatusValue::Warning) => Some(InsightStatus::Warning),
        Some(InsightStatusValue::Error) => Some(InsightStatus::Error),
        _ => Some(InsightStatus::Unknown),
    }
}

fn insight(insight: sdk::Insight) -> Result<Option<Insight>> {
    let Some(status) = status(insight.insight_status()) else { return Ok(None) };
    let details = insight.category_specific_summary.and_then(|summary| summary.deprecation_details);
    Ok(Some(Insight {
        id: required(insight.id, "insight id")?,
        name: required(insight.name, "insight name")?,
        version: insight.kubernetes_version.as_deref().map(minor).transpose()?,
        status,
        reason: insight.insight_status.and_then(|it| it.reason),
        recommendation: insight.recommendation,
        deprecations: details.into_iter().flatten().map(deprecation).collect::<Result<_>>()?,
    }))
}

fn deprecation(detail: sdk::DeprecationDetail) -> Result<Deprecation> {
    let caller = |stat: sdk::ClientStat| {
        let last_seen = stat.last_request_time().map(timestamp).transpose()?;
        Ok(Caller { user_agent: stat.user_agent.unwrap_or_else(|| "an unnamed client".to_owned()), last_seen })
    };
    Ok(Deprecation {
        usage: detail.usage.unwrap_or_else(|| "An API".to_owned()),
        replacement: detail.replaced_with.filter(|it| !it.is_empty()),
        removed_in: detail.stop_serving_version.as_deref().filter(|it| !it.is_empty()).map(minor).transpose()?,
        callers: detail.client_stats.into_iter().flatten().map(caller).collect::<Result<_>>()?,
    })
}
