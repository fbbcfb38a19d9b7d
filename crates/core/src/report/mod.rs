//! What a run tells people: its result, its notices and how long it should take.

pub mod dates;
pub mod estimate;
pub mod notice;
pub mod result;
