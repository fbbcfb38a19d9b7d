//! Running the shipped definitions and the real handlers against the simulator, in this process.

use std::time::Duration;

use aws_config::BehaviorVersion;
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use aws_smithy_async::rt::sleep::{AsyncSleep, Sleep};
use aws_types::{SdkConfig, region::Region, sdk_config::StalledStreamProtectionConfig};
use serde_json::{Value, json};
use stepup_core::base::Class;
use stepup_sim::{Error, FunctionError, Functions, Runner, Simulator};
use stepup_step::{Deployment, Settings, invoke};

pub const UPGRADE_MACHINE: &str = "Upgrade";
pub const FLEET_MACHINE: &str = "Fleet";

/// The name of each function of a run, and the substitution by which the definitions refer to it.
pub const FUNCTIONS: [(&str, &str); 15] = [
    ("plan", "PlanFunction"),
    ("gate", "GateFunction"),
    ("trigger-update", "TriggerUpdateFunction"),
    ("poll-update", "PollUpdateFunction"),
    ("verify-version", "VerifyVersionFunction"),
    ("resolve-kube-proxy", "ResolveKubeProxyFunction"),
    ("update-addon", "UpdateAddonFunction"),
    ("update-nodegroup", "UpdateNodegroupFunction"),
    ("check-health", "CheckHealthFunction"),
    ("run-hook", "RunHookFunction"),
    ("tidy-up", "TidyUpFunction"),
    ("report", "ReportFunction"),
    ("hold", "HoldFunction"),
    ("notify", "NotifyFunction"),
    ("start", "StartFunction"),
];

/// The same for the one function of a rollout.
pub const FLEET_FUNCTION: (&str, &str) = ("fleet", "FleetFunction");

/// A runner for the shipped definitions.
pub fn runner<F: Functions>(simulator: &Simulator, functions: F) -> Result<Runner<F>, Error> {
    runner_with(simulator, functions, &[])
}

/// The same, with `others` beside them, each a name and a definition.
pub fn runner_with<F: Functions>(
    simulator: &Simulator,
    functions: F,
    others: &[(&str, &str)],
) -> Result<Runner<F>, Error> {
    let shipped = [
        (UPGRADE_MACHINE, stepup_statemachine::UPGRADE),
        ("Leg", stepup_statemachine::LEG),
        (FLEET_MACHINE, stepup_statemachine::FLEET),
    ];
    simulator.deploy_relay(|endpoints, event| Box::pin(async move { relay::handle(&endpoints, event).await }));
    let deployment = stepup_sim::Deployment {
        machines: &[&shipped, others].concat(),
        substitutions: FUNCTIONS
            .iter()
            .chain([&FLEET_FUNCTION])
            .map(|&(name, key)| (key.to_owned(), name.to_owned()))
            .collect(),
    };
    Runner::new(simulator, deployment, functions)
}

/// Nothing here comes from the environment, so a rehearsal can reach no real credentials, endpoint or proxy.
pub(crate) fn config(simulator: &Simulator, access_key_id: &str) -> SdkConfig {
    let credentials = Credentials::new(access_key_id, stepup_sim::SECRET_ACCESS_KEY, None, None, "rehearsal");
    SdkConfig::builder()
        .region(Region::new(simulator.region()))
        .endpoint_url(simulator.endpoint())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .sleep_impl(NoBackoff)
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .behavior_version(BehaviorVersion::latest())
        .build()
}

/// Skips the SDK's pauses between attempts and keeps its timeouts. Their jitter, in real time, would decide which of
/// several calls meets a fault, and a rehearsal would not repeat itself.
#[derive(Debug)]
struct NoBackoff;

impl AsyncSleep for NoBackoff {
    fn sleep(&self, duration: Duration) -> Sleep {
        const TIMEOUT_MIN: Duration = Duration::from_secs(3);
        if duration < TIMEOUT_MIN { Sleep::new(async {}) } else { Sleep::new(tokio::time::sleep(duration)) }
    }
}

/// The functions' handlers, called directly.
pub struct InProcess(pub Deployment);

impl InProcess {
    pub fn new(simulator: &Simulator) -> Result<Self, Error> {
        let environment = simulator.environment();
        let settings =
            Settings::read(|name| environment.get(name).cloned()).map_err(|error| Error::Start(error.into()))?;
        Ok(Self(Deployment::new(config(simulator, stepup_sim::ACCESS_KEY_ID), settings)))
    }
}

impl Functions for InProcess {
    async fn invoke(&self, name: &str, payload: Value) -> Result<Value, FunctionError> {
        let deployment = &self.0;
        let outcome = match name {
            "plan" => invoke(name, plan::handle, deployment, payload).await,
            "gate" => invoke(name, gate::handle, deployment, payload).await,
            "trigger-update" => invoke(name, trigger_update::handle, deployment, payload).await,
            "poll-update" => invoke(name, poll_update::handle, deployment, payload).await,
            "verify-version" => invoke(name, verify_version::handle, deployment, payload).await,
            "resolve-kube-proxy" => invoke(name, resolve_kube_proxy::handle, deployment, payload).await,
            "update-addon" => invoke(name, update_addon::handle, deployment, payload).await,
            "update-nodegroup" => invoke(name, update_nodegroup::handle, deployment, payload).await,
            "check-health" => invoke(name, check_health::handle, deployment, payload).await,
            "run-hook" => invoke(name, run_hook::handle, deployment, payload).await,
            "tidy-up" => invoke(name, tidy_up::handle, deployment, payload).await,
            "report" => invoke(name, report::handle, deployment, payload).await,
            "hold" => invoke(name, hold::handle, deployment, payload).await,
            "notify" => invoke(name, notify::handle, deployment, payload).await,
            "start" => invoke(name, start::handle, deployment, payload).await,
            "fleet" => invoke(name, fleet::handle, deployment, payload).await,
            _ => Err(Class::Unexpected.error(format!("there is no function {name}"))),
        };
        outcome.map_err(|error| {
            let cause = json!({"errorType": error.class.to_string(), "errorMessage": error.message}).to_string();
            FunctionError { error: error.class.to_string(), cause }
        })
    }
}
