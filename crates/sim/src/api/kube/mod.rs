//! The Kubernetes API, behind a load balancer that picks a server for each connection.

mod listing;
mod token;

use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};

pub(crate) use self::token::WEBHOOK_PATH;
use crate::{
    base::{Caller, Exchange, Json, Refusal, Reply, header, refuse, respond, segments},
    model::{Key, Lists, World, iam::rbac::Attributes, merge},
    safety,
    scenario::Fault,
};

pub(crate) const ACTIONS: [&str; 4] = ["kubernetes:get", "kubernetes:list", "kubernetes:create", "kubernetes:patch"];

/// The cause of a `Forbidden` that RBAC has no part in.
const TERMINATING: &str = "NamespaceTerminating";

type Answer = Result<Value, Refusal>;

/// The server that a new connection reaches, if it reaches any.
pub(crate) fn balance(world: &mut World) -> Option<u8> {
    let servers = world.api_servers();
    world.admits_a_connection().then(|| world.random.u8(..servers))
}

pub(crate) fn handle(world: &mut World, server: u8, request: &Request<Bytes>) -> Reply {
    let reply = |status, body: String| respond(status, &[("content-type", "application/json")], body);
    let body = serde_json::from_slice(request.body()).unwrap_or(Value::Null);
    if request.uri().path() == token::WEBHOOK_PATH {
        return Some(reply(200, token::review(world, &body).to_string()));
    }
    let (verb, action) = (verb_of(request), format!("kubernetes:{}", verb_of(request)));
    let caller = world.injected_error(&action).and_then(|()| authenticate(world, request));
    let answer = caller.clone().and_then(|caller| serve(world, server, caller, request, &body));
    if (verb == "patch" || is_eviction(request)) && !world.is_killed {
        let input = json!({"path": request.uri().path(), "body": body});
        world.note_write(&action, input, answer.is_ok());
    }
    let reply = match answer.map_err(|refusal| failure(&refusal)) {
        Ok(text) => world.delivers_reply(&action).then(|| reply(200, text))?,
        Err((status, failure)) => reply(status, failure.to_string()),
    };
    if let (Some(traffic), Ok(Caller::Role(role))) = (&mut world.traffic, caller) {
        let input = json!({"groups": world.grants.entries.get(&role), "body": body});
        traffic.push(Exchange::of(action, input, request, &reply));
    }
    Some(reply)
}

fn verb_of(request: &Request<Bytes>) -> &'static str {
    match *request.method() {
        Method::GET if key_of(request).is_some_and(|key| key.name.is_empty()) => "list",
        Method::GET => "get",
        Method::POST => "create",
        Method::PATCH => "patch",
        _ => "other",
    }
}

fn is_eviction(request: &Request<Bytes>) -> bool {
    request.uri().path().ends_with("/eviction")
}

fn serve(
    world: &mut World,
    server: u8,
    caller: Caller,
    request: &Request<Bytes>,
    body: &Value,
) -> Result<String, Refusal> {
    let verb = verb_of(request);
    let Some(key) = key_of(request) else {
        let is_version = verb == "get" && request.uri().path() == "/version";
        return if is_version { Ok(version(world, server).to_string()) } else { not_served() };
    };
    if (verb, key.resource.as_str()) == ("create", "selfsubjectaccessreviews") {
        return Ok(
            json!({"status": {"allowed": review(world, caller, &body["spec"]["resourceAttributes"])}}).to_string()
        );
    }
    let (segments, Key { namespace, name, .. }) = (segments(request), &key);
    let group = match &segments[..] {
        [root, group, ..] if root == "apis" => group.as_str(),
        _ => "",
    };
    let resource = if is_eviction(request) { "pods/eviction" } else { &key.resource };
    if !admits(world, caller, Attributes { verb, group, resource, namespace, name }) {
        let message = format!("{resource} {name:?} is forbidden: the caller cannot {verb} it in API group {group:?}");
        return refuse("Forbidden", message);
    }
    let object = match verb {
        "get" => product_rbac(world, &key).map_or_else(|| find(world, &key).map(|it| world.with_status(&key, it)), Ok),
        "list" => return listing::page(world, &key, request),
        "create" if is_eviction(request) => evict(world, &key),
        "patch" if group == "rbac.authorization.k8s.io" => apply_rbac(world, &key, request, body),
        "patch" => patch(world, &key, request, body),
        _ => not_served(),
    };
    object.map(|object| object.to_string())
}

fn failure(Refusal { code: reason, message }: &Refusal) -> (u16, Value) {
    if reason == TERMINATING {
        let (code, mut status) = failure(&Refusal { code: "Forbidden".to_owned(), message: message.clone() });
        status.fill(json!({"details": {"causes": [{"reason": TERMINATING, "field": "metadata.namespace"}]}}));
        return (code, status);
    }
    let code = match reason.as_str() {
        "Unauthorized" => 401,
        "Forbidden" => 403,
        "NotFound" => 404,
        "MethodNotAllowed" => 405,
        "Conflict" => 409,
        "Expired" => 410,
        "UnsupportedMediaType" => 415,
        "Invalid" => 422,
        "TooManyRequests" => 429,
        "InternalError" => 500,
        "ServiceUnavailable" => 503,
        _ => 400,
    };
    (
        code,
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "message": message, "code": code}),
    )
}

