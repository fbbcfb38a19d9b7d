//! AWS's wire protocols. Operations see and return JSON, whichever one their service speaks.

use std::fmt::Write;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use super::{Answer, Operation};
use crate::base::{Json, Refusal, header, query, refuse, respond, segments};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    RestJson,
    /// REST with JSON errors, where the body is the caller's own, as for Lambda's Invoke.
    Payload,
    Json,
    Query,
    /// Query, with other names for lists and other XML.
    Ec2,
    S3,
    /// Smithy's RPC v2.
    Cbor,
}

impl Protocol {
    pub(super) fn decode<'a>(
        self,
        operations: &'a [Operation],
        request: &Request<Bytes>,
    ) -> Result<(&'a Operation, Value), Refusal> {
        let named = |name: &str| operations.iter().find(|operation| operation.name == name);
        let found = match self {
            Self::Json => {
                let name = header(request, "x-amz-target").and_then(|target| target.rsplit('.').next());
                name.and_then(named).map(|operation| json_body(request).map(|input| (operation, input))).transpose()?
            }
            Self::Cbor => {
                let input = ciborium::from_reader(request.body().as_ref()).map_err(|it| it.to_string());
                let input = input.and_then(|it| untagged(it).deserialized().map_err(|it| it.to_string()));
                let input = input.or_else(|why| refuse("SerializationException", why))?;
                segments(request).last().and_then(|name| named(name)).map(|operation| (operation, input))
            }
            Self::Query | Self::Ec2 => {
                let pairs = form_urlencoded::parse(request.body()).into_owned();
                let mut input = unflatten(
                    pairs.map(|(key, value)| (if self == Self::Ec2 { with_plurals(&key) } else { key }, value)),
                );
                let operation = named(input.text("/Action"));
                if let Some(members) = input.as_object_mut() {
                    members.retain(|key, _| key != "Action" && key != "Version");
                }
                operation.map(|operation| (operation, input))
            }
            Self::RestJson | Self::Payload | Self::S3 => {
                let routed =
                    operations.iter().find_map(|operation| Some((operation, path_members(operation.route, request)?)));
                let Some((operation, mut input)) = routed else { return unknown(request) };
                input.fill(match self {
 Self::S3 => s3_members(request),
 Self::Payload => json!({"Payload": String::from_utf8_lossy(request.body()), "InvocationType": header(request, "x-amz-invocation-type")}),
 _ => json_body(request)?,
});
                input.fill(query(request).map(|(key, value)| (key, Value::String(value))).collect());
                Some((operation, input))
            }
        };
        found.map_or_else(|| unknown(request), Ok)
    }

    pub(super) fn encode(self, operation: &str, answer: Answer) -> Response<Bytes> {
        const JSON: (&str, &str) = ("content-type", "application/json");
        const AMZ_JSON: (&str, &str) = ("content-type", "application/x-amz-json-1.1");
        const XML: (&str, &str) = ("content-type", "text/xml");
        let Refusal { code, message } = match (self, answer) {
            (Self::RestJson, Ok(reply)) => return respond(200, &[JSON], reply.to_string()),
            (Self::Json, Ok(reply)) => return respond(200, &[AMZ_JSON], reply.to_string()),
            (Self::Query, Ok(reply)) => {
                return respond(
                    200,
                    &[XML],
                    xml(&format!("{operation}Response"), &json!({format!("{operation}Result"): reply}), "member"),
                );
            }
            (Self::Ec2, Ok(reply)) => {
                return respond(200, &[XML], xml(&format!("{operation}Response"), &in_ec2_names(reply), "item"));
            }
            (Self::Cbor, Ok(reply)) => return cbor(200, &reply),
            (Self::S3 | Self::Payload, Ok(Value::Null)) => return respond(204, &[], ""),
            (Self::Payload, Ok(reply)) => {
                let error = reply["FunctionError"].as_str().map(|kind| ("x-amz-function-error", kind));
                return respond(
                    200,
                    &Vec::from_iter([JSON].into_iter().chain(error)),
                    reply.text("/Payload").to_owned(),
                );
            }
            (Self::S3, Ok(reply)) => {
                return respond(200, &[("etag", reply.text("/ETag"))], reply.text("/Body").to_owned());
            }
            (_, Err(refusal)) => refusal,
        };
        let (status, error) = (self.status_of(&code), json!({"Code": code, "Message": message}));
        match self {
            Self::RestJson | Self::Payload => {
                respond(status, &[JSON, ("x-amzn-errortype", &code)], json!({"message": message}).to_string())
            }
            Self::Json => respond(status, &[AMZ_JSON], json!({"__type": code, "message": message}).to_string()),
            Self::Query => respond(status, &[XML], xml("ErrorResponse", &json!({"Error": error}), "")),
            Self::Ec2 => respond(status, &[XML], xml("Response", &json!({"Errors": {"Error": error}}), "")),
            Self::Cbor => cbor(status, &json!({"__type": code, "message": message})),
            Self::S3 => respond(status, &[XML], xml("Error", &error, "")),
        }
    }

    /// Only the REST protocols give each error a status of its own. The others throttle with a 400.
    fn status_of(self, code: &str) -> u16 {
        match (self, code.strip_suffix("Exception").unwrap_or(code)) {
            (_, "Server" | "InternalFailure" | "InternalError" | "InternalServerError") => 500,
            (_, "ServiceUnavailable" | "SlowDown" | "RequestLimitExceeded") => 503,
            (_, "ResourceNotReady") => 502,
            (Self::Json, _) => 400,
            (_, "AccessDenied" | "ExpiredToken" | "UnrecognizedClient" | "MissingAuthenticationToken") => 403,
            (Self::Query, "ChangeSetNotFound") => 404,
            (Self::Query | Self::Ec2, _) => 400,
            (_, "ResourceNotFound" | "NoSuchKey" | "NoSuchBucket" | "UnknownOperation") => 404,
            (_, "ResourceInUse" | "ConditionalRequestConflict") => 409,
            (_, "PreconditionFailed") => 412,
            (_, "Throttling" | "TooManyRequests") => 429,
            _ => 400,
        }
    }
}

