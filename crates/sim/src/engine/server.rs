//! The listeners on loopback: plain HTTP for AWS's services, and TLS for each cluster's Kubernetes API.

use std::{io, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer, server::Acceptor};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{LazyConfigAcceptor, TlsAcceptor};

use super::clock;
use crate::{
    api::{aws, kube},
    base::{KubernetesEndpoint, Reply, respond},
    model::{ClusterId, RelayCall, Shared, World},
};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Sockets {
    pub(crate) aws_url: String,
    aws_listener: TcpListener,
    /// In the order of the scenario's clusters.
    kubernetes: Vec<KubernetesSocket>,
}

struct KubernetesSocket {
    endpoint: KubernetesEndpoint,
    listener: TcpListener,
    tls: TlsAcceptor,
}

impl Sockets {
    pub(crate) async fn bind(aws_port: u16, clusters: usize) -> Result<Self, AnyError> {
        let (aws_listener, mut kubernetes) = (TcpListener::bind(("127.0.0.1", aws_port)).await?, Vec::new());
        for _ in 0..clusters {
            let (listener, (authority_pem, tls)) = (TcpListener::bind("127.0.0.1:0").await?, certificates()?);
            let endpoint = KubernetesEndpoint { url: format!("https://{}", listener.local_addr()?), authority_pem };
            kubernetes.push(KubernetesSocket { endpoint, listener, tls });
        }
        Ok(Self { aws_url: format!("http://{}", aws_listener.local_addr()?), aws_listener, kubernetes })
    }

    pub(crate) fn kubernetes_endpoints(&self) -> Vec<KubernetesEndpoint> {
        self.kubernetes.iter().map(|it| it.endpoint.clone()).collect()
    }

    pub(crate) fn serve(self, world: &Shared) -> JoinSet<()> {
        let (for_aws, mut servers) = (world.clone(), JoinSet::new());
        servers.spawn(accept(self.aws_listener, move |tcp| converse(tcp, for_aws.clone(), aws::handle)));
        for (index, KubernetesSocket { listener, tls, .. }) in self.kubernetes.into_iter().enumerate() {
            let world = world.clone();
            servers.spawn(accept(listener, move |tcp| {
                serve_kubernetes(tcp, tls.clone(), world.clone(), ClusterId(index))
            }));
        }
        servers
    }
}

async fn serve_kubernetes(tcp: TcpStream, tls: TlsAcceptor, world: Shared, cluster: ClusterId) {
    let server = {
        let mut world = world.lock();
        world.select(cluster);
        kube::balance(&mut world)
    };
    let Some(server) = server else {
        // Closing with the greeting unread would sometimes be a reset, and sometimes not.
        return drop(LazyConfigAcceptor::new(Acceptor::default(), tcp).await);
    };
    if let Ok(stream) = tls.accept(tcp).await {
        converse(stream, world, move |world, request| {
            world.select(cluster);
            kube::handle(world, server, request)
        })
        .await;
    }
}

/// A CA made for this simulation alone, and a server certificate that it signed.
fn certificates() -> Result<(String, TlsAcceptor), AnyError> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "kubernetes");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&PKCS_ED25519)?)?;
    let key = KeyPair::generate_for(&PKCS_ED25519)?;
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    config.send_tls13_tickets = 0;
    Ok((authority.pem(), Arc::new(config).into()))
}

async fn accept<F: Future<Output = ()> + Send + 'static>(listener: TcpListener, serve: impl Fn(TcpStream) -> F) {
    let mut connections = JoinSet::new();
    while let Ok((tcp, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        if tcp.set_nodelay(true).is_ok() {
            connections.spawn(serve(tcp));
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    world: Shared,
    handle: impl Fn(&mut World, &Request<Bytes>) -> Reply,
) {
    let service = service_fn(|request| answer(request, &world, &handle));
    // A connection ends in an error whenever a reply is lost on purpose or a client hangs up.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(
    request: Request<Incoming>,
    world: &Shared,
    handle: impl Fn(&mut World, &Request<Bytes>) -> Reply,
) -> io::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await.map_err(io::Error::other)?.to_bytes());
    let (mut reply, relay_call) = {
        let mut world = world.lock();
        let (reply, now) = (handle(&mut world, &request), world.second);
        // What the call began may take no time at all.
        clock::advance_to(&mut world, now);
        (reply, world.relays.accepted.take())
    };
    if let Some(call) = relay_call {
        let answer = run_relay(world, call).await;
        reply = reply.map(|_| answer);
    }
    Ok(reply.ok_or(io::ErrorKind::ConnectionAborted)?.map(Full::new))
}

/// It calls the Kubernetes API, which needs the world.
async fn run_relay(world: &Shared, RelayCall { code, endpoints, event }: RelayCall) -> Response<Bytes> {
    const ANSWER_BYTES_MAX: usize = 6_291_556;
    world.lock().relays.running += 1;
    let answer = code(endpoints, event).await.to_string();
    world.lock().relays.running -= 1;
    if answer.len() > ANSWER_BYTES_MAX {
        return respond(
            200,
            &[("x-amz-function-error", "Unhandled")],
            r#"{"errorType":"Function.ResponseSizeTooLarge"}"#,
        );
    }
    respond(200, &[("content-type", "application/json")], answer)
}
