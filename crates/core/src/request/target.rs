//! `targetVersion`: its forms, and the version that each means for a given cluster.

use super::field::{Field, Parsed};
use crate::{
    base::{
        Code, Finding, Minor,
        text::{closest, listed},
    },
    cluster::ClusterVersion,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Exact(Minor),
    Current,
    Next,
    Default,
    /// For a rollback.
    Previous,
    /// That many minors behind the newest.
    Latest(usize),
}

const WORDS: [(&str, Target); 7] = [
    ("current", Target::Current),
    ("next", Target::Next),
    ("default", Target::Default),
    ("previous", Target::Previous),
    ("latest", Target::Latest(0)),
    ("latest-1", Target::Latest(1)),
    ("latest-2", Target::Latest(2)),
];

impl Target {
    pub(super) fn read(field: &Field) -> Parsed<Self> {
        let text = field.text()?.to_lowercase();
        let word = text.split_whitespace().collect::<String>();
        if let Some((_, target)) = WORDS.iter().find(|(name, _)| *name == word) {
            return Ok(*target);
        }
        let digits = text.strip_prefix('v').unwrap_or(&text);
        match (digits.parse::<Minor>(), Minor::of(digits)) {
            // JSON and YAML read 1.30 as the number 1.3, and EKS has never offered a minor of one digit.
            (Ok(minor), _) if (Minor::v1(1)..Minor::v1(10)).contains(&minor) => {
                Err(field.problem(format!("probably {minor}0 that lost its zero"), format!("Quote it: \"{minor}0\".")))
            }
            (Ok(minor), _) => Ok(Self::Exact(minor)),
            (_, Ok(minor)) => {
                Err(field.problem("but EKS takes a minor version and chooses the patch", format!("Write \"{minor}\".")))
            }
            _ => {
                let words = WORDS.map(|(name, _)| name);
                let fix = match closest(&text, words) {
                    Some(word) => format!("Did you mean \"{word}\"?"),
                    None => format!("Write a version such as \"1.35\", or one of: {}.", listed(words)),
                };
                Err(field.problem("not a version", fix))
            }
        }
    }

    /// The version meant. `next_hop` is what `next` means: the version after `current`, or `current` itself
    /// while the last hop is unfinished. The result may be below `current`.
    pub(crate) fn resolve(
        self,
        current: Minor,
        next_hop: Minor,
        offered: &[ClusterVersion],
    ) -> Result<Minor, Box<Finding>> {
        let mut versions: Vec<_> = offered.iter().map(|offer| offer.version).collect();
        versions.sort_unstable();
        let not_offered = |what: String| {
            let remedy = format!("The cluster is at {current}. EKS offers: {}.", listed(&versions));
            Box::new(Code::VersionNotOffered.blocker("request.targetVersion", format!("EKS offers no {what}."), remedy))
        };
        let wanted = match self {
            Self::Exact(version) => Some(version),
            Self::Current => Some(current),
            Self::Previous => Some(current.previous()),
            Self::Next => Some(if versions.last() == Some(&current) { current } else { next_hop }),
            Self::Default => offered.iter().find(|offer| offer.is_default).map(|offer| offer.version),
            Self::Latest(behind) => versions.iter().rev().nth(behind).copied(),
        };
        let wanted = wanted.ok_or_else(|| not_offered("such version".to_owned()))?;
        if wanted > current && !versions.contains(&wanted) {
            return Err(not_offered(format!("version {wanted}")));
        }
        match current.next().through(wanted).find(|hop| wanted > current && !versions.contains(hop)) {
            Some(gap) => Err(not_offered(format!("version {gap}, which lies on the way to {wanted}"))),
            None => Ok(wanted),
        }
    }
}
