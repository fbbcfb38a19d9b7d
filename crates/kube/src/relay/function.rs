//! The relay's own end. Nothing here logs, and no message quotes the event.

use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde_json::{Value, json};
use stepup_core::{
    base::{Class, Result},
    cluster::{Endpoint, Exposure},
    rollout::agreement::Round,
};

use super::{Answer, Call, Event};
use crate::{sample_version, transport, unreachable};

/// Lambda returns 6 MiB at most.
const ANSWER_BYTES_MAX: usize = 6_000_000;

/// Answers one event. `endpoints` are the URLs of the only clusters that it may dial.
pub async fn relay(endpoints: &[String], event: Value) -> Value {
    let answer = answer(endpoints, event).await;
    let answer =
        json!(answer.unwrap_or_else(|error| Answer::Failed { error: error.class.to_string(), message: error.message }));
    if answer.to_string().len() <= ANSWER_BYTES_MAX { answer } else { json!(too_large()) }
}

async fn answer(endpoints: &[String], event: Value) -> Result<Answer> {
    let Event { endpoint: url, certificate_authority, token, call } = Event::deserialize(event)
        .map_err(|_| Class::Refused.error("the call is not one that this release of it knows"))?;
    if !endpoints.iter().any(|known| host_of(known).eq_ignore_ascii_case(host_of(&url))) {
        return Err(Class::Refused
            .error("the cluster cannot be reached, because its endpoint is not in the relay's ClusterEndpoints"));
    }
    let endpoint = Endpoint {
        url,
        certificate_authority_pem: certificate_authority.into_bytes(),
        exposure: Exposure::PrivateOnly,
    };
    match call {
        Call::SampleVersion(planned) => match sample_version(&endpoint, token.into(), planned).await {
            Round::Agreed { answers } => Ok(Answer::Agreed { answers }),
            Round::Dissent(other) => Ok(Answer::Dissent(other)),
            Round::Failed(error) => Err(error),
        },
        Call::Request { method, path, content_type, body } => {
            let request = request(&method, &path, content_type, body);
            let request = request.ok_or_else(|| Class::Refused.error("the call is no request of a Kubernetes API"))?;
            forward(&transport::client(&endpoint, token.into())?, request).await
        }
    }
}

/// People copy an endpoint with or without its scheme.
fn host_of(url: &str) -> &str {
    url.trim().trim_start_matches("https://").trim_end_matches('/')
}

fn request(method: &str, path: &str, content_type: Option<String>, body: String) -> Option<Request<Vec<u8>>> {
    let mut request = Request::builder().method(method.parse::<Method>().ok()?).uri(path);
    if let Some(content_type) = content_type {
        request = request.header(header::CONTENT_TYPE, content_type);
    }
    // A whole URL could name another host.
    request.body(body.into_bytes()).ok().filter(|_| path.starts_with('/'))
}

async fn forward(client: &kube::Client, request: Request<Vec<u8>>) -> Result<Answer> {
    let response =
        client.send(request.map(Into::into)).await.map_err(|error| unreachable(Exposure::PrivateOnly, &error))?;
    let status = response.status().as_u16();
    match Limited::new(response.into_body(), ANSWER_BYTES_MAX).collect().await {
        Ok(body) => Ok(Answer::Response { status, body: String::from_utf8_lossy(&body.to_bytes()).into_owned() }),
        Err(error) if error.is::<LengthLimitError>() => Ok(too_large()),
        Err(error) => Err(unreachable(Exposure::PrivateOnly, &*error)),
    }
}

/// Whoever is listing then asks for a smaller page.
fn too_large() -> Answer {
    let status = StatusCode::PAYLOAD_TOO_LARGE.as_u16();
    let body = json!({"kind": "Status", "status": "Failure", "code": status, "message": "the reply is too large for the relay"});
    Answer::Response { status, body: body.to_string() }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    const TOKEN: &str = "k8s-aws-v1.secret";

    fn event(endpoint: &str, path: &str) -> Value {
        let authority = rcgen::generate_simple_self_signed(["cluster.test".to_owned()]).unwrap().cert.pem();
        let call = json!({"request": {"method": "GET", "path": path, "body": ""}});
        json!({"endpoint": endpoint, "certificateAuthority": authority, "token": TOKEN, "call": call})
    }

    #[tokio::test]
    async fn it_dials_only_its_own_clusters_and_never_repeats_a_token() {
        let stranger = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (theirs, ours) = (format!("https://{}", stranger.local_addr().unwrap()), "https://127.0.0.1:9");
        for event in [
            event(&theirs, "/version"),
            event(&format!("{ours}@{}", stranger.local_addr().unwrap()), "/version"),
            event(ours, &format!("{theirs}/version")),
            json!({"endpoint": ours, "certificateAuthority": "", "token": "", "call": TOKEN}),
        ] {
            let answer = relay(&[ours.to_owned()], event).await;
            assert_eq!(answer["failed"]["error"], "Stepup.Refused");
            assert!(!answer.to_string().contains(TOKEN), "{answer}");
        }
        assert!(futures_util::FutureExt::now_or_never(stranger.accept()).is_none());
    }
}