/// A time is a tagged number of seconds, and JSON has no tags.
fn untagged(value: ciborium::Value) -> ciborium::Value {
    match value {
        ciborium::Value::Tag(_, inner) => *inner,
        ciborium::Value::Map(members) => {
            ciborium::Value::Map(members.into_iter().map(|(key, it)| (key, untagged(it))).collect())
        }
        other => other,
    }
}

fn cbor(status: u16, body: &Value) -> Response<Bytes> {
    let mut bytes = Vec::new();
    let status = ciborium::into_writer(body, &mut bytes).map_or(500, |()| status);
    respond(status, &[("content-type", "application/cbor"), ("smithy-protocol", "rpc-v2-cbor")], bytes)
}

fn unknown<T>(request: &Request<Bytes>) -> Result<T, Refusal> {
    refuse("UnknownOperationException", format!("{} {} is not simulated", request.method(), request.uri().path()))
}

fn json_body(request: &Request<Bytes>) -> Result<Value, Refusal> {
    if request.body().is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_slice(request.body()).or_else(|error| refuse("SerializationException", error.to_string()))
}

fn s3_members(request: &Request<Bytes>) -> Value {
    let body = String::from_utf8_lossy(request.body());
    json!({"Body": body, "IfMatch": header(request, "if-match"), "IfNoneMatch": header(request, "if-none-match")})
}

/// The `{members}` of `route`, if the request takes it. `{member+}` takes the rest of the path.
fn path_members(route: &str, request: &Request<Bytes>) -> Option<Value> {
    let (method, pattern) = route.split_once(" /")?;
    let mut segments = segments(request).into_iter();
    let mut members = json!({});
    for part in pattern.split('/') {
        match part.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) if name.ends_with('+') => {
                members[name.trim_end_matches('+')] = segments.by_ref().collect::<Vec<_>>().join("/").into();
            }
            Some(name) => members[name] = segments.next()?.into(),
            // Some clients leave out a final slash.
            None => (segments.next().unwrap_or_default() == part).then_some(())?,
        }
    }
    (request.method() == method && segments.next().is_none()).then_some(members)
}

/// Turns `Tags.member.1.Key=a` into nested JSON.
fn unflatten(pairs: impl Iterator<Item = (String, String)>) -> Value {
    fn with_lists(value: Value) -> Value {
        let Value::Object(members) = value else { return value };
        if members.keys().all(|key| key.parse::<u32>().is_ok()) && !members.is_empty() {
            return members.into_iter().map(|(_, item)| with_lists(item)).collect();
        }
        members.into_iter().map(|(key, member)| (key, with_lists(member))).collect()
    }

    let mut root = json!({});
    for (key, value) in pairs {
        *root.slot(&key.split('.').filter(|part| *part != "member").take(16).collect::<Vec<_>>()) = value.into();
    }
    with_lists(root)
}

/// EC2 names a list on the wire after one of its items: `Filter.1.Value.1`.
fn with_plurals(key: &str) -> String {
    let parts: Vec<_> = key.split('.').collect();
    let is_list = |index: usize| parts.get(index + 1).is_some_and(|next| next.parse::<u32>().is_ok());
    let name = |(index, part): (usize, &&str)| match *part {
        _ if !is_list(index) => (*part).to_owned(),
        "LaunchTemplateVersion" => "Versions".to_owned(),
        "SecurityGroupId" if index > 0 => "Groups".to_owned(),
        _ => format!("{part}s"),
    };
    parts.iter().enumerate().map(name).collect::<Vec<_>>().join(".")
}

/// Its replies begin names in lower case, and call most lists sets.
fn in_ec2_names(value: Value) -> Value {
    let rename = |(key, member): (String, Value)| {
        let key = match key.strip_suffix('s') {
            Some(stem) if key == "Regions" => format!("{stem}Info"),
            Some(stem) if member.is_array() && key != "SupportedArchitectures" => format!("{stem}Set"),
            _ => key,
        };
        let (first, rest) = key.split_at_checked(1).unwrap_or(("", &key));
        (first.to_lowercase() + rest, in_ec2_names(member))
    };
    match value {
        Value::Object(members) => members.into_iter().map(rename).collect(),
        Value::Array(items) => items.into_iter().map(in_ec2_names).collect(),
        other => other,
    }
}

pub(super) fn xml(name: &str, value: &Value, item_name: &str) -> String {
    let content = match value {
        Value::Null => return String::new(),
        Value::Object(members) => members.iter().map(|(key, member)| xml(key, member, item_name)).collect(),
        Value::Array(items) if name == "groupSet" => items.iter().map(|item| xml("groupId", item, item_name)).collect(),
        Value::Array(items) => items.iter().map(|item| xml(item_name, item, item_name)).collect(),
        Value::String(text) => text.chars().fold(String::new(), |mut escaped, c| {
            let _ = if matches!(c, '&' | '<' | '>' | '\r') {
                write!(escaped, "&#{};", u32::from(c))
            } else {
                escaped.write_char(c)
            };
            escaped
        }),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}
