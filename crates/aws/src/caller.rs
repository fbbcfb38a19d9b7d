//! A person's own credentials, as the command line uses them.

use std::sync::{Arc, OnceLock};

use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{Intercept, context::BeforeDeserializationInterceptorContextRef},
        runtime_components::RuntimeComponents,
    },
};
use aws_smithy_types::config_bag::ConfigBag;
use aws_types::{SdkConfig, region::Region};
use jiff::Timestamp;
use stepup_core::base::{Class, ClusterArn, Location, Result};

use crate::{
    Account, AccountRegion,
    error::{Reply, required},
};

/// Whoever the environment's credentials belong to.
pub struct Caller {
    pub arn: String,
    pub home: Location,
    /// AWS's time, which a workstation's clock may not be.
    pub now: Timestamp,
    pub config: SdkConfig,
    credentials: Credentials,
}

impl Caller {
    pub async fn identify(config: SdkConfig) -> Result<Self> {
        let (region, provider) = (required(config.region(), "region")?.to_string(), config.credentials_provider());
        let credentials = required(provider, "credentials provider")?.provide_credentials().await;
        let credentials = credentials.map_err(|error| Class::Unauthorized.caused_by("no credentials", &error))?;
        // Signing in can take a program or a portal, so it is done once.
        let config =
            config.into_builder().credentials_provider(SharedCredentialsProvider::new(credentials.clone())).build();

        let date = ReplyDate::default();
        let call = aws_sdk_sts::Client::new(&config).get_caller_identity().customize().interceptor(date.clone());
        let identity = call.send().await.of("sts:GetCallerIdentity")?;
        let arn = required(identity.arn, "Arn")?;
        let partition = required(arn.split(':').nth(1), "partition")?.to_owned();
        let home = Location { partition, region, account: required(identity.account, "Account")? };
        Ok(Self { arn, home, now: date.0.get().copied().unwrap_or_else(Timestamp::now), config, credentials })
    }

    #[must_use]
    pub fn at(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    pub fn account(&self, cluster: &ClusterArn) -> Account {
        self.in_location(cluster.location.clone()).cluster(&cluster.name)
    }

    pub fn in_location(&self, location: Location) -> AccountRegion {
        let config = self.config.to_builder().region(Region::new(location.region.clone())).build();
        AccountRegion { config, location, credentials: self.credentials.clone() }
    }
}

#[derive(Clone, Debug, Default)]
struct ReplyDate(Arc<OnceLock<Timestamp>>);

impl Intercept for ReplyDate {
    fn name(&self) -> &'static str {
        "ReplyDate"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(Ok(date)) = context.response().headers().get("date").map(jiff::fmt::rfc2822::parse) {
            self.0.get_or_init(|| date.timestamp());
        }
        Ok(())
    }
}
