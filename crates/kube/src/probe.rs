//! Sampling `/version` over fresh connections.
//!
//! The load balancer picks a server for each TCP connection, so a pooled client would ask the same one
//! every time. This goes below `kube` to choose the address and to share nothing between questions.

use std::{
    collections::BTreeSet,
    net::{Ipv6Addr, SocketAddr, UdpSocket},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use rustls::{client::Resumption, pki_types::ServerName};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use stepup_core::{
    base::{Class, Minor, Result},
    cluster::{Endpoint, Exposure},
    rollout::agreement::{ANSWERS_PER_ROUND, Round},
};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;

use crate::{class_of, trusting, unexpected, unreachable, url};

const TIMEOUT: Duration = Duration::from_secs(5);
const BODY_BYTES_MAX: usize = 64 * 1024;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// One round: asks every address that the endpoint resolves to now, until one answers other than `planned`.
pub async fn sample_version(endpoint: &Endpoint, token: SecretString, planned: Minor) -> Round {
    let round = async {
        let probe = Probe::new(endpoint, token)?;
        probe.round(&probe.addresses().await?, planned).await
    };
    round.await.unwrap_or_else(Round::Failed)
}

struct Probe {
    url: Uri,
    host: String,
    tls: TlsConnector,
    token: SecretString,
    exposure: Exposure,
}

impl Probe {
    fn new(endpoint: &Endpoint, token: SecretString) -> Result<Self> {
        let url = url(endpoint)?;
        let host = url.host().ok_or_else(|| Class::Unexpected.error("the cluster's endpoint has no host"))?.to_owned();
        let mut config = trusting(endpoint)?;
        config.resumption = Resumption::disabled();
        Ok(Self { url, host, tls: Arc::new(config).into(), token, exposure: endpoint.exposure })
    }

    async fn addresses(&self) -> Result<BTreeSet<SocketAddr>> {
        let found = lookup_host((self.host.as_str(), self.url.port_u16().unwrap_or(443))).await;
        let found = found.map_err(|error| unreachable(self.exposure, &error))?;
        match found.filter(|address| address.is_ipv4() || has_ipv6_route(*address)).collect::<BTreeSet<_>>() {
            none if none.is_empty() => Err(Class::Unreachable.error(format!("{} has no usable address", self.host))),
            addresses => Ok(addresses),
        }
    }

    async fn round(&self, addresses: &BTreeSet<SocketAddr>, planned: Minor) -> Result<Round> {
        let answers = addresses.len() * ANSWERS_PER_ROUND;
        for address in addresses.iter().cycle().take(answers) {
            let answer = self.ask(*address).await?;
            if answer != planned {
                return Ok(Round::Dissent(answer));
            }
        }
        Ok(Round::Agreed { answers })
    }

    async fn ask(&self, address: SocketAddr) -> Result<Minor> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }

        let reply = tokio::time::timeout(TIMEOUT, self.exchange(address)).await.unwrap_or_else(|late| Err(late.into()));
        let (status, body) = reply.map_err(|error| unreachable(self.exposure, &*error))?;
        if !status.is_success() {
            return Err(class_of(status.as_u16()).error(format!("Kubernetes GET /version: {status}")));
        }
        let version: Version = serde_json::from_slice(&body).map_err(|error| unexpected("/version", &error))?;
        Minor::of(&version.git_version).map_err(|error| unexpected("/version", &error))
    }

    async fn exchange(&self, address: SocketAddr) -> Result<(StatusCode, Bytes), AnyError> {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        let tls = self.tls.connect(ServerName::try_from(self.host.clone())?, tcp).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(tls)).await?;
        let request = Request::get("/version")
            .header(header::HOST, self.url.authority().map_or(self.host.as_str(), |it| it.as_str()))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token.expose_secret()))
            .body(Empty::<Bytes>::new())?;
        let reply = pin!(async {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head.status, Limited::new(body, BODY_BYTES_MAX).collect().await?.to_bytes()))
        });
        // The connection makes progress only while it is polled, and closes when it is dropped here.
        match select(reply, connection).await {
            Either::Left((reply, _)) => reply,
            Either::Right((_, reply)) => reply.await,
        }
    }
}

/// A dual-stack endpoint also has addresses that an IPv4-only function can never reach, behind which are
/// the same servers. Connecting a UDP socket looks up the route and sends nothing.
fn has_ipv6_route(address: SocketAddr) -> bool {
    UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).and_then(|socket| socket.connect(address)).is_ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use http_body_util::Full;
    use rcgen::CertifiedKey;
    use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
    use tokio::net::TcpListener;
    use tokio_rustls::TlsAcceptor;

    use super::*;

    type Identity = CertifiedKey<rcgen::KeyPair>;

    fn identity() -> Identity {
        rcgen::generate_simple_self_signed(["cluster.test".to_owned()]).unwrap()
    }

    /// An API server on loopback, and a count of its connections.
    async fn server(identity: &Identity, version: &'static str) -> (SocketAddr, Arc<AtomicUsize>) {
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, connections) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&connections);
        tokio::spawn(async move {
            while let Ok(tls) = acceptor.accept(listener.accept().await.unwrap().0).await {
                count.fetch_add(1, Ordering::SeqCst);
                let body = Full::<Bytes>::from(format!(r#"{{"gitVersion": "{version}"}}"#));
                let answer = hyper::service::service_fn(|_| async { http::Response::builder().body(body.clone()) });
                let _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(tls), answer).await;
            }
        });
        (address, connections)
    }

    async fn round(trusted: &Identity, addresses: &[SocketAddr]) -> Result<Round> {
        let certificate_authority_pem = trusted.cert.pem().into_bytes();
        let endpoint =
            Endpoint { url: "https://cluster.test".into(), certificate_authority_pem, exposure: Exposure::Public };
        Probe::new(&endpoint, "token".into())?.round(&addresses.iter().copied().collect(), Minor::v1(35)).await
    }

    #[tokio::test]
    async fn every_address_is_asked_on_connections_of_its_own() {
        let identity = identity();
        let ((first, first_count), (second, second_count)) =
            (server(&identity, "v1.35.1").await, server(&identity, "v1.35.2").await);
        assert_eq!(round(&identity, &[first, second]).await, Ok(Round::Agreed { answers: 20 }));
        assert_eq!((first_count.load(Ordering::SeqCst), second_count.load(Ordering::SeqCst)), (10, 10));

        let (stale, _) = server(&identity, "v1.34.9-eks-14f01f").await;
        assert_eq!(round(&identity, &[first, stale, second]).await, Ok(Round::Dissent(Minor::v1(34))));
    }

    #[tokio::test]
    async fn a_server_outside_the_clusters_ca_is_not_believed() {
        let (impostor, _) = server(&identity(), "v1.35.1").await;
        let error = round(&identity(), &[impostor]).await.unwrap_err();
        assert!(error.class == Class::Unreachable && error.message.contains("certificate"), "{error}");
    }
}
