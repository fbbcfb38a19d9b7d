//! Helpers for messages that people read.

use std::fmt::Display;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

/// 64 hex digits that stand for `text`.
pub fn fingerprint(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Cuts `text` to at most `limit` characters, marking the cut.
pub(crate) fn clipped(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Quotes what a user typed, short and with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", clipped(text, 80))
}

/// Joins the first few items and counts the rest, so that a message stays short on a large cluster.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match (shown.is_empty(), items.count()) {
        (true, _) => "none".to_owned(),
        (_, 0) => shown.join(", "),
        (_, rest) => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// "1 node", "3 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "1h 5m 10s" or, from two days on, "54d 15h".
pub fn spoken(duration: SignedDuration) -> String {
    match (duration.as_hours() / 24, duration.as_hours() % 24) {
        (..2, _) => format!("{:#}", SignedDuration::from_secs(duration.as_secs())),
        (days, 0) => format!("{days}d"),
        (days, hours) => format!("{days}d {hours}h"),
    }
}

/// The candidate that `typed` most likely misspells.
pub(crate) fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).take(80).collect::<String>().to_lowercase();
    let typed = fold(typed);
    let distance = |candidate: &str| {
        let candidate = fold(candidate);
        let edits = strsim::osa_distance(&typed, &candidate);
        let is_part = typed.len() >= 4 && (candidate.contains(&typed) || typed.contains(&candidate));
        (is_part || edits <= candidate.len().div_ceil(4)).then_some(edits)
    };
    let scored = candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate)));
    scored.min().map(|(_, candidate)| candidate)
}

/// "Did you mean …?" or, failing a near match, the choices.
pub(crate) fn suggestion(typed: &str, candidates: &[&str]) -> String {
    match closest(typed, candidates.iter().copied()) {
        Some(candidate) => format!("Did you mean \"{candidate}\"?"),
        None if candidates.is_empty() => "There are none to choose from: remove it.".to_owned(),
        None => format!("Use one of: {}.", listed(candidates)),
    }
}

/// Whether it could drive a terminal, or make text read in another order than it is written.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as one word of a shell's.
pub(crate) fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_times_are_given_in_days() {
        assert_eq!([47, 48, 1_311].map(|hours| spoken(SignedDuration::from_hours(hours))), ["47h", "2d", "54d 15h"]);
    }

    #[test]
    fn near_misses_find_their_key_and_strangers_do_not() {
        let keys = ["cluster", "targetVersion", "dryRun"];
        for typed in ["targetVerison", "target_version", "TargetVersion", "version"] {
            assert_eq!(closest(typed, keys), Some("targetVersion"), "{typed}");
        }
        assert_eq!(closest("clusterName", keys), Some("cluster"));
        assert_eq!(closest("colour", keys), None);
    }

    #[test]
    fn long_lists_and_texts_are_cut() {
        assert_eq!(listed(1..=12), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
        assert_eq!(clipped("ééééé", 3), "éé…");
        assert_eq!(quoted("a\u{1b}[2J"), r#""a\u{1b}[2J""#);
    }
}