/// Anonymous callers cannot even read `/version`, as on EKS from 1.32.
fn authenticate(world: &World, request: &Request<Bytes>) -> Result<Caller, Refusal> {
    let caller = header(request, "authorization").and_then(|value| token::authenticate(world, value));
    let is_known = |caller: &Caller| !matches!(caller, Caller::Role(role) if !world.grants.is_mapped(*role));
    caller.filter(|it| is_known(it) && !world.is_killed).map_or_else(|| refuse("Unauthorized", "Unauthorized"), Ok)
}

fn admits(world: &World, caller: Caller, request: Attributes<'_>) -> bool {
    if let Caller::Role(role) = caller { world.grants.admits(role, request) } else { true }
}

fn review(world: &World, caller: Caller, asked: &Value) -> bool {
    let [verb, group, namespace, name] = ["/verb", "/group", "/namespace", "/name"].map(|key| asked.text(key));
    let resource = format!("{}/{}", asked.text("/resource"), asked.text("/subresource"));
    admits(world, caller, Attributes { verb, group, resource: resource.trim_end_matches('/'), namespace, name })
}

fn product_rbac(world: &World, key: &Key) -> Option<Value> {
    world.grants.rbac.iter().find(|object| Key::of(object) == *key).cloned()
}

fn apply_rbac(world: &mut World, key: &Key, request: &Request<Bytes>, manifest: &Value) -> Answer {
    if header(request, "content-type") != Some("application/apply-patch+yaml") || Key::of(manifest) != *key {
        return refuse("BadRequest", "the simulator takes RBAC objects by server-side apply, under their own name");
    }
    world.grants.rbac.retain(|object| Key::of(object) != *key);
    world.grants.rbac.push(manifest.clone());
    Ok(manifest.clone())
}

fn not_served<T>() -> Result<T, Refusal> {
    refuse("MethodNotAllowed", "the simulator does not serve this request")
}

/// The object that the path names. A collection has no name.
fn key_of(request: &Request<Bytes>) -> Option<Key> {
    let segments = segments(request);
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = &segments[..] else { return None };
    match *rest {
        ["namespaces", namespace, resource, name] | ["namespaces", namespace, resource @ "pods", name, "eviction"] => {
            Some(Key::new(resource, namespace, name))
        }
        ["namespaces", namespace, resource] => Some(Key::new(resource, namespace, "")),
        [resource, name] => Some(Key::new(resource, "", name)),
        [resource] => Some(Key::new(resource, "", "")),
        _ => None,
    }
}

fn version(world: &World, server: u8) -> Value {
    let minor = world.version_of_server(server);
    // By default a patch version for which no kube-proxy image exists, as is usual.
    let patch =
        world.cluster.control_plane.patch_versions.get(&minor).cloned().unwrap_or_else(|| format!("v{minor}.17"));
    let full = if patch.contains("-eks-") { patch } else { format!("v{}-eks-14f01f", patch.trim_start_matches('v')) };
    json!({"major": "1", "minor": format!("{}+", minor.0), "gitVersion": full, "platform": "linux/amd64"})
}

fn find<'a>(world: &'a World, key: &Key) -> Result<&'a Value, Refusal> {
    world
        .cluster
        .objects
        .get(key)
        .map_or_else(|| refuse("NotFound", format!("{} {:?} not found", key.resource, key.name)), Ok)
}

fn evict(world: &mut World, key: &Key) -> Answer {
    // Admission comes before budgets, and takes an eviction for new content.
    if world.hasten_namespace(&key.namespace) {
        let Key { name, namespace, .. } = key;
        let why = format!("unable to create new content in namespace {namespace} because it is being terminated");
        return refuse(TERMINATING, format!("pods {name:?} is forbidden: {why}"));
    }
    if world.protected_pods().iter().any(|pod| Key::of(pod) == *key) {
        return refuse("TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.");
    }
    safety::before_eviction(world, key);
    if !world.evict(key) {
        return refuse("NotFound", format!("pods {:?} not found", key.name));
    }
    Ok(json!({"kind": "Status", "status": "Success"}))
}

fn patch(world: &mut World, key: &Key, request: &Request<Bytes>, body: &Value) -> Answer {
    let lists = match header(request, "content-type") {
        Some("application/strategic-merge-patch+json") => Lists::MergeByName,
        Some("application/merge-patch+json") => Lists::Replace,
        _ => return refuse("UnsupportedMediaType", "the simulator knows only merge and strategic merge patches"),
    };
    let old = find(world, key)?.clone();
    let mut new = old.clone();
    merge(&mut new, body, lists);
    if Key::of(&new) != *key {
        return refuse("Invalid", "an object's kind, namespace and name are immutable");
    }
    if key.resource == "ec2nodeclasses"
        && new["spec"]["amiFamily"].is_null()
        && new["spec"]["amiSelectorTerms"][0]["alias"].is_null()
        && !old["spec"]["amiSelectorTerms"][0]["alias"].is_null()
    {
        return refuse("Invalid", "must specify amiFamily if amiSelectorTerms does not contain an alias");
    }
    safety::before_patch(world, key, &old, &new);
    let is_synced =
        safety::is_kept_by_tool(&old) || world.has_fault(|fault| matches!(fault, Fault::RevertsEdits(true)));
    if is_synced && matches!(key.resource.as_str(), "nodepools" | "ec2nodeclasses") {
        world.resync(old);
    }
    world.update_object(new);
    find(world, key).map(|object| world.with_status(key, object))
}
