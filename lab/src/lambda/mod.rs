//! The real function binaries, each in a process of its own behind the Lambda Runtime API.

mod sandbox;

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::Value;
use stepup_sim::{FunctionError, Functions, Simulator};
use tokio::{process::Command, sync::Mutex};

pub(crate) use self::sandbox::{Sandbox, Usage};
use crate::AnyError;

type Outcome = Result<Value, FunctionError>;

/// A function starts at its first invocation, and then stays warm.
pub struct Lambda {
    binaries: PathBuf,
    environment: BTreeMap<String, String>,
    sandboxes: Mutex<BTreeMap<String, Sandbox>>,
}

impl Lambda {
    /// `binaries` is the folder that Cargo built them into.
    pub fn new(binaries: PathBuf, simulator: &Simulator) -> Self {
        let lambdas = [
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ("AWS_REGION", &simulator.region()),
            ("AWS_ENDPOINT_URL", simulator.endpoint()),
            ("AWS_ACCESS_KEY_ID", stepup_sim::ACCESS_KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", stepup_sim::SECRET_ACCESS_KEY),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        let mut environment = simulator.environment();
        environment.extend(lambdas.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Self { binaries, environment, sandboxes: Mutex::default() }
    }

    /// Starts `command` as the function `name`.
    pub(crate) async fn launch(&self, name: &str, mut command: Command) -> Result<Sandbox, AnyError> {
        command.env_clear().envs(&self.environment).env("AWS_LAMBDA_FUNCTION_NAME", name);
        Sandbox::start(command).await
    }

    async fn try_invoke(&self, name: &str, payload: Value) -> Result<Outcome, AnyError> {
        let mut sandboxes = self.sandboxes.lock().await;
        let mut sandbox = match sandboxes.remove(name) {
            Some(warm) => warm,
            None => self.launch(name, Command::new(self.binaries.join(name))).await?,
        };
        let outcome = sandbox.invoke(payload).await?;
        sandboxes.insert(name.to_owned(), sandbox);
        Ok(outcome)
    }

    pub(crate) async fn last_payload(&self, name: &str) -> Option<Value> {
        Some(self.sandboxes.lock().await.get(name)?.last_payload.clone())
    }

    pub(crate) async fn usage(&self) -> Result<BTreeMap<String, Usage>, AnyError> {
        self.sandboxes.lock().await.iter().map(|(name, sandbox)| Ok((name.clone(), sandbox.usage()?))).collect()
    }

    /// Ends every function, and gives the log of each that ran.
    pub async fn into_logs(self) -> Result<BTreeMap<String, String>, AnyError> {
        let mut logs = BTreeMap::new();
        for (name, sandbox) in self.sandboxes.into_inner() {
            logs.insert(name, sandbox.into_log().await?);
        }
        Ok(logs)
    }
}

impl Functions for &Lambda {
    async fn invoke(&self, name: &str, payload: Value) -> Outcome {
        let died = |error: AnyError| FunctionError { error: "Runtime.ExitError".to_owned(), cause: error.to_string() };
        self.try_invoke(name, payload).await.map_err(died)?
    }
}
