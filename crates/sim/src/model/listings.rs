//! The Kubernetes lists that have more pages to come.

use std::collections::BTreeMap;

/// The token of an older list has expired.
const OPEN_MAX: usize = 8;

/// The items of each list that has more pages to come, as JSON.
#[derive(Default)]
pub(crate) struct Listings(BTreeMap<u64, Vec<String>>);

impl Listings {
    pub(crate) fn next_id(&self) -> u64 {
        self.0.keys().last().map_or(0, |last| last + 1)
    }
    pub(crate) fn resume(&mut self, token: &str) -> Option<(u64, usize, Vec<String>)> {
        let (id, start) = token.split_once('-')?;
        let id = id.parse().ok()?;
        Some((id, start.parse().ok()?, self.0.remove(&id)?))
    }

    pub(crate) fn keep(&mut self, id: u64, items: Vec<String>) {
        self.0.insert(id, items);
        if self.0.len() > OPEN_MAX {
            self.0.pop_first();
        }
    }
}
