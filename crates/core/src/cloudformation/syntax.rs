//! A template's tree, with each node's place in the text. JSON is read as the YAML that it also is.

use std::{collections::BTreeMap, ops::Range};

use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::Obstacle;

/// CloudFormation's own limit.
const BYTES_MAX: usize = 1 << 20;

/// Far more than such a template holds, unless aliases multiply it.
const NODES_MAX: usize = 500_000;

const EXPANDED_BYTES_MAX: usize = 4 << 20;

const DEPTH_MAX: usize = 100;

#[derive(Clone, Debug)]
pub(super) struct Node {
    /// A short form such as `!Ref`, without its `!`.
    pub(super) tag: Option<String>,
    pub(super) range: Range<usize>,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Scalar(String, ScalarStyle),
    List(Vec<Node>),
    Map(Vec<Member>, StructureStyle),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) key: String,
    pub(super) key_range: Range<usize>,
    pub(super) value: Node,
}

impl Node {
    pub(super) fn text(&self) -> Option<&str> {
        if let Kind::Scalar(text, _) = &self.kind { Some(text) } else { None }
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Kind::List(items) = &self.kind { items } else { &[] }
    }

    pub(super) fn members(&self) -> &[Member] {
        if let Kind::Map(members, _) = &self.kind { members } else { &[] }
    }

    pub(super) fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().rfind(|member| member.key == key)
    }

    pub(super) fn get(&self, path: &[impl AsRef<str>]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| Some(&node.member(key.as_ref())?.value))
    }

    /// The intrinsic function that this node calls, in either form, by its short name, and its argument.
    /// The argument of a short form is the node itself, to be read without its tag.
    pub(super) fn call(&self) -> Option<(&str, &Self)> {
        match (&self.tag, self.members()) {
            (Some(tag), _) => Some((tag, self)),
            (None, [Member { key, value, .. }]) if key == "Ref" || key == "Condition" => Some((key, value)),
            (None, [Member { key, value, .. }]) => Some((key.strip_prefix("Fn::")?, value)),
            _ => None,
        }
    }

    /// The parameters, resources and attributes that this very node's call names.
    pub(super) fn references(&self) -> Vec<String> {
        match self.call() {
            Some(("Ref" | "GetAtt", argument)) => {
                let parts = argument.text().into_iter().chain(argument.items().iter().filter_map(Self::text));
                vec![parts.collect::<Vec<_>>().join(".")]
            }
            Some(("Sub", argument)) => {
                let text = argument.items().first().unwrap_or(argument).text().unwrap_or("");
                let is_bound = |name: &str| argument.items().get(1).is_some_and(|it| it.member(name).is_some());
                let names = text.split("${").skip(1).filter_map(|part| Some(part.split_once('}')?.0));
                names.filter(|name| !is_bound(name)).map(str::to_owned).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Every node that it can stand for, whichever way its conditions go.
    pub(super) fn branches(&self) -> Vec<&Self> {
        match self.call() {
            Some(("If", argument)) => argument.items().iter().skip(1).flat_map(Self::branches).collect(),
            _ => vec![self],
        }
    }

    /// This node and all below it, each with the keys that lead there.
    pub(super) fn walk<'a>(&'a self, path: &mut Vec<&'a str>, visit: &mut impl FnMut(&[&'a str], &'a Self)) {
        visit(path, self);
        for item in self.items().iter() {
            item.walk(path, visit);
        }
        for member in self.members() {
            path.push(&member.key);
            member.value.walk(path, visit);
            path.pop();
        }
    }
}

pub(super) fn is_json(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
}

pub(super) fn parse(text: &str) -> Result<Node, Obstacle> {
    if text.len() > BYTES_MAX {
        return Err(Obstacle::Unreadable("it has more than 1 MiB".into()));
    }
    // JSON may be indented with tabs and YAML may not. Spaces in their place keep every offset.
    let text = if is_json(text) { text.replace('\t', " ") } else { text.to_owned() };
    let mut reader = Reader { events: Parser::new_from_str(&text), anchors: BTreeMap::new(), nodes: 0, bytes: 0 };
    let root = reader.node(0).map_err(Obstacle::Unreadable)?;
    root.filter(|root| root.member("Resources").is_some())
        .ok_or_else(|| Obstacle::Unreadable("it has no Resources".into()))
}

