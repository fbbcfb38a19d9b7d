//! CloudFormation's change set calls.

use serde_json::{Value, json};

use super::{
    Answer, Effect,
    cloudformation::{find, shown_parameters},
    page,
};
use crate::{
    base::{BUCKET, Call, Json, Refusal, refuse},
    model::{
        World,
        stacks::{Change, ChangeSet, NESTED, template::parse},
    },
    safety,
};

const INVALID: &str = "ValidationError";

const BAD_STATUS: &str = "InvalidChangeSetStatus";

const CREATION_SECONDS: u64 = 5;

fn id_of(world: &World, set: &ChangeSet, revision: usize) -> String {
    world.region.arn("cloudformation", &format!("changeSet/{}/{revision}", set.name))
}

/// The change set's index, the change set, and which of its stacks is meant.
fn find_set<'a>(world: &'a World, call: &Call) -> Result<(usize, &'a ChangeSet, usize), Refusal> {
    let name = call.input.text("/ChangeSetName");
    let stack = if name.starts_with("arn:") { None } else { Some(find(world, call)?.id()) };
    let found = world.region.change_sets.iter().enumerate().filter(|(_, set)| set.execution.is_some()).find_map(
        |(index, set)| {
            let by_name = (set.name == name && set.revisions.first().map(|it| it.before.id()) == stack).then_some(0);
            Some((index, set, by_name.or_else(|| (0..set.revisions.len()).find(|it| id_of(world, set, *it) == name))?))
        },
    );
    found.map_or_else(|| refuse("ChangeSetNotFound", format!("ChangeSet [{name}] does not exist")), Ok)
}

pub(super) fn create(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let (input, before) = (&call.input, find(world, call)?.clone());
    let name = input.text("/ChangeSetName");
    match find_set(world, call) {
        Ok((_, set, _)) if set.token == input["ClientToken"] && !set.token.is_null() => {
            return Ok(Effect::Replayed(json!({"Id": id_of(world, set, 0)})));
        }
        Ok(_) => return refuse("AlreadyExistsException", format!("ChangeSet [{name}] already exists")),
        Err(_) => {}
    }
    if !before.status().ends_with("_COMPLETE") || before.status() == "ROLLBACK_COMPLETE" {
        return refuse(
            INVALID,
            format!("Stack:{} is in {} state and can not be updated.", before.id(), before.status()),
        );
    }

    let mut after = before.clone();
    after.template_body = body(world, input, &before.template_body)?;
    let template =
        parse(&after.template_body).or_else(|why| refuse(INVALID, format!("Template format error: {why}")))?;
    let parameters = world
        .bind(&template, input.list("/Parameters"), before.get("Parameters").list(""))
        .or_else(|why| refuse(INVALID, why))?;
    if after.template_body.contains("AWS::IAM::") && !input["Capabilities"].to_string().contains("_IAM") {
        return refuse("InsufficientCapabilitiesException", "Requires capabilities : [CAPABILITY_IAM]");
    }
    after.rest.insert("Parameters".to_owned(), parameters.into());
    after.rest.insert("Capabilities".to_owned(), input.list("/Capabilities").into());
    // Left out, these stay. An empty list of tags removes them all.
    after
        .rest
        .extend(["Tags", "RoleARN"].into_iter().filter_map(|key| Some((key.to_owned(), input.get(key)?.clone()))));

    let (stack_id, revisions) =
        (before.id().to_owned(), world.compare(before, after).or_else(|why| refuse(INVALID, why))?);
    // Until it is executed, a change set changes nothing.
    safety::before_any_write(world);
    world.add_change_set(name, revisions, input["IncludeNestedStacks"] == "true", input["ClientToken"].clone());
    Ok(Effect::Made(
        json!({"Id": world.region.change_sets.last().map(|set| id_of(world, set, 0)), "StackId": stack_id}),
    ))
}

fn body(world: &World, input: &Value, previous: &str) -> Result<String, Refusal> {
    match (input["TemplateBody"].as_str(), input["TemplateURL"].as_str(), input["UsePreviousTemplate"] == "true") {
        (Some(body), None, false) if body.len() <= 51_200 => Ok(body.to_owned()),
        (Some(_), None, false) => refuse(INVALID, "templateBody must have length less than or equal to 51200"),
        (None, Some(url), false) => {
            let key = url.strip_prefix(&format!("https://{BUCKET}.s3.")).and_then(|rest| rest.split_once('/'));
            let object =
                key.and_then(|(_, key)| world.bucket.get(key)).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            object.map_or_else(|| refuse(INVALID, "S3 error: The specified key does not exist."), Ok)
        }
        (None, None, true) => Ok(previous.to_owned()),
        _ => refuse(INVALID, "Exactly one of TemplateBody, TemplateURL and UsePreviousTemplate must be specified"),
    }
}

