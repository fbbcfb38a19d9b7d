//! Carries Kubernetes calls into a cluster's VPC. It calls no AWS API, and logs nothing, since each event has a token.

use serde_json::Value;

/// The variable in which its template lists the endpoints that it may dial, with commas between them.
pub const ENDPOINTS: &str = "STEPUP_ENDPOINTS";

pub async fn handle(endpoints: &str, event: Value) -> Value {
    stepup_kube::relay(&Vec::from_iter(endpoints.split(',').map(str::to_owned)), event).await
}
