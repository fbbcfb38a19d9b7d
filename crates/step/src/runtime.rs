//! Running a handler: under the Lambda runtime, or in process.

use std::process::ExitCode;

use jiff::Timestamp;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use stepup_core::{
    base::{Class, Error, Result},
    request::UniqueKeys,
    state::{Run, TaskToken},
};
use tracing::{Instrument, Level};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::Deployment;

/// The payload of every Task state.
#[derive(Debug, Deserialize)]
pub struct Event {
    /// When the state was entered. No function reads a clock to decide anything.
    pub now: Timestamp,
    pub run: Run,
    /// The execution's input, which only the parent's steps are given.
    #[serde(default)]
    pub request: Value,
    #[serde(default)]
    pub attempt: Attempt,
    /// For a state that waits to be woken.
    pub token: Option<TaskToken>,
}

/// What a function is invoked with.
pub trait Payload: DeserializeOwned {
    fn begin(&mut self) {}
}

impl Payload for Event {
    fn begin(&mut self) {
        self.run.begin_step();
    }
}

/// Whether the definition will call again if this invocation fails.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Attempt {
    #[default]
    Retriable,
    /// The retries are spent, so `report` makes do with what it can read.
    Last,
}

impl Attempt {
    pub fn may_retry(self, error: &Error) -> bool {
        matches!(self, Self::Retriable) && error.may_pass()
    }
}

/// Decodes the payload, runs the handler and logs how it went.
pub async fn invoke<Input: Payload, Output: Serialize>(
    step: &str,
    handler: impl AsyncFn(&Deployment, Input) -> Result<Output>,
    deployment: &Deployment,
    payload: Value,
) -> Result<Value> {
    let first = |pointers: [&str; 2]| pointers.into_iter().find_map(|pointer| payload.pointer(pointer)?.as_str());
    let cluster = first(["/run/cluster", "/request/cluster"]).and_then(|name_or_arn| name_or_arn.rsplit('/').next());
    let span =
        tracing::info_span!("step", step, cluster, execution = first(["/run/root/execution", "/root/execution"]));
    let work = async {
        let unreadable = |error| Class::Unexpected.caused_by("the step's payload cannot be read", &error);
        let mut event = Input::deserialize(&payload).map_err(unreadable)?;
        event.begin();
        // Boxed, because the SDK's futures are large and nest deeper than the compiler allows.
        serde_json::to_value(Box::pin(handler(deployment, event)).await?).map_err(unreadable)
    };
    let outcome = work.instrument(span.clone()).await;
    span.in_scope(|| match &outcome {
        Ok(output) => {
            let text = |key| output.get(key).and_then(Value::as_str);
            tracing::info!(status = text("status"), note = text("note"), "step finished");
        }
        Err(error) => tracing::error!(error = %error.class, cause = %error, "step failed"),
    });
    outcome
}

/// A function's whole `main`.
pub fn serve<Input: Payload, Output: Serialize>(
    step: &str,
    handler: impl AsyncFn(&Deployment, Input) -> Result<Output>,
) -> ExitCode {
    // Libraries' logs stay off: they can quote requests, tokens included.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(json).with(ours).init();

    let listen = async {
        let deployment = Deployment::from_environment().await?;
        let answer = async |event: LambdaEvent<UniqueKeys>| {
            let output = invoke(step, &handler, &deployment, event.payload.0).await.map_err(diagnostic)?;
            // CloudWatch takes embedded metrics only from a line that holds nothing else.
            if let Some(metrics) = output.get("metrics") {
                println!("{metrics}");
            }
            Ok::<_, Diagnostic>(output)
        };
        lambda_runtime::run(service_fn(answer)).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(listen)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(step, %error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

/// Left to itself the runtime would name an error after its Rust type, which no Retry could match.
fn diagnostic(error: Error) -> Diagnostic {
    Diagnostic { error_type: error.class.to_string(), error_message: error.message }
}
