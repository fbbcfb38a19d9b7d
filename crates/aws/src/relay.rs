//! Invoking a cluster's relay.

use std::time::Duration;

use aws_sdk_lambda::{
    Client,
    config::{Builder, Region, retry::RetryConfig, timeout::TimeoutConfig},
    primitives::Blob,
};
use stepup_core::base::{Class, FunctionName, Result};

use crate::{
    Account,
    error::{classify, required},
};

/// A little more than the relay's own timeout.
const ANSWER_MAX: Duration = Duration::from_secs(65);

pub struct RelayFunction {
    client: Client,
    name: FunctionName,
}

impl Account {
    /// One that is given by name alone is in the cluster's account and region.
    pub fn relay(&self, name: FunctionName) -> RelayFunction {
        let region = name.as_str().split(':').nth(3).unwrap_or(&self.cluster.location.region).to_owned();
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ANSWER_MAX).build();
        // As on a direct connection, the definition owns the retries.
        let config = Builder::from(&self.config).retry_config(RetryConfig::disabled()).timeout_config(timeouts);
        RelayFunction { client: Client::from_conf(config.region(Region::new(region)).build()), name }
    }
}

impl RelayFunction {
    pub async fn invoke(&self, payload: Vec<u8>) -> Result<Vec<u8>> {
        let name = &self.name;
        match self.client.invoke().function_name(name.as_str()).payload(Blob::new(payload)).send().await {
            // What it says of itself is not passed on, since its event holds a token.
            Ok(output) if output.function_error.is_some() => {
                Err(Class::Unreachable.error(format!("the relay {name} crashed or ran out of time")))
            }
            Ok(output) => Ok(required(output.payload, "payload")?.into_inner()),
            Err(failure)
                if failure
                    .as_service_error()
                    .is_some_and(|it| it.is_resource_not_ready_exception() || it.is_resource_conflict_exception()) =>
            {
                Err(Class::Waking.error(format!("the relay {name} has been idle, and Lambda is making it ready")))
            }
            Err(failure) => Err(classify(&format!("lambda:InvokeFunction on the relay {name}"), &failure)),
        }
    }
}
