//! One bucket, with conditional writes.

use serde_json::{Value, json};

use super::{
    Answer,
    Handler::{Keep, Read},
    Service, operation, page,
    wire::{Protocol, xml},
};
use crate::{
    base::{BUCKET, Call, Json, Refusal, hash, refuse},
    model::World,
};

pub(super) const SERVICE: Service = Service {
    name: "s3",
    protocol: Protocol::S3,
    operations: &[
        operation("ListObjectsV2", "GET /{Bucket}/", Read(list)),
        operation("GetObject", "GET /{Bucket}/{Key+}", Read(get)),
        operation("PutObject", "PUT /{Bucket}/{Key+}", Keep(put)),
        operation("DeleteObject", "DELETE /{Bucket}/{Key+}", Keep(delete)),
    ],
};

fn etag(body: impl AsRef<[u8]>) -> String {
    format!("\"{}\"", hash(body, 32))
}

/// The call's key, if its conditions hold.
fn key<'a>(world: &World, call: &'a Call) -> Result<&'a str, Refusal> {
    let key = call.input.text("/Key");
    let failed = || refuse("PreconditionFailed", "At least one of the pre-conditions you specified did not hold");
    match (world.bucket.get(key), call.input["IfMatch"].as_str()) {
        _ if call.input["Bucket"] != BUCKET => refuse("NoSuchBucket", "The specified bucket does not exist"),
        (Some(_), _) if call.input["IfNoneMatch"] == "*" => failed(),
        (Some(body), Some(expected)) if etag(body) != expected => failed(),
        (None, Some(_)) => no_such_key(),
        _ => Ok(key),
    }
}

fn no_such_key<T>() -> Result<T, Refusal> {
    refuse("NoSuchKey", "The specified key does not exist.")
}

fn list(world: &World, call: &Call) -> Answer {
    key(world, call)?;
    let keys = world.bucket.keys().filter(|key| key.starts_with(call.input.text("/prefix")));
    let found =
        page(world, call, ("keys", "continuation-token"), 1_000, keys.map(|key| json!({"Key": key})).collect())?;
    let contents: String = found.list("/keys").iter().map(|object| xml("Contents", object, "")).collect();
    let next = &found["continuation-token"];
    let more = xml("IsTruncated", &next.is_string().into(), "") + &xml("NextContinuationToken", next, "");
    Ok(json!({"Body": format!("<ListBucketResult>{more}{contents}</ListBucketResult>")}))
}

fn get(world: &World, call: &Call) -> Answer {
    if let Some(template) = world.template_in_bucket(call.input.text("/Bucket"), call.input.text("/Key")) {
        return Ok(json!({"ETag": etag(template), "Body": template}));
    }
    let body = world.bucket.get(key(world, call)?).map_or_else(no_such_key, Ok)?;
    Ok(json!({"ETag": etag(body), "Body": String::from_utf8_lossy(body)}))
}

fn put(world: &mut World, call: &Call) -> Answer {
    let body = call.input.text("/Body");
    world.bucket.insert(key(world, call)?.to_owned(), body.to_owned().into());
    Ok(json!({"ETag": etag(body)}))
}

fn delete(world: &mut World, call: &Call) -> Answer {
    world.bucket.remove(key(world, call)?);
    Ok(Value::Null)
}
