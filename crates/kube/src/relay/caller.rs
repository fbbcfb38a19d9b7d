//! The deployment's end of a relay.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use secrecy::{ExposeSecret, SecretString};
use stepup_core::{
    base::{Class, Error, Minor, Result},
    cluster::Endpoint,
    rollout::agreement::Round,
};

use super::{Answer, Call, Event};
use crate::unexpected;

type Invoke = dyn Fn(Vec<u8>) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync;

#[derive(Clone)]
pub struct Relay {
    invoke: Arc<Invoke>,
    endpoint: Endpoint,
    token: SecretString,
}

impl Relay {
    /// `invoke` gives the function a payload, and returns its answer.
    pub fn new(
        endpoint: &Endpoint,
        token: SecretString,
        invoke: impl Fn(Vec<u8>) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync + 'static,
    ) -> Self {
        Self { invoke: Arc::new(invoke), endpoint: endpoint.clone(), token }
    }

    pub async fn sample_version(&self, planned: Minor) -> Round {
        match self.ask(Call::SampleVersion(planned)).await {
            Ok(Answer::Agreed { answers }) => Round::Agreed { answers },
            Ok(Answer::Dissent(other)) => Round::Dissent(other),
            Ok(_) => Round::Failed(not_understood()),
            Err(error) => Round::Failed(error),
        }
    }

    pub(crate) fn into_client(self) -> Client {
        Client::new(tower::service_fn(move |request| self.clone().carry(request)), "default")
    }

    async fn carry(self, request: Request<Body>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(|error| unexpected("a Kubernetes request", &error))?.to_bytes();
        let call = Call::Request {
            method: head.method.to_string(),
            path: head.uri.to_string(),
            content_type: head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()).map(str::to_owned),
            body: String::from_utf8_lossy(&body).into_owned(),
        };
        let Answer::Response { status, body } = self.ask(call).await? else { return Err(not_understood()) };
        Response::builder().status(status).body(body.into_bytes().into()).map_err(|_| not_understood())
    }

    async fn ask(&self, call: Call) -> Result<Answer> {
        let event = Event {
            endpoint: self.endpoint.url.clone(),
            certificate_authority: String::from_utf8_lossy(&self.endpoint.certificate_authority_pem).into_owned(),
            token: self.token.expose_secret().to_owned(),
            call,
        };
        let payload = serde_json::to_vec(&event).map_err(|error| unexpected("a call to the relay", &error))?;
        match serde_json::from_slice(&(self.invoke)(payload).await?).map_err(|_| not_understood())? {
            Answer::Failed { error, message } => Err(error
                .parse::<Class>()
                .map_err(|_| not_understood())?
                .error(format!("through the relay, {message}"))),
            answer => Ok(answer),
        }
    }
}

fn not_understood() -> Error {
    Class::Refused.error("the function that the cluster's policy names does not answer as a relay of this release does")
}
