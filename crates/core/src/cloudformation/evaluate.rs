//! What a template's values come to.

use std::cell::Cell;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    Obstacle, Stack,
    edit::Place,
    syntax,
    syntax::{Kind, Member, Node},
};

/// Conditions can refer to each other, and in a broken template to themselves.
pub(super) const CONDITION_DEPTH_MAX: usize = 20;

/// Functions that feed each other can grow a few lines into gigabytes, so each evaluation has this many bytes to spend.
const BUDGET: usize = 16 << 20;

const BYTES_PER_VALUE: usize = 32;

pub(super) struct Template<'a> {
    pub(super) stack: &'a Stack,
    pub(super) root: Node,
    /// `None` once it is overspent.
    budget: Cell<Option<usize>>,
}

impl<'a> Template<'a> {
    pub(super) fn of(stack: &'a Stack) -> Result<Self, Obstacle> {
        let template = Self { stack, root: syntax::parse(&stack.body)?, budget: Cell::default() };
        // If the whole is within the budget, then so is each part.
        template.value(&template.root);
        let too_much = || Obstacle::Unreadable(format!("its functions come to more than {} MiB", BUDGET >> 20));
        template.budget.get().map(|_| template).ok_or_else(too_much)
    }

    fn spend(&self, bytes: usize) -> Option<()> {
        self.budget.update(|left| left?.checked_sub(bytes));
        self.budget.get().map(drop)
    }

    pub(super) fn node(&self, place: &Place) -> Option<&Node> {
        self.follow(&place.keys())
    }

    /// The node that `keys` lead to, through the branch that each `Fn::If` on the way takes.
    pub(super) fn follow(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(&self.root, |node, key| Some(&self.taken(node).member(key)?.value))
    }

    /// The branch that an `Fn::If` takes. Any other node, and one whose condition is not known, stands for itself.
    pub(super) fn taken<'n>(&'n self, node: &'n Node) -> &'n Node {
        match node.call() {
            Some(("If", argument)) => self.chosen("If", argument).map_or(node, |branch| self.taken(branch)),
            _ => node,
        }
    }

    /// The node that a call merely picks out.
    pub(super) fn chosen<'n>(&'n self, function: &str, argument: &'n Node) -> Option<&'n Node> {
        self.budget.set(Some(BUDGET));
        self.choice(function, argument, CONDITION_DEPTH_MAX)
    }

    /// The entries of `Resources` or `Outputs` that exist. One whose condition is not known is taken to.
    pub(super) fn existing(&self, section: &str) -> impl Iterator<Item = &Member> {
        self.root.get(&[section]).map_or(&[][..], Node::members).iter().filter(|entry| {
            self.budget.set(Some(BUDGET));
            let name = entry.value.get(&["Condition"]).and_then(Node::text);
            name.and_then(|name| self.condition(name, CONDITION_DEPTH_MAX)) != Some(false)
        })
    }

    /// `Null` where it is unset.
    pub(super) fn at(&self, place: &Place) -> Value {
        let (keys, members) = (place.keys(), place.path.get(1..).unwrap_or_default());
        let node = keys.get(..keys.len() - members.len()).and_then(|keys| self.follow(keys));
        let value = node.map_or(Value::Null, |node| self.value(node));
        members.iter().try_fold(&value, |value, key| value.get(key)).cloned().unwrap_or(Value::Null)
    }

    /// Every scalar becomes text. A call that cannot be worked out stays a call, with its arguments worked out.
    pub(super) fn value(&self, node: &Node) -> Value {
        self.budget.set(Some(BUDGET));
        self.value_within(node, CONDITION_DEPTH_MAX)
    }

    fn value_within(&self, node: &Node, depth: usize) -> Value {
        if self.spend(BYTES_PER_VALUE + node.text().map_or(0, str::len)).is_none() {
            return Value::Null;
        }
        let Some((function, argument)) = node.call() else { return self.plain(node, depth) };
        if let Some(chosen) = self.choice(function, argument, depth) {
            return self.value_within(chosen, depth.saturating_sub(1));
        }
        let argument =
            if node.tag.is_some() { self.plain(argument, depth) } else { self.value_within(argument, depth) };
        self.apply(function, &argument, depth).unwrap_or_else(|| json!({function: argument}))
    }

    fn plain(&self, node: &Node, depth: usize) -> Value {
        match &node.kind {
            Kind::Scalar(text, _) => text.as_str().into(),
            Kind::List(items) => items.iter().map(|item| self.value_within(item, depth)).collect(),
            // A short form cannot stand directly inside another, so the inner call is a long one.
            Kind::Map(..) if node.tag.is_some() => self.value_within(&Node { tag: None, ..node.clone() }, depth),
            Kind::Map(members, _) => {
                let values = members.iter().map(|member| (&member.key, self.value_within(&member.value, depth)));
                values.filter(|(_, value)| !value.is_null()).collect()
            }
        }
    }

