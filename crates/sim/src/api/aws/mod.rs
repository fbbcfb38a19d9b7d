//! AWS's services: who is calling, which operation it is, and which faults it meets.

mod access_entries;
mod auto_scaling;
mod change_sets;
mod cloudformation;
mod cloudwatch;
mod ec2;
mod ecr;
mod eks;
mod eks_insights;
mod eks_updates;
mod events;
mod iam;
mod lambda;
mod quotas;
mod s3;
mod sns;
mod ssm;
mod states;
mod sts;
mod wire;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use self::{cloudformation::SERVICE, wire::Protocol};
use crate::{
    access::needs_of,
    base::{ACCESS_KEY_ID, Call, Caller, Exchange, Json, PERSON_ACCESS_KEY_ID, Refusal, Reply, header, refuse},
    model::{
        Audience, World,
        iam::{Who, policy::account_of},
    },
    scenario::Scenario,
};

pub(crate) struct Service {
    /// As in a signature's scope and an IAM action.
    name: &'static str,
    protocol: Protocol,
    operations: &'static [Operation],
}

struct Operation {
    name: &'static str,
    /// For REST services: `GET /clusters/{name}`.
    route: &'static str,
    handler: Handler,
}

#[derive(Clone, Copy)]
enum Handler {
    Read(fn(&World, &Call) -> Answer),
    /// The product's own bookkeeping, which is not among a record's writes.
    Keep(fn(&mut World, &Call) -> Answer),
    Change(fn(&mut World, &Call) -> Result<Effect, Refusal>),
}

const fn operation(name: &'static str, route: &'static str, handler: Handler) -> Operation {
    Operation { name, route, handler }
}

const SERVICES: [Service; 15] = [
    eks::SERVICE,
    ssm::SERVICE,
    sts::SERVICE,
    states::SERVICE,
    sns::SERVICE,
    events::SERVICE,
    cloudwatch::SERVICE,
    iam::SERVICE,
    lambda::SERVICE,
    quotas::SERVICE,
    ecr::SERVICE,
    s3::SERVICE,
    SERVICE,
    ec2::SERVICE,
    auto_scaling::SERVICE,
];

type Answer = Result<Value, Refusal>;

enum Effect {
    Made(Value),
    /// A repeated token: the same reply, and no change.
    Replayed(Value),
}

/// Every action that a fault can name.
pub(crate) fn actions() -> impl Iterator<Item = String> {
    SERVICES
        .iter()
        .flat_map(|service| service.operations.iter().map(|operation| format!("{}:{}", service.name, operation.name)))
}

/// S3 and Kubernetes' lists are strongly consistent.
pub(crate) fn may_be_stale(action: &str) -> bool {
    let is_read = ["Describe", "List"].iter().any(|verb| action.contains(verb));
    is_read && ["eks:", "ec2:", "autoscaling:", "states:"].iter().any(|service| action.starts_with(service))
}

pub(crate) fn handle(world: &mut World, request: &Request<Bytes>) -> Reply {
    // Authorization: AWS4-HMAC-SHA256 Credential=KEY/DATE/REGION/SERVICE/aws4_request, …
    let scope =
        header(request, "authorization").and_then(|it| it.split_once("Credential=")).map_or("", |(_, scope)| scope);
    let [key, _, region, service, ..] = scope.split('/').collect::<Vec<_>>()[..] else {
        return Some(Protocol::RestJson.encode("", refuse("MissingAuthenticationToken", "The request is not signed")));
    };
    let Some(service) = SERVICES.iter().find(|known| known.name == service) else {
        return Some(
            Protocol::RestJson.encode("", refuse("UnknownOperationException", format!("{service} is not simulated"))),
        );
    };
    let (operation, input) = match service.protocol.decode(service.operations, request) {
        Ok(decoded) => decoded,
        Err(refusal) => return Some(service.protocol.encode("", Err(refusal))),
    };
    let action = format!("{}:{}", service.name, operation.name);
    world.calls.entry(action.clone()).or_default().add(world.second);
    let recorded_input = world.traffic.is_some().then(|| input.clone());
    let answer = identify(world, key).and_then(|(caller, account)| {
        let call = Call { input, caller, account, region: region.to_owned() };
        route(world, &call);
        perform(world, &action, operation.handler, &call)
    });
    let is_delivered = answer.is_err() || world.delivers_reply(&action);
    let mut reply = is_delivered.then(|| service.protocol.encode(operation.name, answer))?;
    if let Some((traffic, input)) = world.traffic.as_mut().zip(recorded_input) {
        traffic.push(Exchange::of(action, input, request, &reply));
    }
    // In a rehearsal the SDK would take the virtual time for a skewed clock.
    if let (Audience::Anyone, Ok(date)) =
        (world.audience, world.now().strftime("%a, %d %b %Y %T GMT").to_string().parse())
    {
        reply.headers_mut().insert(http::header::DATE, date);
    }
    Some(reply)
}

