//! The simulated deployment's names and keys.

/// The functions' credentials. They are no secret and open nothing else.
pub const ACCESS_KEY_ID: &str = "AKIASIMULATEDFUNCTION";

pub const SECRET_ACCESS_KEY: &str = "simulated";

/// An administrator's, in the deployment's account.
pub const PERSON_ACCESS_KEY_ID: &str = "AKIASIMULATEDPERSON";

/// The deployment's stack.
pub const STACK: &str = "eks-stepup";

pub const BUCKET: &str = "stepup-rehearsal";

pub const READER_ROLE: &str = "stepup-reader";

pub const OPERATOR_ROLE: &str = "stepup-operator";
