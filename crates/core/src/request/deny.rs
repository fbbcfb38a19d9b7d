//! `denyImages`: images as people copy them from a console, a release note or an AMI's name.

use super::field::{Field, Parsed};
use crate::{
    base::{AmiId, Minor, dotted, text::quoted},
    images::Lineage,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DeniedImages {
    ids: Vec<AmiId>,
    builds: Vec<Build>,
}

/// One build of a publisher's, whatever its architecture or variant.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Build {
    /// A date, or Bottlerocket's own version.
    serial: String,
    /// `None` stands for every Kubernetes version.
    version: Option<Minor>,
}

impl Build {
    /// From an AMI's name, a release, or the serial that ends either.
    fn of(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        // Windows' names are the only ones with capitals, and end as its releases do.
        let text = text.rsplit_once("eks_optimized-").map_or(text.as_str(), |(_, release)| release);
        if let Some(lineage) = Lineage::of(text) {
            return Some(Self { version: Some(lineage.version), ..Self::of(lineage.serial)? });
        }
        let text = text.strip_prefix('v').unwrap_or(text);
        let (head, tail) = text.split_once('-').unwrap_or((text, ""));
        let is_commit = tail.bytes().all(|b| b.is_ascii_hexdigit());
        if is_date(tail) {
            Some(Self { serial: tail.to_owned(), version: Some(Minor::of(head).ok()?) })
        } else if is_commit && is_numbers(head) && (is_date(head) || dotted(head).len() == 3) {
            Some(Self { serial: head.to_owned(), version: None })
        } else {
            None
        }
    }

    fn includes(&self, other: &Self) -> bool {
        self.serial == other.serial && self.version.zip(other.version).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

fn is_numbers(text: &str) -> bool {
    dotted(text).len() == text.split('.').count()
}

/// `20261101`, Ubuntu's `20261101.1` or Windows' `2026.11.01`.
fn is_date(text: &str) -> bool {
    is_numbers(text) && matches!(dotted(text)[..], [20_000_000..=20_999_999, ..] | [2_000..=2_099, _, _])
}

impl DeniedImages {
    pub(super) fn read(field: &Field) -> Parsed<Self> {
        let mut denied = Self::default();
        for item in field.items() {
            for word in item.text()?.split([',', ';', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()) {
                match (AmiId::parse(&word.to_ascii_lowercase()), Build::of(word)) {
                    (Some(id), _) => denied.ids.push(id),
                    (_, Some(build)) => denied.builds.push(build),
                    (None, None) => {
                        let fix =
                            "Write an AMI id, a public AMI's name, a release such as 1.35.0-20261101, or v20261101.";
                        return Err(item.problem(format!("and {} names no image", quoted(word)), fix));
                    }
                }
            }
        }
        Ok(denied)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.builds.is_empty()
    }

    pub(crate) fn has_id(&self, id: &AmiId) -> bool {
        self.ids.contains(id)
    }

    /// `name` is a release, or an AMI's name.
    pub(crate) fn has_build(&self, name: &str) -> bool {
        Build::of(name).is_some_and(|build| self.builds.iter().any(|denied| denied.includes(&build)))
    }

    /// Whether one of them could be a Windows release for `version`.
    pub(crate) fn has_windows_build(&self, version: Minor) -> bool {
        let mut of_version = self.builds.iter().filter(|build| build.version.is_none_or(|it| it == version));
        of_version.any(|build| is_date(&build.serial) && dotted(&build.serial).len() == 3)
    }
}
