//! The Kubernetes lists that have more pages to come.

use std::collections::BTreeMap;

/// The token of an older list has expired.
const OPEN_MAX: usize = 8;

/// The items of each list, as JSON.
#[derive(Default)]
pub(crate) struct Listings {
    open: BTreeMap<u64, Vec<String>>,
    /// A token can be used again, as by someone for whom the last page was too large.
    last_finished: Option<(u64, Vec<String>)>,
    begun: u64,
}

impl Listings {
    pub(crate) fn next_id(&mut self) -> u64 {
        self.begun += 1;
        self.begun
    }

    pub(crate) fn resume(&mut self, token: &str) -> Option<(u64, usize, Vec<String>)> {
        let (id, start) = token.split_once('-')?;
        let id = id.parse().ok()?;
        let items = self.open.remove(&id).or_else(|| Some(self.last_finished.take_if(|(last, _)| *last == id)?.1))?;
        Some((id, start.parse().ok()?, items))
    }

    pub(crate) fn keep(&mut self, id: u64, items: Vec<String>) {
        self.open.insert(id, items);
        if self.open.len() > OPEN_MAX {
            self.open.pop_first();
        }
    }

    pub(crate) fn finish(&mut self, id: u64, items: Vec<String>) {
        self.last_finished = Some((id, items));
    }
}
