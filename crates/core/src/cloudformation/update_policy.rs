//! Setting an Auto Scaling group's `UpdatePolicy` aside, since CloudFormation drains no node that it replaces.

use serde_json::{Map, Value};

use super::{
    Obstacle, StackChain,
    edit::{Place, UPDATE_POLICY},
    evaluate::Template,
    overrides::Wanted,
};
use crate::base::LogicalId;

/// Whether this member of an `UpdatePolicy` has CloudFormation replace instances. One that is not known is taken to.
fn replaces_instances((name, rule): &(&String, &Value)) -> bool {
    match name.as_str() {
        "AutoScalingScheduledAction" => false,
        "AutoScalingReplacingUpdate" => rule["WillReplace"] != "false",
        _ => true,
    }
}

impl StackChain {
    /// What to override. Nothing if the policy replaces no instance, as when it has been set aside already.
    pub(super) fn policy_settings(
        &self,
        template: &Template<'_>,
        group: &LogicalId,
    ) -> Result<Vec<(Place, Wanted)>, Obstacle> {
        let place = Place::new(group, &[UPDATE_POLICY]);
        let policy = template.at(&place);
        let (replacing, kept): (Vec<_>, Vec<_>) =
            policy.as_object().into_iter().flatten().partition(replaces_instances);
        let Some((name, _)) = replacing.first() else { return Ok(Vec::new()) };
        if !self.ancestors.is_empty() {
            return Err(Obstacle::RollsUndrained((*name).clone()));
        }
        let kept: Map<_, _> = kept.into_iter().map(|(name, rule)| (name.clone(), rule.clone())).collect();
        let marker = Place::new(&format!("StepupRolls{group}").into(), &[]);
        Ok(vec![(place, Wanted::Policy(Value::Object(kept).to_string())), (marker, Wanted::Marker)])
    }
}
