//! The handlers of AWS's services and of the Kubernetes API.

pub(crate) mod aws;
mod faults;
pub(crate) mod kube;

pub(crate) use self::faults::check_fault;
