//! A thin Kubernetes adapter that returns `stepup_core`'s types.

mod budgets;
mod client;
mod drain;
mod nodes;
mod pods;
mod pools;
mod probe;
mod rbac;
mod settings;
mod webhooks;
mod workloads;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use stepup_core::{
    error::{Class, Error, Result},
    live::{Endpoint, Exposure},
};

pub use self::{client::Kube, probe::sample_version, settings::Write};

fn certificates(endpoint: &Endpoint) -> Result<Vec<CertificateDer<'static>>> {
    // While the CA rotates there are several.
    let all = CertificateDer::pem_slice_iter(&endpoint.certificate_authority_pem).collect::<Result<Vec<_>, _>>();
    match all.map_err(|error| unexpected("the cluster's CA", &error))? {
        none if none.is_empty() => Err(Class::Unexpected.error("the cluster's CA holds no certificate")),
        certificates => Ok(certificates),
    }
}

fn url(endpoint: &Endpoint) -> Result<http::Uri> {
    match endpoint.url.parse::<http::Uri>().map_err(|error| unexpected("the cluster's endpoint", &error))? {
        url if url.scheme_str() == Some("https") => Ok(url),
        url => Err(Class::Unexpected.error(format!("the cluster's endpoint {url} is not HTTPS"))),
    }
}

fn name_of(metadata: &ObjectMeta) -> Result<(String, String)> {
    let name = metadata.namespace.clone().zip(metadata.name.clone());
    name.ok_or_else(|| Class::Unexpected.error("Kubernetes listed an object without a name"))
}

fn unexpected(what: &str, cause: &dyn std::error::Error) -> Error {
    Class::Unexpected.caused_by(format!("could not make sense of {what}"), cause)
}

fn unreachable(exposure: Exposure, cause: &dyn std::error::Error) -> Error {
    let context = match exposure {
        Exposure::Public => "the cluster's Kubernetes API could not be reached",
        Exposure::PrivateOnly => "the cluster's Kubernetes API, which is private, could not be reached",
    };
    Class::Unreachable.caused_by(context, cause)
}

fn class_of(status: u16) -> Class {
    match status {
        401 => Class::Unauthorized,
        403 => Class::AccessDenied,
        // 410 is a page token that expired: the next attempt lists from the start.
        408 | 409 | 410 | 429 | 500.. => Class::Transient,
        _ => Class::Refused,
    }
}
