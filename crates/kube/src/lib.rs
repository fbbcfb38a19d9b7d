//! A thin Kubernetes adapter that returns `stepup_core`'s types.

mod budgets;
mod client;
mod controllers;
mod drain;
mod node_classes;
mod nodes;
mod placement;
mod pods;
mod pools;
mod probe;
mod rbac;
mod relay;
mod settings;
mod transport;
mod webhooks;
mod workloads;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
#[doc(hidden)]
pub use stepup_core::change::KubernetesWrite as Write;
use stepup_core::{
    base::{Class, Error, Result},
    cluster::{Endpoint, Exposure},
};

pub use self::{
    client::Kube,
    probe::sample_version,
    relay::{Relay, relay},
};

/// TLS settings that trust the cluster's CA, and no other.
fn trusting(endpoint: &Endpoint) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    // While the CA rotates there are several.
    for certificate in CertificateDer::pem_slice_iter(&endpoint.certificate_authority_pem) {
        let certificate = certificate.map_err(|error| unexpected("the cluster's CA", &error))?;
        roots.add(certificate).map_err(|error| unexpected("the cluster's CA", &error))?;
    }
    if roots.is_empty() {
        return Err(Class::Unexpected.error("the cluster's CA holds no certificate"));
    }
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| unexpected("TLS settings", &error))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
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
        Exposure::ListedAddresses => {
            "the cluster's Kubernetes API, which is open to listed addresses only, could not be reached"
        }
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
