//! Checking a bearer token as aws-iam-authenticator and STS do between them.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    base::{Caller, Json, hash},
    model::{Audience, World},
};

const BYTES_MAX: usize = 4_096;

const LIFE_SECONDS: u64 = 15 * 60;

const QUERY_KEYS: &str = "Action Version X-Amz-Algorithm X-Amz-Credential X-Amz-Date X-Amz-Expires \
    X-Amz-Security-Token X-Amz-Signature X-Amz-SignedHeaders";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) const WEBHOOK_PATH: &str = "/authenticate";

/// Answers a real API server's TokenReview, as the authenticator on EKS's control plane does.
pub(super) fn review(world: &World, review: &Value) -> Value {
    let groups = match authenticate(world, &format!("Bearer {}", review.text("/spec/token"))) {
        Some(Caller::Role(role)) => world.grants.entries.get(&role).map(|groups| (role, groups)),
        _ => None,
    };
    let user = groups.map(|(role, groups)| json!({"username": role, "groups": groups}));
    json!({"apiVersion": review["apiVersion"], "kind": "TokenReview", "status": {"authenticated": user.is_some(), "user": user}})
}

/// Whom the token proves.
pub(super) fn authenticate(world: &World, authorization: &str) -> Option<Caller> {
    let token = authorization.strip_prefix("Bearer ").filter(|token| token.len() <= BYTES_MAX)?;
    let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.")?).ok()?).ok()?;
    let (host, query) = url.strip_prefix("https://")?.split_once("/?")?;
    let mut query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();

    let is_well_formed = host.starts_with("sts.")
        && query.keys().all(|key| QUERY_KEYS.split_whitespace().any(|known| known == key))
        && query.get("Action")? == "GetCallerIdentity"
        && query.get("X-Amz-SignedHeaders")? == "host;x-k8s-aws-id"
        && query.get("X-Amz-Expires")?.parse::<u16>().ok()? <= 900;
    let signature = query.remove("X-Amz-Signature")?;
    let (key, scope) = query.get("X-Amz-Credential")?.split_once('/')?;
    let Some(session) = world.sessions.get(key) else {
        // A stranger's secret is not known, so its signature cannot be checked.
        return (is_well_formed && world.audience == Audience::Anyone).then_some(Caller::Outsider);
    };

    let pairs = query.iter().map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, ESCAPED)));
    let canonical = format!(
        "GET\n/\n{}\nhost:{host}\nx-k8s-aws-id:{}\n\nhost;x-k8s-aws-id\n{}",
        pairs.collect::<Vec<_>>().join("&"),
        world.cluster.control_plane.name,
        hash("", 64)
    );
    let to_sign = format!("AWS4-HMAC-SHA256\n{}\n{scope}\n{}", query.get("X-Amz-Date")?, hash(canonical, 64));
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let expected =
        scope.split('/').chain([to_sign.as_str()]).fold(format!("AWS4{}", session.secret).into_bytes(), sign);

    // The signature's date is real time, so the token's age counts from when its credentials were issued.
    let is_fresh = world.second < session.expires.min(session.issued + LIFE_SECONDS);
    (is_well_formed && is_fresh && query.contains_key("X-Amz-Security-Token") && hex::encode(expected) == signature)
        .then_some(Caller::Role(session.role))
}
