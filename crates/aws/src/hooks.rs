//! Invoking the owner's hooks.

use std::time::Duration;

use aws_sdk_lambda::{
    Client,
    config::{Builder, retry::RetryConfig, timeout::TimeoutConfig},
    error::SdkError,
    primitives::Blob,
    types::InvocationType,
};
use aws_types::SdkConfig;
use serde::Deserialize;
use serde_json::Value;
use stepup_core::{
    base::{Class, FunctionName, Result},
    execute::hooks::HookReply,
};

use crate::error::{Reply, classify};

/// It leaves `run-hook` half a minute of its own five to record what happened.
const ANSWER_MAX: Duration = Duration::from_secs(270);
const ACTION: &str = "lambda:InvokeFunction";

pub struct Hooks(SdkConfig);

impl Hooks {
    pub fn new(config: &SdkConfig) -> Self {
        Self(config.clone())
    }

    /// Has Lambda check that the function exists and may be invoked, without running it.
    pub async fn dry_run(&self, function: &FunctionName) -> Result<()> {
        let call =
            Client::new(&self.0).invoke().function_name(function.as_str()).invocation_type(InvocationType::DryRun);
        call.send().await.of(ACTION).map(drop)
    }

    pub async fn call(&self, function: &FunctionName, event: &Value) -> HookReply {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ANSWER_MAX).build();
        let config = Builder::from(&self.0).retry_config(RetryConfig::disabled()).timeout_config(timeouts);
        let call = Client::from_conf(config.build()).invoke().function_name(function.as_str());
        match call.payload(Blob::new(event.to_string())).send().await {
            Ok(output) => {
                let payload = output.payload.map(Blob::into_inner).unwrap_or_default();
                if output.function_error.is_some() {
                    HookReply::Crashed(how_it_crashed(&payload))
                } else {
                    HookReply::Returned(payload)
                }
            }
            Err(SdkError::TimeoutError(_)) => {
                HookReply::Crashed(format!("did not answer within {} seconds", ANSWER_MAX.as_secs()))
            }
            // Lambda's conflict is a function that is being made or woken.
            Err(failure) if failure.as_service_error().is_some_and(|it| it.is_resource_conflict_exception()) => {
                HookReply::NotRun(Class::Transient.error("the function is not ready yet"))
            }
            Err(failure) => HookReply::NotRun(classify(ACTION, &failure)),
        }
    }
}

/// An exception's message can hold anything, so only its type is passed on.
fn how_it_crashed(payload: &[u8]) -> String {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Diagnostic {
        error_type: String,
    }
    match serde_json::from_slice(payload) {
        Ok(Diagnostic { error_type }) => format!("ended with the error {error_type}"),
        Err(_) => "ended with an error".to_owned(),
    }
}
