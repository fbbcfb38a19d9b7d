//! Credentials for the cluster's account and region, and the Kubernetes token that they sign.

use std::time::{Duration, SystemTime};

use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_types::{SdkConfig, region::Region};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use secrecy::SecretString;
use stepup_core::base::{Class, ClusterArn, ExecutionArn, Location, Result};

use crate::error::{Reply, required};

pub struct Account {
    pub(crate) config: SdkConfig,
    pub(crate) cluster: ClusterArn,
    pub(crate) credentials: Credentials,
}

/// The same credentials, before a cluster has been chosen.
pub struct AccountRegion {
    pub(crate) config: SdkConfig,
    pub(crate) location: Location,
    pub(crate) credentials: Credentials,
}

impl AccountRegion {
    /// Assumes the role for this invocation alone, so that nothing held across a long wait can expire.
    pub async fn assume(own: &SdkConfig, location: &Location, role_name: &str, run: &ExecutionArn) -> Result<Self> {
        let regional = own.to_builder().region(Region::new(location.region.clone())).build();
        let role = location.role_arn(role_name);
        let call = aws_sdk_sts::Client::new(&regional).assume_role();
        let call = call.role_arn(&role).role_session_name(session_name(run)).duration_seconds(900);
        let issued = required(call.send().await.of(&format!("sts:AssumeRole on {role}"))?.credentials, "credentials")?;
        let credentials = Credentials::new(
            issued.access_key_id,
            issued.secret_access_key,
            Some(issued.session_token),
            None,
            "stepup",
        );

        let provider = SharedCredentialsProvider::new(credentials.clone());
        let config = regional.into_builder().credentials_provider(provider).identity_cache(no_cache()).build();
        Ok(Self { config, location: location.clone(), credentials })
    }

    pub fn cluster(&self, name: &str) -> Account {
        let cluster = ClusterArn { location: self.location.clone(), name: name.to_owned() };
        Account { config: self.config.clone(), cluster, credentials: self.credentials.clone() }
    }
}

impl Account {
    pub async fn assume(own: &SdkConfig, cluster: &ClusterArn, role_name: &str, run: &ExecutionArn) -> Result<Self> {
        Ok(AccountRegion::assume(own, &cluster.location, role_name, run).await?.cluster(&cluster.name))
    }

    pub fn config(&self) -> &SdkConfig {
        &self.config
    }

    pub fn cluster(&self) -> &ClusterArn {
        &self.cluster
    }

    /// A bearer token for the Kubernetes API: a presigned GetCallerIdentity that names the cluster.
    pub async fn kubernetes_token(&self) -> Result<SecretString> {
        let token = self.presigned_identity().await.map(|url| format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(url)));
        token.map(Into::into).map_err(|error| Class::Unexpected.caused_by("could not sign a Kubernetes token", &*error))
    }

    async fn presigned_identity(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        let region = &self.cluster.location.region;
        // The cluster, not this function, calls the URL, so no endpoint override applies to it.
        let sts = DefaultResolver::new().resolve_endpoint(&Params::builder().region(region).build()?).await?;
        let url = format!("{}/?Action=GetCallerIdentity&Version=2011-06-15", sts.url());

        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let identity = self.credentials.clone().into();
        let params = SigningParams::builder().identity(&identity).region(region).name("sts");
        let params = params.time(SystemTime::now()).settings(settings).build()?;
        let headers = [("x-k8s-aws-id", self.cluster.name.as_str())];
        let request = SignableRequest::new("GET", &url, headers.into_iter(), SignableBody::empty())?;
        let signed = sign(request, &params.into())?;
        Ok(form_urlencoded::Serializer::for_suffix(url.clone(), 0).extend_pairs(signed.output().params()).finish())
    }
}

/// A cache shared with the function's own role would keep every invocation's credentials for good.
fn no_cache() -> aws_sdk_sts::config::SharedIdentityCache {
    aws_sdk_sts::config::IdentityCache::no_cache()
}

/// Ties CloudTrail's and Kubernetes' audit entries to the run.
fn session_name(run: &ExecutionArn) -> String {
    let allowed = |c: &char| c.is_ascii_alphanumeric() || "+=,.@_-".contains(*c);
    "stepup-".chars().chain(run.name().chars().filter(allowed)).take(64).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_execution_name_gives_a_valid_session_name() {
        assert_eq!(session_name(&"arn:aws:states:r:1:execution:m:nächtlich(1)".into()), "stepup-nchtlich1");
        assert_eq!(session_name(&"x".repeat(80).into()).len(), 64);
    }
}
