//! Requests to the Kubernetes API, with paging and error classes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::{
    Client,
    core::{Request, params::ListParams, request},
};
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};
use stepup_core::{
    base::{Class, Error, Result},
    cluster::{Endpoint, Exposure},
};

use crate::{Relay, class_of, transport, unexpected, unreachable};

/// Each page is cut down to `stepup_core`'s types before the next is read, which bounds memory.
const PAGE_SIZE: u32 = 250;

#[derive(Clone)]
pub struct Kube {
    client: Client,
    exposure: Exposure,
}

type Call = Result<http::Request<Vec<u8>>, request::Error>;

enum Answer<T> {
    Found(T),
    NotFound,
    /// For a relay to return.
    TooLarge(Error),
}

impl Kube {
    pub fn new(endpoint: &Endpoint, token: SecretString) -> Result<Self> {
        Ok(Self { client: transport::client(endpoint, token)?, exposure: endpoint.exposure })
    }

    pub fn through(relay: Relay) -> Self {
        Self { client: relay.into_client(), exposure: Exposure::PrivateOnly }
    }

    async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<Answer<T>> {
        let call = call.map_err(|error| unexpected("a Kubernetes request", &error))?;
        let action = format!("Kubernetes {} {}", call.method(), call.uri().path());
        // Decoded here because the client would log a body that it cannot decode, environment values and all.
        match self.client.request_text(call).await {
            Ok(body) => serde_json::from_str(&body).map(Answer::Found).map_err(|error| undecodable(&action, &error)),
            Err(kube::Error::Api(status)) => {
                // Its 403 is no denial.
                let is_terminating =
                    status.details.iter().flat_map(|it| &it.causes).any(|it| it.reason == "NamespaceTerminating");
                let class = if is_terminating { Class::Transient } else { class_of(status.code) };
                let error = class.error(format!("{action}: {}", status.message));
                match status.code {
                    404 => Ok(Answer::NotFound),
                    413 => Ok(Answer::TooLarge(error)),
                    _ => Err(error),
                }
            }
            Err(kube::Error::Service(ref error)) if let Some(relays) = error.downcast_ref::<Error>() => {
                Err(relays.clone())
            }
            Err(ref error) => Err(unreachable(self.exposure, error)),
        }
    }

    /// `None` for a 404.
    pub(crate) async fn find<T: DeserializeOwned>(&self, call: Call) -> Result<Option<T>> {
        match self.ask(call).await? {
            Answer::Found(found) => Ok(Some(found)),
            Answer::NotFound => Ok(None),
            Answer::TooLarge(error) => Err(error),
        }
    }

    pub(crate) async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let path = call.as_ref().map_or("", |call| call.uri().path()).to_owned();
        self.find(call).await?.ok_or_else(|| missing(&path))
    }

    /// Lists `path` page by page, keeping what `convert` makes of each item.
    pub(crate) async fn list<T: DeserializeOwned, U>(
        &self,
        path: &str,
        selection: ListParams,
        convert: impl Fn(T) -> Result<Option<U>>,
    ) -> Result<Vec<U>> {
        let mut all = Vec::new();
        self.visit(path, selection, |item| convert(item).map(|kept| all.extend(kept))).await?;
        Ok(all)
    }

    /// Hands over the items of `path` one by one, and keeps none.
    pub(crate) async fn visit<T: DeserializeOwned>(
        &self,
        path: &str,
        selection: ListParams,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: ListMeta,
            items: Vec<T>,
        }

        let mut params = selection.limit(PAGE_SIZE);
        loop {
            let page: Page<T> = match self.ask(Request::new(path).list(&params)).await? {
                Answer::Found(page) => page,
                Answer::NotFound => return Err(missing(path)),
                Answer::TooLarge(error) => {
                    params.limit = Some(params.limit.filter(|limit| *limit > 1).ok_or(error)? / 2);
                    continue;
                }
            };
            page.items.into_iter().try_for_each(&mut visit)?;
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}

fn missing(path: &str) -> Error {
    Class::Refused.error(format!("Kubernetes has no {path}"))
}

/// serde's own message can quote the value that it stumbled on.
fn undecodable(action: &str, error: &serde_json::Error) -> Error {
    Class::Unexpected.error(format!(
        "{action}: the reply cannot be read at line {}, column {}",
        error.line(),
        error.column()
    ))
}