    fn choice<'n>(&'n self, function: &str, argument: &'n Node, depth: usize) -> Option<&'n Node> {
        let depth = depth.checked_sub(1)?;
        match (function, argument.items()) {
            ("If", [condition, yes, no]) => Some(if self.condition(condition.text()?, depth)? { yes } else { no }),
            ("FindInMap", [map, first, second, ..]) => {
                let keys = [map, first, second].map(|key| self.value_within(key, depth));
                self.root.get(&["Mappings", keys[0].as_str()?, keys[1].as_str()?, keys[2].as_str()?])
            }
            _ => None,
        }
    }

    fn condition(&self, name: &str, depth: usize) -> Option<bool> {
        self.value_within(self.root.get(&["Conditions", name])?, depth.checked_sub(1)?).as_bool()
    }

    fn apply(&self, function: &str, argument: &Value, depth: usize) -> Option<Value> {
        let list = argument.as_array().map_or(&[][..], Vec::as_slice);
        let flags = || list.iter().map(Value::as_bool).collect::<Option<Vec<_>>>();
        Some(match (function, list) {
            ("Ref", _) => self.reference(argument.as_str()?)?,
            ("Sub", []) => self.substitute(argument.as_str()?, &Value::Null)?.into(),
            ("Sub", [Value::String(text), variables]) => self.substitute(text, variables)?.into(),
            ("Join", [Value::String(glue), Value::Array(parts)]) => {
                let parts = parts.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
                self.spend(parts.iter().fold(0, |bytes, part| bytes.saturating_add(part.len() + glue.len())))?;
                parts.join(glue).into()
            }
            ("Split", [Value::String(glue), Value::String(text)]) => {
                self.spend(text.split(glue.as_str()).count().saturating_mul(BYTES_PER_VALUE))?;
                text.split(glue.as_str()).collect()
            }
            ("Select", [Value::String(index), Value::Array(items)]) => items.get(index.parse::<usize>().ok()?)?.clone(),
            ("Base64", _) => {
                argument.as_str().filter(|it| self.spend(it.len()).is_some()).map(|it| STANDARD.encode(it))?.into()
            }
            ("ImportValue", _) => self.stack.exports.get(argument.as_str()?)?.as_str().into(),
            ("Equals", [Value::String(left), Value::String(right)]) => (left == right).into(),
            ("Not", [Value::Bool(flag)]) => (!flag).into(),
            ("And", _) => (!flags()?.contains(&false)).into(),
            ("Or", _) => flags()?.contains(&true).into(),
            ("Condition", _) => self.condition(argument.as_str()?, depth)?.into(),
            _ => return None,
        })
    }

    fn reference(&self, name: &str) -> Option<Value> {
        let Stack { location, parameters, physical_ids, .. } = self.stack;
        let text = match (name, parameters.get(name)) {
            ("AWS::NoValue", _) => return Some(Value::Null),
            ("AWS::Region", _) => &location.region,
            ("AWS::AccountId", _) => &location.account,
            ("AWS::Partition", _) => &location.partition,
            ("AWS::StackName", _) => self.stack.name.as_str(),
            _ if self.declared(name, "NoEcho").is_some_and(|it| it.eq_ignore_ascii_case("true")) => return None,
            (_, Some(parameter)) => parameter.resolved.as_ref().unwrap_or(&parameter.value),
            (_, None) => physical_ids.get(&name.into())?,
        };
        self.spend(text.len())?;
        let is_list = self.declared(name, "Type").is_some_and(|kind| kind.contains("List"));
        Some(if is_list { text.split(',').map(str::trim).collect() } else { text.into() })
    }

    /// An attribute of a parameter's declaration.
    pub(super) fn declared(&self, parameter: &str, attribute: &str) -> Option<&str> {
        self.root.get(&["Parameters", parameter, attribute])?.text()
    }

    fn substitute(&self, text: &str, variables: &Value) -> Option<String> {
        let mut parts = text.split("${");
        let first = parts.next()?.to_owned();
        parts.try_fold(first, |done, part| {
            let (name, rest) = part.split_once('}')?;
            let value = match name.strip_prefix('!') {
                Some(escaped) => format!("${{{escaped}}}").into(),
                None => variables.get(name).cloned().or_else(|| self.reference(name))?,
            };
            self.spend(value.as_str()?.len())?;
            Some(done + value.as_str()? + rest)
        })
    }
}
