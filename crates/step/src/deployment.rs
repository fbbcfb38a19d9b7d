//! What a function knows of the deployment that it belongs to.

use std::time::Duration;

use aws_config::{BehaviorVersion, retry::RetryConfig, timeout::TimeoutConfig};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_types::SdkConfig;
use stepup_aws::{AccountRegion, Executions, Hooks, Store};
use stepup_core::{
    base::{Class, ClusterArn, ExecutionArn, Location, Result, StackName, StateMachineArn},
    report::notice::Notice,
    state::{Root, Run},
};

use crate::{Access, Operator, Records, RolloutRecords};

pub struct Settings {
    pub stack: StackName,
    pub state_machine: StateMachineArn,
    pub fleet_machine: StateMachineArn,
    pub topic: String,
    pub bucket: String,
    /// Role names, which are the same in every cluster's account. A request cannot choose them.
    pub reader_role: String,
    pub operator_role: String,
    /// Globs of the service roles whose stacks may be updated.
    pub stack_roles: Vec<String>,
}

impl Settings {
    /// From the variables that the template sets.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name| lookup(name).ok_or_else(|| Class::Unexpected.error(format!("{name} is not set")));
        // Without it no role is allowed.
        let stack_roles = lookup("STEPUP_STACK_ROLES").unwrap_or_default();
        Ok(Self {
            stack: variable("STEPUP_STACK")?.into(),
            state_machine: variable("STEPUP_STATE_MACHINE")?.into(),
            fleet_machine: variable("STEPUP_FLEET_MACHINE")?.into(),
            topic: variable("STEPUP_TOPIC")?,
            bucket: variable("STEPUP_BUCKET")?,
            reader_role: variable("STEPUP_READER_ROLE")?,
            operator_role: variable("STEPUP_OPERATOR_ROLE")?,
            stack_roles: stack_roles.split(',').map(|glob| glob.trim().to_owned()).collect(),
        })
    }
}

pub struct Deployment {
    config: SdkConfig,
    pub settings: Settings,
}

impl Deployment {
    pub fn new(config: SdkConfig, settings: Settings) -> Self {
        // A few quick attempts spare a step of many calls from starting over. Long waits are the definition's.
        let retries = RetryConfig::standard().with_max_attempts(3).with_initial_backoff(Duration::from_millis(100));
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(5))
            .operation_attempt_timeout(Duration::from_secs(15));
        let config = config.into_builder().retry_config(retries).timeout_config(timeouts.build());
        Self { config: config.behavior_version(BehaviorVersion::latest()).build(), settings }
    }

    pub(crate) async fn from_environment() -> Result<Self> {
        let settings = Settings::read(|name| std::env::var(name).ok())?;
        // One client for all services: each would otherwise load the trust store and connect anew, every invocation.
        let http =
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build_https();
        let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http);
        let credentials = aws_config::environment::EnvironmentVariableCredentialsProvider::new();
        Ok(Self::new(loader.credentials_provider(credentials).load().await, settings))
    }

    pub async fn reader(&self, run: &Run) -> Result<Access> {
        Access::assume(&self.config, &self.settings.reader_role, run).await
    }

    /// The reader's access to all the clusters of an account and a region.
    pub async fn reader_in(&self, location: &Location, rollout: &ExecutionArn) -> Result<AccountRegion> {
        AccountRegion::assume(&self.config, location, &self.settings.reader_role, rollout).await
    }

    pub async fn operator(&self, run: &Run) -> Result<Operator> {
        Access::assume(&self.config, &self.settings.operator_role, run).await.map(Operator::new)
    }

    pub fn executions(&self) -> Executions {
        Executions::new(&self.config)
    }

    pub fn hooks(&self) -> Hooks {
        Hooks::new(&self.config)
    }

    pub fn store(&self) -> Store {
        Store::new(&self.config, &self.settings.bucket)
    }

    pub async fn broadcast(&self, notice: &Notice) -> Result<()> {
        stepup_aws::broadcast(&self.config, &self.settings.topic, notice).await
    }

    pub async fn put_event(&self, notice: &Notice) -> Result<()> {
        stepup_aws::put_event(&self.config, notice).await
    }

    pub fn records(&self, run: &Run) -> Result<Records> {
        Ok(self.records_of(run.cluster()?, &run.root))
    }

    pub fn records_of(&self, cluster: &ClusterArn, root: &Root) -> Records {
        Records::new(&self.config, &self.settings.bucket, cluster, root)
    }

    pub fn rollout_records(&self, root: &Root) -> RolloutRecords {
        RolloutRecords::new(self.store(), root)
    }
}