pub(super) fn describe(world: &World, call: &Call) -> Answer {
    let (_, set, index) = find_set(world, call)?;
    let Some(revision) = set.revisions.get(index) else { return refuse("ChangeSetNotFound", "") };
    let (status, execution, reason) = match set.execution {
        _ if world.second < set.created + CREATION_SECONDS => ("CREATE_IN_PROGRESS", Some("UNAVAILABLE"), None),
        Some("UNAVAILABLE") => ("FAILED", set.execution, set.failure),
        execution => ("CREATE_COMPLETE", execution, None),
    };
    let nested = |change: &Change| {
        let child = revision.before.resources.get(&change.logical_id)?;
        let position = set.revisions.iter().position(|it| it.before.id() == child)?;
        set.shows_nested.then(|| id_of(world, set, position))
    };
    let listed = if status == "CREATE_COMPLETE" { revision.listed.as_slice() } else { &[] };
    let changes = listed.iter().map(|change| render(change, nested(change)));
    let mut reply = page(world, call, ("Changes", "NextToken"), 100, changes.collect())?;
    reply.fill(json!({
        "ChangeSetName": set.name, "ChangeSetId": id_of(world, set, index), "StackId": revision.before.id(), "Status": status,
        "StatusReason": reason, "ExecutionStatus": execution, "Parameters": shown_parameters(&revision.after),
    }));
    Ok(reply)
}

fn render(change: &Change, nested: Option<String>) -> Value {
    let target = |name: &str| {
        let is_property =
            change.old["Properties"].get(name).or(change.new["Properties"].get(name)).is_some() && name != "Tags";
        let recreation = change.recreation(name);
        json!({"Attribute": if is_property { "Properties" } else { name }, "Name": is_property.then_some(name), "RequiresRecreation": recreation})
    };
    let direct = change
        .differences()
        .into_iter()
        .map(|name| json!({"Target": target(name), "Evaluation": "Static", "ChangeSource": "DirectModification"}));
    let read = change.reads.iter().map(|(name, read)| json!({"Target": target(name), "Evaluation": "Dynamic", "ChangeSource": "ResourceAttribute", "CausingEntity": read}));
    let automatic = (change.kind() == NESTED).then(|| {
        json!({"Target": {"Attribute": "Properties", "RequiresRecreation": "Never"}, "Evaluation": "Dynamic", "ChangeSource": "Automatic"})
    });
    let mut targets = change.differences().into_iter().chain(change.reads.iter().map(|(name, _)| name.as_str()));
    let (action, replacement) = match (&change.old, &change.new) {
        (Value::Null, _) => ("Add", None),
        (_, Value::Null) => ("Remove", None),
        _ if change.differences().iter().any(|name| change.recreation(name) == "Always") => ("Modify", Some("True")),
        _ if targets.any(|name| change.recreation(name) != "Never") => ("Modify", Some("Conditional")),
        _ => ("Modify", Some("False")),
    };
    json!({"Type": "Resource", "ResourceChange": {
        "Action": action, "LogicalResourceId": change.logical_id, "ResourceType": change.kind(), "Replacement": replacement,
        "Details": direct.chain(read).chain(automatic).collect::<Value>(), "ChangeSetId": nested,
    }})
}

pub(super) fn execute(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let (index, set, _) = find_set(world, call)?;
    let is_free = set
        .revisions
        .iter()
        .all(|it| world.region.stack(it.before.id()).is_some_and(|it| it.status().ends_with("_COMPLETE")));
    if set.execution != Some("AVAILABLE") || world.second < set.created + CREATION_SECONDS || !is_free {
        return refuse(BAD_STATUS, format!("ChangeSet [{}] cannot be executed in its current status", set.name));
    }
    safety::before_stack_update(world, index);
    world.execute_change_set(index, call.input["DisableRollback"] == "false");
    Ok(Effect::Made(json!({})))
}

pub(super) fn delete(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let (index, set, _) = find_set(world, call)?;
    if set.execution.is_some_and(|status| status.starts_with("EXECUTE"))
        || world.second < set.created + CREATION_SECONDS
    {
        return refuse(BAD_STATUS, format!("ChangeSet [{}] cannot be deleted in its current status", set.name));
    }
    if let Some(set) = world.region.change_sets.get_mut(index) {
        set.execution = None;
    }
    Ok(Effect::Made(json!({})))
}
