//! Upgrade insights. They say what the scenario says, and change only when they are refreshed.

use serde_json::{Value, json};

use super::{
    Event, World,
    objects::{Lists, merge},
};
use crate::base::{Json, Minor, hash};

impl World {
    pub(crate) fn fill_insights(&mut self) {
        let (next, yesterday) = (Minor(self.cluster.control_plane.version.0.saturating_add(1)), self.days_ago(1));
        for (index, insight) in self.cluster.insights.iter_mut().enumerate() {
            // YAML reads an unquoted version as a number.
            let version = &insight["kubernetesVersion"];
            let version = version.as_str().map(str::to_owned).or(version.as_number().map(ToString::to_string));
            let version = version.unwrap_or_else(|| next.to_string());
            insight.fill(json!({
                "id": hash(format!("insight {index}"), 8),
                "name": format!("Deprecated APIs removed in Kubernetes v{version}"),
                "category": "UPGRADE_READINESS",
                "insightStatus": {"status": "PASSING"},
                "lastRefreshTime": yesterday,
            }));
            *insight.slot(&["kubernetesVersion"]) = version.into();
        }
    }

    pub(crate) fn start_insights_refresh(&mut self) {
        self.cluster.insights_refresh = Some((self.second, None));
        self.schedule(self.scenario.seconds.insights_refresh, Event::InsightsRefreshed);
    }

    /// Each refresh applies the first of an insight's `afterRefresh` entries that is left.
    pub(crate) fn finish_insights_refresh(&mut self) {
        let now = self.now();
        self.cluster.insights_refresh = self.cluster.insights_refresh.map(|(started, _)| (started, Some(self.second)));
        for insight in &mut self.cluster.insights {
            let pending = insight.get_mut("afterRefresh").and_then(Value::as_array_mut).filter(|it| !it.is_empty());
            let news = pending.map_or(json!({}), |pending| pending.remove(0));
            merge(insight, &news, Lists::Replace);
            *insight.slot(&["lastRefreshTime"]) = json!(now);
        }
    }
}
