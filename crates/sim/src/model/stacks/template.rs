//! Reading and evaluating a CloudFormation template.

use std::{cell::Cell, collections::BTreeMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::{Value, json};

use crate::{
    base::{Json, Place},
    model::World,
    scenario::Stack,
};

const DEPTH_MAX: usize = 100;

const BYTES_MAX: usize = 1 << 20;

/// What evaluating one template may produce, since functions can multiply each other.
const OUTPUT_BYTES_MAX: usize = 16 << 20;

/// The template with every short tag in its long form.
pub(crate) fn parse(body: &str) -> Result<Value, String> {
    if body.len() > BYTES_MAX {
        return Err("the template is larger than CloudFormation's 1 MiB".to_owned());
    }
    let template = if body.trim_start().starts_with('{') {
        serde_json::from_str(body).map_err(|error| error.to_string())?
    } else {
        let events = Parser::new_from_str(body).map(|event| event.map(|(event, _)| event));
        yaml(&mut events.filter(|event| event.as_ref().map_or(true, is_content)), 0)?
    }
    .unwrap_or(Value::Null);
    Ok(template)
}

fn is_content(event: &Event<'_>) -> bool {
    use Event::{Alias, MappingEnd, MappingStart, Scalar, SequenceEnd, SequenceStart};
    matches!(event, Scalar(..) | Alias(_) | SequenceStart(..) | SequenceEnd | MappingStart(..) | MappingEnd)
}

/// `None` at the end of a collection.
fn yaml<'a>(
    events: &mut impl Iterator<Item = Result<Event<'a>, granit_parser::ScanError>>,
    depth: usize,
) -> Result<Option<Value>, String> {
    if depth > DEPTH_MAX {
        return Err(format!("the template is nested more than {DEPTH_MAX} levels deep"));
    }
    let (value, tag) = match events.next().transpose().map_err(|error| error.to_string())? {
        // A bare number is a number, and 1.30 loses its zero.
        Some(Event::Scalar(text, ScalarStyle::Plain, _, None)) => {
            (serde_json::from_str(&text).unwrap_or_else(|_| text.as_ref().into()), None)
        }
        Some(Event::Scalar(text, _, _, tag)) => (text.as_ref().into(), tag),
        Some(Event::SequenceStart(_, _, tag)) => {
            (std::iter::from_fn(|| yaml(events, depth + 1).transpose()).collect::<Result<_, _>>()?, tag)
        }
        Some(Event::MappingStart(_, _, tag)) => {
            let mut members = serde_json::Map::new();
            while let Some(key) = yaml(events, depth + 1)? {
                members.insert(scalar(&key).unwrap_or_default(), yaml(events, depth + 1)?.unwrap_or(Value::Null));
            }
            (members.into(), tag)
        }
        Some(Event::Alias(_)) => return Err("the simulator does not follow YAML aliases".to_owned()),
        _ => return Ok(None),
    };
    Ok(Some(match tag.as_ref().filter(|tag| tag.core_suffix().is_none()).map(|tag| tag.suffix()) {
        None => value,
        Some(name @ ("Ref" | "Condition")) => json!({name: value}),
        Some(name) => json!({format!("Fn::{name}"): value}),
    }))
}

