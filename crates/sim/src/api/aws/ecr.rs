//! ECR, as far as asking about tags goes.

use serde_json::{Value, json};

use super::{Answer, Handler::Read, Service, operation, page, wire::Protocol};
use crate::{
    base::{Call, Json, refuse},
    model::{World, digest_of, repository_uri},
};

pub(super) const SERVICE: Service = Service {
    name: "ecr",
    protocol: Protocol::Json,
    operations: &[
        operation("BatchGetImage", "", Read(batch_get_image)),
        operation("DescribePullThroughCacheRules", "", Read(describe_pull_through_cache_rules)),
    ],
};

fn registry_id(call: &Call) -> &str {
    call.input["registryId"].as_str().unwrap_or(&call.account)
}

fn batch_get_image(world: &World, call: &Call) -> Answer {
    let (name, ids) = (call.input.text("/repositoryName"), call.input.list("/imageIds"));
    let repository = repository_uri(registry_id(call), &call.region, name);
    if !(1..=100).contains(&ids.len()) {
        return refuse("InvalidParameterException", "imageIds must have from 1 to 100 members");
    }
    if world.tags(&repository).is_none() {
        return refuse("RepositoryNotFoundException", format!("The repository with name '{name}' does not exist"));
    }
    let (found, missing): (Vec<_>, Vec<_>) = ids
        .iter()
        .map(|id| id.text("/imageTag"))
        .partition(|tag| world.image_is_listed(&format!("{repository}:{tag}")));
    let image = |tag| {
        let id = json!({"imageTag": tag, "imageDigest": digest_of(tag)});
        json!({"registryId": registry_id(call), "repositoryName": name, "imageId": id, "imageManifest": "{}"})
    };
    let failure = |tag| json!({"imageId": {"imageTag": tag}, "failureCode": "ImageNotFound", "failureReason": "Requested image not found"});
    Ok(
        json!({"images": found.into_iter().map(image).collect::<Value>(), "failures": missing.into_iter().map(failure).collect::<Value>()}),
    )
}

fn describe_pull_through_cache_rules(world: &World, call: &Call) -> Answer {
    if registry_id(call) != call.account {
        return refuse("AccessDeniedException", "Not authorized to perform: ecr:DescribePullThroughCacheRules");
    }
    let rules = world.scenario.pull_through_caches.iter().map(|prefix| json!({"ecrRepositoryPrefix": prefix}));
    page(world, call, ("pullThroughCacheRules", "nextToken"), 100, rules.collect())
}
