//! Rollouts, which take many clusters through stages by starting an ordinary run for each.

mod advance;
mod bake;
mod claims;
pub mod inventory;
mod member;
mod membership;
mod notices;
mod result;
mod rollout;
#[cfg(test)]
mod tests;

pub use self::{
    advance::{Pause, RolloutSignals},
    bake::{Bake, BakeLook, BakeStatus},
    claims::{Claim, Claims},
    member::{AccessGap, Member, RunKind, may_be_a_rollouts},
    membership::{Discovery, FoundCluster, unreadable_location},
    notices::{News, RolloutRef},
    result::{ClusterRecord, RolloutProgress, RolloutResult, StageRecord, StageStatus},
    rollout::{Rollout, StageApprovalRequest, StageDecision},
};