/// CloudFormation takes any scalar for text.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(crate) struct Evaluator<'a> {
    world: &'a World,
    stack: &'a Stack,
    place: Place<'a>,
    pub(crate) template: Value,
    produced: Cell<usize>,
    resolves: bool,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(world: &'a World, stack: &'a Stack) -> Result<Self, String> {
        Ok(Self::at(world.region.place(), world, stack, parse(&stack.template_body)?))
    }

    pub(crate) fn at(place: Place<'a>, world: &'a World, stack: &'a Stack, template: Value) -> Self {
        Self { world, stack, place, template, produced: Cell::new(0), resolves: true }
    }

    pub(crate) fn check_size(&self) -> Result<(), String> {
        self.resources();
        self.produce(0)
            .ok_or_else(|| format!("the template's functions come to more than {} MiB", OUTPUT_BYTES_MAX >> 20))
    }

    fn produce(&self, bytes: usize) -> Option<()> {
        self.produced.update(|so_far| so_far.saturating_add(bytes));
        (self.produced.get() <= OUTPUT_BYTES_MAX).then_some(())
    }

    pub(crate) fn section(&self, name: &str) -> Value {
        self.evaluate(&self.template[name], 0)
    }

    /// The resources whose condition holds. A `GetAtt` that the stack does not list stays as `{"GetAtt": "Resource.Attribute"}`.
    pub(crate) fn resources(&self) -> BTreeMap<String, Value> {
        let all = self.template["Resources"].as_object().into_iter().flatten();
        let exists = |resource: &Value| resource["Condition"].as_str().is_none_or(|name| self.holds(name, 0));
        all.filter(|(_, resource)| exists(resource))
            .map(|(name, resource)| (name.clone(), self.evaluate(resource, 0)))
            .collect()
    }

    fn holds(&self, condition: &str, depth: usize) -> bool {
        self.evaluate(&self.template["Conditions"][condition], depth + 1) == "true"
    }

    fn evaluate(&self, value: &Value, depth: usize) -> Value {
        let inner = |value| self.evaluate(value, depth + 1);
        match value {
            _ if depth > DEPTH_MAX || self.produce(32 + value.as_str().map_or(0, str::len)).is_none() => Value::Null,
            Value::Array(items) => items.iter().map(inner).filter(|item| !item.is_null()).collect(),
            Value::Object(members) => match only_member(members) {
                Some((name, argument)) if name == "Fn::If" => {
                    inner(&argument[if self.holds(argument.text("/0"), depth) { 1 } else { 2 }])
                }
                Some((name, argument)) if name.starts_with("Fn::") || name == "Ref" || name == "Condition" => {
                    let argument = inner(argument);
                    self.call(name.trim_start_matches("Fn::"), &argument, depth)
                        .unwrap_or_else(|| json!({name: argument}))
                }
                _ => members
                    .iter()
                    .map(|(key, member)| (key, inner(member)))
                    .filter(|(_, member)| !member.is_null())
                    .collect(),
            },
            _ => scalar(value).map_or(Value::Null, |text| self.resolve_dynamic(text).into()),
        }
    }

    /// Leaves dynamic references as text.
    pub(crate) fn without_resolving(self) -> Self {
        Self { resolves: false, ..self }
    }

    fn resolve_dynamic(&self, text: String) -> String {
        if !self.resolves {
            return text;
        }
        let name = text.strip_prefix("{{resolve:ssm:").and_then(|rest| rest.strip_suffix("}}"));
        name.and_then(|name| self.world.region.parameters.get(name)).map_or(text, |parameter| parameter.value.clone())
    }

    fn call(&self, function: &str, argument: &Value, depth: usize) -> Option<Value> {
        let texts = |list: &Value| {
            list.as_array()?.iter().map(|item| item.as_str().map(str::to_owned)).collect::<Option<Vec<_>>>()
        };
        Some(match function {
            "Ref" => self.reference(argument.as_str()?)?,
            "GetAtt" => {
                let name = argument.as_str().map(str::to_owned).or_else(|| Some(texts(argument)?.join(".")))?;
                self.stack.resources.get(&name).map_or_else(|| json!({"GetAtt": name}), |known| known.as_str().into())
            }
            "Sub" => {
                let mut text = argument.as_str().or(argument[0].as_str())?.to_owned();
                let names: std::collections::BTreeSet<_> =
                    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect();
                for name in names.iter().filter(|name| !name.starts_with('!')) {
                    let (variable, value) =
                        (format!("${{{name}}}"), argument[1].get(name).cloned().or_else(|| self.reference(name))?);
                    self.produce(text.matches(&variable).count().saturating_mul(value.as_str()?.len()))?;
                    text = text.replace(&variable, value.as_str()?);
                }
                self.resolve_dynamic(text.replace("${!", "${")).into()
            }
            "Join" => {
                self.produce(argument.list("/1").len().saturating_mul(argument[0].as_str()?.len() + 32))?;
                self.resolve_dynamic(texts(&argument[1])?.join(argument[0].as_str()?)).into()
            }
            "Split" => argument[1].as_str()?.split(argument[0].as_str()?).collect(),
            "Select" => argument[1].get(argument[0].as_str()?.parse::<usize>().ok()?)?.clone(),
            "Base64" => {
                argument.as_str().filter(|it| self.produce(it.len()).is_some()).map(|it| STANDARD.encode(it))?.into()
            }
            "FindInMap" => self.evaluate(
                texts(argument)?.iter().try_fold(&self.template["Mappings"], |map, key| map.get(key))?,
                depth + 1,
            ),
            "ImportValue" => self.world.exported(argument.as_str()?).into(),
            "Equals" => (argument[0] == argument[1]).to_string().into(),
            "Not" => (argument[0] != "true").to_string().into(),
            "And" => texts(argument)?.iter().all(|it| it == "true").to_string().into(),
            "Or" => texts(argument)?.iter().any(|it| it == "true").to_string().into(),
            "Condition" => self.holds(argument.as_str()?, depth).to_string().into(),
            _ => return None,
        })
    }

    fn reference(&self, name: &str) -> Option<Value> {
        let parameter = self.stack.get("Parameters").list("").iter().find(|it| it["ParameterKey"] == name);
        let text = match (name, parameter) {
            ("AWS::NoValue", _) => return Some(Value::Null),
            ("AWS::Region", _) => self.place.region,
            ("AWS::AccountId", _) => self.place.account,
            ("AWS::Partition", _) => self.place.partition,
            ("AWS::URLSuffix", _) => self.place.url_suffix(),
            ("AWS::StackName", _) => &self.stack.stack_name,
            (_, Some(parameter)) => parameter["ResolvedValue"].as_str().unwrap_or(parameter.text("/ParameterValue")),
            _ => self.stack.resources.get(name)?,
        };
        let is_list = self.template["Parameters"][name].text("/Type").contains("List");
        Some(if is_list { text.split(',').map(str::trim).collect() } else { text.into() })
    }
}

/// Every member named `key`, at any depth.
pub(crate) fn find_all<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| find_all(item, key)).collect(),
        Value::Object(members) => {
            members.get(key).into_iter().chain(members.values().flat_map(|it| find_all(it, key))).collect()
        }
        _ => Vec::new(),
    }
}

/// The bucket and the key of an S3 URL.
pub(crate) fn object_at(url: &str) -> Option<(&str, &str)> {
    let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
    match host.rsplit_once(".s3") {
        Some((bucket, _)) => Some((bucket, path)),
        None if host.starts_with("s3") => path.split_once('/'),
        None => None,
    }
}

fn only_member(members: &serde_json::Map<String, Value>) -> Option<(&String, &Value)> {
    if members.len() == 1 { members.iter().next() } else { None }
}
