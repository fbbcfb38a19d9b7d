//! Cutting values out of a template's text.

use std::ops::Range;

use crate::cloudformation::{edit::quoted, syntax::Member};

pub(super) type Cut = (Range<usize>, String);

/// A key without a value has nothing to cut, and no place for a stand-in.
pub(super) fn cut(Member { key_range, value, .. }: &Member, stand_in: &str) -> Cut {
    match value.text() {
        Some("" | "~") => (key_range.end..key_range.end, String::new()),
        _ => (key_range.end..value.range.end, format!(": {}", quoted(stand_in))),
    }
}

pub(super) fn replaced(text: &str, mut cuts: Vec<Cut>) -> String {
    cuts.sort_by_key(|(range, _)| range.start);
    let (mut result, mut done) = (String::new(), 0);
    // An alias leads to the same place twice.
    for (range, new) in cuts.into_iter().filter(|(range, _)| !range.is_empty()) {
        let range = range.start..with_comments(text, &range);
        let Some((kept, old)) = text.get(done..range.start).zip(text.get(range.clone())) else { continue };
        // A block of text ends with the line break that the next key needs.
        result.extend([kept, &new, old.get(old.trim_end().len()..).unwrap_or("")]);
        done = range.end;
    }
    result + text.get(done..).unwrap_or("")
}

/// Where the value in `range` ends, counting the comments indented beneath it: they are its disabled lines.
fn with_comments(text: &str, range: &Range<usize>) -> usize {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let key_indent = text.get(..range.start).and_then(|before| before.lines().next_back()).map_or(0, indent);
    let lines = text.get(range.end..).unwrap_or("").split_inclusive('\n').enumerate();
    let is_its = |(index, line): &(usize, &str)| {
        line.trim().is_empty() || (line.trim_start().starts_with('#') && (*index == 0 || indent(line) > key_indent))
    };
    range.end + lines.take_while(is_its).map(|(_, line)| line.len()).sum::<usize>()
}
