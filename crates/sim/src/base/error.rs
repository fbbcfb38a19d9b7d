//! Why a simulation cannot start.

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Scenario(String),
    #[error("the state machine definition is invalid: {0}")]
    Definition(String),
    #[error("the simulator could not start: {0}")]
    Start(Box<dyn std::error::Error + Send + Sync>),
}
