//! Reading a live cluster with a person's own credentials. Nothing here writes, or needs a deployment.

use std::{ops::ControlFlow, time::Duration};

use aws_config::{
    BehaviorVersion, profile::ProfileFileCredentialsProvider, provider_config::ProviderConfig, retry::RetryConfig,
    timeout::TimeoutConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_types::{SdkConfig, region::Region};
use jiff::Timestamp;
use serde_json::Value;
use stepup_aws::{Caller, Store};
use stepup_core::{
    base::{ClusterArn, Code, Finding, Outcome, Result},
    checks::Inspection,
    execute::tracking,
    request,
    request::Request,
    state::{Ending, Journal},
};
use stepup_step::Access;
use stepup_survey::{Draft, Survey};

use crate::Failure;

/// Credentials and region as the AWS CLI would find them.
pub async fn sdk_config(profile: Option<String>, region: Option<String>) -> Result<SdkConfig, Failure> {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_attempt_timeout(Duration::from_secs(30));
    // No state machine stands behind these calls to try again.
    let retries = RetryConfig::standard().with_max_attempts(5).with_initial_backoff(Duration::from_millis(250));
    let mut loader =
        aws_config::defaults(BehaviorVersion::latest()).retry_config(retries).timeout_config(timeouts.build());
    if let Some(profile) = &profile {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    let config = loader.load().await;
    let region = config.region().ok_or(Failure::NoRegion)?.clone();
    let Some(profile) = profile else { return Ok(config) };
    // A profile that is asked for by name outranks keys in the environment.
    let provider = ProfileFileCredentialsProvider::builder()
        .configure(&ProviderConfig::without_region().with_region(Some(region)))
        .profile_name(profile);
    Ok(config.into_builder().credentials_provider(SharedCredentialsProvider::new(provider.build())).build())
}

pub async fn sign_in(config: SdkConfig) -> Result<Caller, Failure> {
    Caller::identify(config).await.map_err(|error| {
        if error.message.to_lowercase().contains("expired") { Failure::Expired } else { Failure::SignIn(error) }
    })
}

pub(crate) fn check_account(caller: &Caller, cluster: &ClusterArn) -> Result<(), Vec<Finding>> {
    let (ours, theirs) = (&caller.home.account, &cluster.location.account);
    let message = format!("The cluster is in account {theirs}, and these credentials are for {ours}.");
    let mistake = Code::InvalidRequest.blocker("request.cluster", message, "Pass a --profile for it.");
    if ours == theirs { Ok(()) } else { Err(vec![mistake]) }
}

pub struct Session {
    pub(crate) reader: Access,
    pub(crate) request: Request,
    /// The request as it was written.
    pub(crate) input: Value,
    config: SdkConfig,
    now: Timestamp,
}

/// A checked plan, and everything that it was made from.
pub(crate) struct Reading<'a> {
    pub(crate) survey: Survey<'a>,
    pub(crate) draft: Draft,
    pub(crate) inspection: Inspection,
}

impl Session {
    /// Breaks with what is wrong with the request.
    pub async fn open(config: SdkConfig, input: Value) -> Result<ControlFlow<Vec<Finding>, Self>, Failure> {
        let caller = sign_in(config).await?;
        let request = match request::parse(&input, &caller.home) {
            Ok(request) => request,
            Err(mistakes) => return Ok(ControlFlow::Break(mistakes)),
        };
        if let Err(mistakes) = check_account(&caller, &request.cluster) {
            return Ok(ControlFlow::Break(mistakes));
        }
        Ok(ControlFlow::Continue(Self {
            reader: Access::new(caller.account(&request.cluster)),
            request,
            input,
            now: caller.now,
            config: caller.config,
        }))
    }

    /// Breaks with why there is no plan.
    pub(crate) async fn read(&self) -> Result<ControlFlow<Ending, Reading<'_>>> {
        // The journal is a deployment's.
        let journal = Journal::default();
        let mut survey = match Survey::take(&self.reader, &self.request, &journal, self.now).await? {
            ControlFlow::Continue(survey) => survey,
            ControlFlow::Break(ending) => return Ok(ControlFlow::Break(ending)),
        };
        let store_of = |bucket: &str| Some(Store::new(&self.config, bucket));
        survey.proven = match stepup_survey::read_proven(&self.request, store_of).await? {
            ControlFlow::Continue(proven) => proven,
            ControlFlow::Break(mistake) => {
                return Ok(ControlFlow::Break(Ending { outcome: Outcome::Invalid, findings: vec![mistake] }));
            }
        };
        let (route, limit) = match survey.route(survey.snapshot.cluster.version, &journal) {
            Ok(route) => route,
            Err(ending) => return Ok(ControlFlow::Break(ending)),
        };
        let mut draft = match survey.draft(route, self.request.node_rolls, &journal).await? {
            ControlFlow::Continue(draft) => draft,
            ControlFlow::Break(ending) => return Ok(ControlFlow::Break(ending)),
        };
        let under_way = survey.updates_under_way(&journal).await?;
        draft.plan.findings.extend(under_way.iter().map(|(change, _)| tracking::not_awaited(change)).chain(limit));
        let inspection = survey.inspect(&draft.plan, 0, None).await?;
        survey.check(&mut draft.plan, 0, &inspection);
        Ok(ControlFlow::Continue(Reading { survey, draft, inspection }))
    }
}