struct Reader<Events> {
    events: Events,
    anchors: BTreeMap<usize, Node>,
    nodes: usize,
    bytes: usize,
}

/// A node, or the end of the collection that was being read.
enum Next {
    Node(Node),
    End(usize),
}

impl<'a, Events: Iterator<Item = Result<(Event<'a>, Span), granit_parser::ScanError>>> Reader<Events> {
    fn node(&mut self, depth: usize) -> Result<Option<Node>, String> {
        Ok(if let Next::Node(node) = self.next(depth)? { Some(node) } else { None })
    }

    fn next(&mut self, depth: usize) -> Result<Next, String> {
        self.check_limits(depth)?;
        loop {
            let (event, span) = self.events.next().ok_or("it ends early")?.map_err(|error| error.to_string())?;
            let mut range = span.byte_range().ok_or("its parser gave no offsets")?;
            let (kind, anchor, tag) = match event {
                Event::Scalar(text, style, anchor, tag) => (Kind::Scalar(text.into_owned(), style), anchor, tag),
                Event::SequenceStart(style, anchor, tag) => {
                    (Kind::List(self.children(depth, style, &mut range)?), anchor, tag)
                }
                Event::MappingStart(style, anchor, tag) => {
                    (Kind::Map(pairs(self.children(depth, style, &mut range)?)?, style), anchor, tag)
                }
                Event::Alias(anchor) => {
                    let node = self.anchors.get(&anchor).ok_or("an alias has no anchor")?.clone();
                    self.count_copy(&node, depth)?;
                    return Ok(Next::Node(Node { range, ..node }));
                }
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(Next::End(range.end)),
                _ => continue,
            };
            let tag = tag.filter(|tag| tag.core_suffix().is_none()).map(|tag| tag.suffix().to_owned());
            let node = Node { tag, range, kind };
            self.nodes += 1;
            if anchor != 0 {
                self.count_copy(&node, depth)?;
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Next::Node(node));
        }
    }

    fn count_copy(&mut self, node: &Node, depth: usize) -> Result<(), String> {
        self.nodes += 1;
        self.bytes += node.text().map_or(0, str::len) + node.tag.as_ref().map_or(0, String::len);
        self.bytes += node.members().iter().map(|member| member.key.len()).sum::<usize>();
        self.check_limits(depth)?;
        let mut children = node.items().iter().chain(node.members().iter().map(|member| &member.value));
        children.try_for_each(|child| self.count_copy(child, depth + 1))
    }

    fn check_limits(&self, depth: usize) -> Result<(), String> {
        let limits = [
            (depth, DEPTH_MAX, "levels"),
            (self.nodes, NODES_MAX, "values"),
            (self.bytes, EXPANDED_BYTES_MAX, "bytes in aliases"),
        ];
        let broken = limits.into_iter().find(|(count, limit, _)| count > limit);
        broken.map_or(Ok(()), |(_, limit, what)| Err(format!("it has more than {limit} {what}")))
    }

    /// Reads to the collection's end, and stretches `range` over it.
    fn children(&mut self, depth: usize, style: StructureStyle, range: &mut Range<usize>) -> Result<Vec<Node>, String> {
        let mut children = Vec::new();
        loop {
            match self.next(depth + 1)? {
                Next::Node(node) => {
                    range.end = node.range.end;
                    children.push(node);
                }
                // A block ends with its last value, not with the comments that follow it.
                Next::End(end) if style == StructureStyle::Flow => break range.end = end,
                Next::End(_) => break,
            }
        }
        Ok(children)
    }
}

fn pairs(nodes: Vec<Node>) -> Result<Vec<Member>, String> {
    let mut nodes = nodes.into_iter();
    std::iter::from_fn(|| nodes.next().zip(nodes.next()))
        .map(|(key, value)| {
            Ok(Member { key: key.text().ok_or("a key is not text")?.to_owned(), key_range: key.range, value })
        })
        .collect()
}
