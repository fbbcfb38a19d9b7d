//! Service Quotas.

use serde_json::json;

use super::{Answer, Handler::Read, Service, operation, wire::Protocol};
use crate::{
    base::{Call, Json, QUOTAS, refuse},
    model::World,
};

pub(super) const SERVICE: Service = Service {
    name: "servicequotas",
    protocol: Protocol::Json,
    operations: &[operation("GetServiceQuota", "", Read(get_service_quota))],
};

fn get_service_quota(world: &World, call: &Call) -> Answer {
    let code = call.input.text("/QuotaCode");
    if call.input["ServiceCode"] != "ec2" || QUOTAS.iter().all(|(known, ..)| *known != code) {
        return refuse("NoSuchResourceException", "The specified quota does not exist");
    }
    Ok(json!({"Quota": {"ServiceCode": "ec2", "QuotaCode": code, "Value": f64::from(world.quota_limit(code))}}))
}
