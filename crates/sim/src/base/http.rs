//! Reading requests and making replies.

use bytes::Bytes;
use http::{Request, Response};

/// `None` drops the connection without a reply.
pub(crate) type Reply = Option<Response<Bytes>>;

#[derive(Clone, Debug)]
pub(crate) struct KubernetesEndpoint {
    pub(crate) url: String,
    pub(crate) authority_pem: String,
}

pub(crate) fn respond(status: u16, headers: &[(&'static str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status.try_into().unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
    let headers =
        headers.iter().filter_map(|(name, value)| Some((http::HeaderName::from_static(name), value.parse().ok()?)));
    response.headers_mut().extend(headers);
    response
}

pub(crate) fn header<'a>(request: &'a Request<Bytes>, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

pub(crate) fn query(request: &Request<Bytes>) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes()).into_owned()
}

pub(crate) fn segments(request: &Request<Bytes>) -> Vec<String> {
    let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned();
    request.uri().path().split('/').skip(1).map(decode).collect()
}
