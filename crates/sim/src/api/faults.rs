//! Whether a scenario's fault names something that is simulated.

use super::{aws, kube};
use crate::scenario::{Fault, hint, is_manifest};

pub(crate) fn check_fault(fault: &Fault) -> Result<(), String> {
    let known: Vec<_> = aws::actions().chain(kube::ACTIONS.map(str::to_owned)).collect();
    let known: Vec<_> = known.iter().map(String::as_str).collect();
    match (fault, fault.action()) {
        (_, Some(action)) if !known.contains(&action) => {
            Err(format!("faults: the simulator has no action {action:?}{}", hint(action, &known)))
        }
        (Fault::StaleRead { action, .. }, _) if !aws::may_be_stale(action) => {
            Err(format!("faults: {action} is never stale; use a read of eks, ec2, autoscaling or states"))
        }
        (Fault::OutsideApply { manifest, .. }, _) if !is_manifest(manifest) => {
            Err("faults: an outsideApply's manifest needs `kind` and `metadata.name`".to_owned())
        }
        _ => Ok(()),
    }
}