/// Selects the cluster that the call is about. One that names none stays with the selected cluster, if it can.
fn route(world: &mut World, call: &Call) {
    let input = &call.input;
    let account = match input["RoleArn"].as_str() {
        Some(role) => account_of(role),
        None => &call.account,
    };
    // The deployment's own calls are about whichever cluster its run is.
    if call.caller == Caller::Function && input.get("RoleArn").is_none() {
        return;
    }
    let is_here = |it: &Scenario| it.is_at(account, &call.region);
    let is_named = |it: &Scenario| {
        [input.text("/clusterName"), input.text("/name")].contains(&it.cluster.name.as_str())
            || it.has_scaling_group(input.text("/AutoScalingGroupName"))
            || it.has_stack(input.text("/StackName"))
    };
    if !world.select_where(|it| is_here(it) && is_named(it)) && !world.select_where(is_here) {
        // An account's roles are there in all its regions.
        world.select_where(|it| it.account == account);
    }
}

fn identify(world: &World, key: &str) -> Result<(Caller, String), Refusal> {
    match world.sessions.get(key) {
        _ if world.is_killed => refuse("AccessDenied", "The caller has died"),
        Some(session) if world.second >= session.expires => {
            refuse("ExpiredTokenException", "The security token is expired")
        }
        Some(session) => Ok((Caller::Role(session.role), session.account.clone())),
        None if key == ACCESS_KEY_ID => Ok((Caller::Function, world.scenario.home().account.to_owned())),
        None if key == PERSON_ACCESS_KEY_ID => Ok((Caller::Outsider, world.scenario.home().account.to_owned())),
        // Among several clusters, who a person is must not depend on which of them was called last.
        None if world.audience == Audience::Anyone && world.clusters().nth(1).is_some() => {
            Ok((Caller::Outsider, world.scenario.home().account.to_owned()))
        }
        None if world.audience == Audience::Anyone => Ok((Caller::Outsider, world.region.account.clone())),
        None => refuse("UnrecognizedClientException", "The security token included in the request is invalid"),
    }
}

fn perform(world: &mut World, action: &str, handler: Handler, call: &Call) -> Answer {
    let injected = world.injected_error(action).and_then(|()| authorize(world, action, call));
    let change = match handler {
        Handler::Read(read) => return injected.and_then(|()| world.read(action, |world| read(world, call))),
        Handler::Keep(keep) => return injected.and_then(|()| keep(world, call)),
        Handler::Change(change) => change,
    };
    world.remember();
    let effect = injected.and_then(|()| change(world, call));
    let accepted = matches!(effect, Ok(Effect::Made(_)));
    world.note_write(action, call.input.clone(), accepted);
    effect.map(|(Effect::Made(reply) | Effect::Replayed(reply))| reply)
}

/// The functions share one key, so the one that is being invoked is the caller. Between invocations it is a test's.
fn authorize(world: &World, action: &str, call: &Call) -> Result<(), Refusal> {
    let who = match (call.caller, &world.function) {
        (Caller::Role(role), _) => Who::Role(role),
        (Caller::Function, Some(name)) => Who::Function(name.clone()),
        _ => return Ok(()),
    };
    needs_of(world, action, call).iter().try_for_each(|need| world.grants.authorize(&who, need))
}

/// Makes a change that is not the product's. AWS may refuse it, as it would anyone's.
pub(crate) fn call_as_outsider(world: &mut World, action: &str, input: &Value) {
    let _ = call_within(world, Caller::Outsider, action, input);
}

pub(crate) fn call_for_stack(world: &mut World, action: &str, input: &Value) -> Result<(), Refusal> {
    call_within(world, Caller::Stack, action, input)
}

fn call_within(world: &mut World, caller: Caller, action: &str, input: &Value) -> Result<(), Refusal> {
    let handlers = SERVICES.iter().flat_map(|service| service.operations).map(|operation| operation.handler);
    let Some((_, Handler::Change(change))) = actions().zip(handlers).find(|(known, _)| known == action) else {
        return refuse("UnknownOperationException", format!("{action} changes nothing"));
    };
    let (account, region) = (world.region.account.clone(), world.region.name.clone());
    change(world, &Call { input: input.clone(), caller, account, region }).map(drop)
}

/// One page of `items` under `member`, with the token for the next under `token_member`.
fn page(world: &World, call: &Call, (member, token_member): (&str, &str), limit: usize, items: Vec<Value>) -> Answer {
    let start = match call.input[token_member].as_str().map(|token| token.strip_prefix("page-")?.parse::<usize>().ok())
    {
        None => 0,
        Some(Some(start)) if start <= items.len() => start,
        Some(_) => return refuse("InvalidParameterException", "The page token is not valid"),
    };
    let (end, total) = (start + world.page_size(limit), items.len());
    let mut reply = json!({member: items.into_iter().take(end).skip(start).collect::<Vec<_>>()});
    if end < total {
        reply[token_member] = format!("page-{end}").into();
    }
    Ok(reply)
}
