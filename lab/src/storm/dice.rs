//! Seeded choices.

use std::ops::RangeInclusive;

pub(super) struct Dice(fastrand::Rng);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    pub(super) fn within(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.u32(range)
    }

    pub(super) fn pick<T: Clone, const N: usize>(&mut self, choices: [T; N]) -> T {
        const { assert!(N > 0) };
        choices[self.0.u32(..N as u32) as usize].clone()
    }

    pub(super) fn among<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices = Vec::from_iter(choices);
        let index = self.0.u32(..choices.len().max(1) as u32);
        choices.into_iter().nth(index as usize)
    }
}
