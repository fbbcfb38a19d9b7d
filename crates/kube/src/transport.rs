//! The connections under `kube`'s client.
//!
//! Its own connector leaves Nagle's algorithm on, so the first request on each connection would wait some 40 ms for
//! the handshake's last packet to be acknowledged. Nothing here retries, since the definition owns retries.

use std::time::Duration;

use hyper_rustls::HttpsConnectorBuilder;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt};
use secrecy::SecretString;
use stepup_core::{base::Result, cluster::Endpoint};
use tower::{BoxError, ServiceBuilder};

use crate::{trusting, unexpected, url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) fn client(endpoint: &Endpoint, token: SecretString) -> Result<Client> {
    let mut config = Config::new(url(endpoint)?);
    config.auth_info.token = Some(token);
    let tls = HttpsConnectorBuilder::new().with_tls_config(trusting(endpoint)?).https_only().enable_http1();
    let mut connector = TimeoutConnector::new(tls.wrap_connector(tcp()));
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_read_timeout(Some(SILENCE_TIMEOUT));
    connector.set_write_timeout(Some(SILENCE_TIMEOUT));
    // A pooled connection's silence counts from its latest request.
    connector.set_reset_reader_on_write(true);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(|error| unexpected("the cluster's token", &error))?)
        .map_err(BoxError::from)
        .service(legacy::Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_request_is_not_held_back_for_an_acknowledgement() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap()).parse().unwrap();
        assert!(tcp().oneshot(url).await.unwrap().inner().nodelay().unwrap());
    }
}
