//! The states of CloudWatch alarms.

use std::collections::BTreeSet;

use aws_sdk_cloudwatch::{
    Client,
    types::{AlarmType, StateValue},
};
use stepup_core::{
    base::{AlarmName, Class, Result},
    cluster::{Alarm, AlarmState},
};

use crate::{
    Account,
    error::{Reply, required},
};

const NAMES_PER_CALL: usize = 100;

impl Account {
    /// Those of `names` that exist.
    pub async fn alarms(&self, names: &BTreeSet<AlarmName>) -> Result<Vec<Alarm>> {
        let mut found = Vec::new();
        for names in Vec::from_iter(names.iter().map(ToString::to_string)).chunks(NAMES_PER_CALL) {
            // Unless they are asked for, all but metric alarms are left out.
            let types = vec![AlarmType::MetricAlarm, AlarmType::CompositeAlarm, AlarmType::LogAlarm];
            let call = Client::new(&self.config)
                .describe_alarms()
                .set_alarm_names(Some(names.to_vec()))
                .set_alarm_types(Some(types));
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
