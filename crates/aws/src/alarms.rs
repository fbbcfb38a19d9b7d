//! The states of CloudWatch alarms.

use std::collections::BTreeSet;

use aws_sdk_cloudwatch::{
    Client,
    primitives::DateTime,
    types::{AlarmType, HistoryItemType, StateValue},
};
use jiff::Timestamp;
use serde_json::Value;
use stepup_core::{
    base::{AlarmName, Class, Result},
    cluster::{Alarm, AlarmState},
};

use crate::{
    Account,
    error::{Reply, required, unexpected},
};

const NAMES_PER_CALL: usize = 100;

impl Account {
    /// Those of `names` that exist.
    pub async fn alarms(&self, names: &BTreeSet<AlarmName>) -> Result<Vec<Alarm>> {
        let mut found = Vec::new();
        for names in Vec::from_iter(names.iter().map(ToString::to_string)).chunks(NAMES_PER_CALL) {
            let call = Client::new(&self.config)
                .describe_alarms()
                .set_alarm_names(Some(names.to_vec()))
                .set_alarm_types(Some(all_types()));
            for page in call.into_paginator().send().try_collect().await.of("cloudwatch:DescribeAlarms")? {
                found.extend(
                    page.metric_alarms().iter().map(|it| alarm(it.alarm_name(), it.state_value(), it.state_reason())),
                );
                found.extend(
                    page.composite_alarms()
                        .iter()
                        .map(|it| alarm(it.alarm_name(), it.state_value(), it.state_reason())),
                );
                found.extend(
                    page.log_alarms().iter().map(|it| alarm(it.alarm_name(), it.state_value(), it.state_reason())),
                );
            }
        }
        found.into_iter().collect()
    }

    /// Whether the alarm has gone off since then, although it may have cleared again.
    pub async fn has_fired(&self, name: &AlarmName, since: Timestamp) -> Result<bool> {
        let call = Client::new(&self.config)
            .describe_alarm_history()
            .alarm_name(name.as_str())
            .set_alarm_types(Some(all_types()));
        let call =
            call.history_item_type(HistoryItemType::StateUpdate).start_date(DateTime::from_secs(since.as_second()));
        for item in call.into_paginator().items().send().try_collect().await.of("cloudwatch:DescribeAlarmHistory")? {
            let data: Value = serde_json::from_str(required(item.history_data(), "HistoryData")?)
                .map_err(|error| unexpected("an alarm's history", &error))?;
            if data["newState"]["stateValue"] == "ALARM" {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Unless they are asked for, all but metric alarms are left out.
fn all_types() -> Vec<AlarmType> {
    vec![AlarmType::MetricAlarm, AlarmType::CompositeAlarm, AlarmType::LogAlarm]
}

fn alarm(name: Option<&str>, state: Option<&StateValue>, reason: Option<&str>) -> Result<Alarm> {
    let name = required(name, "AlarmName")?;
    let state = match required(state, "StateValue")? {
        StateValue::Ok => AlarmState::Ok,
        StateValue::Alarm => AlarmState::Firing,
        StateValue::InsufficientData => AlarmState::WithoutData,
        other => return Err(Class::Unexpected.error(format!("the alarm {name} is in the unknown state {other}"))),
    };
    Ok(Alarm { name: name.into(), state, reason: reason.unwrap_or("CloudWatch gave no reason").to_owned() })
}
