//! What can go wrong in a scenario.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::Role;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(crate) enum Fault {
    StaleApiServer {
        servers: std::num::NonZeroU8,
        seconds: u32,
    },
    NeverJoins {
        /// An AMI id, or a stock release.
        image: String,
        #[serde(default)]
        console_output: String,
    },
    Error {
        action: String,
        code: String,
        #[serde(default = "once")]
        times: u32,
        /// How many attempts pass first.
        #[serde(default)]
        after: u32,
    },
    LostReply {
        action: String,
        #[serde(default = "once")]
        times: u32,
    },
    /// The function dies as soon as that call has taken effect.
    Killed {
        action: String,
        #[serde(default = "once")]
        times: u32,
        #[serde(default)]
        after: u32,
    },
    /// The function runs to its end, and then again with the same payload.
    RunsTwice {
        function: String,
        #[serde(default = "once")]
        times: u32,
        #[serde(default)]
        after: u32,
    },
    /// The Task state's attempt fails under that name, before any function runs.
    TaskFails {
        /// Left out, any.
        state: Option<String>,
        error: String,
        #[serde(default = "once")]
        times: u32,
        #[serde(default)]
        after: u32,
    },
    /// The read misses what happened in the last `seconds`. Only a read that has something to miss counts.
    StaleRead {
        action: String,
        seconds: u32,
        #[serde(default = "once")]
        times: u32,
        #[serde(default)]
        after: u32,
    },
    StrictNodeLag(bool),
    /// EKS refuses to move a group by more than one minor.
    RefusesJumps(bool),
    /// EKS refuses to take a group back to an older version.
    RefusesDowngrades(bool),
    /// An add-on's update succeeds whatever becomes of its pods, as when they crash a little later.
    CallsAddonsHealthy(bool),
    /// An add-on update without `configurationValues` removes them.
    DropsConfiguration(bool),
    /// A group's update that fails has replaced one batch of nodes by then.
    LeavesNodesMixed(bool),
    /// CloudFormation cannot change a group's `Version` and `ReleaseVersion` in one update.
    RefusesVersionWithRelease(bool),
    /// A group's update that names a release and no version keeps the group's version, and not the cluster's.
    OmittedVersionIsGroups(bool),
    /// A stack update that changes only an add-on's `ResolveConflicts` has EKS update the add-on.
    AppliesConflictMode(bool),
    /// SSM's dated folders give an image's release only within one JSON value.
    DatedImagesAsJson(bool),
    /// The file at that nested stack's `TemplateURL` has been overwritten since the stack was last updated.
    TemplateOverwritten {
        stack: String,
        body: String,
    },
    /// The role was deleted and made again after it got its access entry.
    RoleRecreated(Role),
    PageSize(std::num::NonZeroU16),
    /// Containers of an image with this tag start and exit.
    CrashLoop {
        tag: String,
    },
    /// The pods of this `namespace/name` crash on any node whose kubelet and image no node had at the start.
    BreaksOnNewNodes {
        workload: String,
    },
    /// A tool that leaves no mark on them puts back every edit of a NodePool or an EC2NodeClass.
    RevertsEdits(bool),
    /// The cluster has the RBAC objects of the first release.
    ReleasedRbac(bool),
    UpdateFails {
        /// A node group's or an add-on's name. Left out, the control plane.
        of: Option<String>,
        code: String,
        message: String,
        #[serde(default = "once")]
        times: u32,
    },
    /// EKS takes a repeated `clientRequestToken` for a new call.
    IgnoreTokens(bool),
    /// The role, `reader` or `operator`, has no access entry.
    NoAccessEntry(Role),
    /// The role has an access entry, but RBAC lets it only read.
    ReadOnly(Role),
    /// GetTemplate returns `?` for every character outside ASCII.
    ManglesTemplates(bool),
    /// A stack update of a group puts its desired size back to the template's.
    ResetsDesiredSize(bool),
    /// A custom group's `version` stays as it was when its image changes.
    StaleGroupVersion(bool),
    /// Self-managed groups launch no instance, as when EC2 has none.
    NoCapacity(bool),
    /// The next instances that self-managed groups launch never register, whatever their image.
    Duds(u32),
    /// A pod lands on each canary as soon as it joins.
    StrayPod(bool),
    /// Someone else merges a manifest into the cluster.
    OutsideApply {
        second: u32,
        manifest: Value,
    },
    /// Someone else deletes the object that the manifest names.
    OutsideDelete {
        second: u32,
        manifest: Value,
    },
    /// A node of that managed group stops answering. After `seconds` it is gone and another has joined, as with Spot.
    NodeDies {
        second: u32,
        name: String,
        seconds: u32,
    },
    /// A field of a managed add-on's workload, given as a JSON pointer, has been edited in the cluster.
    EditedField {
        addon: String,
        field: String,
    },
    /// EKS gives up on the add-on's update, which arrives that much later all the same.
    LandsLate {
        addon: String,
        seconds: u32,
    },
    /// The relay has been idle for weeks, and is ready only this long after its first call.
    RelayInactive {
        seconds: u32,
    },
    /// The cluster has none of the product's RBAC objects.
    NoRbac(bool),
    /// The alarm goes into that state or, without one, is deleted.
    AlarmChanges {
        second: u32,
        name: String,
        state: Option<String>,
    },
    /// Someone else puts that value in SSM.
    ParameterChanges {
        second: u32,
        name: String,
        value: String,
    },
    /// Someone else, or an autoscaler, resizes the group.
    GroupScales {
        second: u32,
        name: String,
        desired_size: u8,
    },
    /// Someone else calls EKS.
    OutsideCall {
        second: u32,
        action: String,
        input: Value,
    },
}

impl Fault {
    /// Whether it is trouble that ends, and not the way that the account is.
    pub(crate) fn passes(&self) -> bool {
        matches!(
            self,
            Self::Error { .. }
                | Self::LostReply { .. }
                | Self::Killed { .. }
                | Self::RunsTwice { .. }
                | Self::TaskFails { .. }
                | Self::StaleRead { .. }
                | Self::UpdateFails { .. }
                | Self::NoCapacity(_)
                | Self::Duds(_)
        )
    }

    pub(crate) fn action(&self) -> Option<&str> {
        match self {
            Self::Error { action, .. }
            | Self::LostReply { action, .. }
            | Self::Killed { action, .. }
            | Self::StaleRead { action, .. }
            | Self::OutsideCall { action, .. } => Some(action),
            _ => None,
        }
    }
}

fn once() -> u32 {
    1
}

/// Uses up one of `times`, if any is left.
pub(crate) fn spend(times: &mut u32) -> bool {
    let had_one = *times > 0;
    *times = times.saturating_sub(1);
    had_one
}
