//! An IAM action on a resource.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub action: &'static str,
    /// An ARN, or `*`.
    pub resource: String,
}
