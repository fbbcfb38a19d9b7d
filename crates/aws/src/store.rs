//! Versioned JSON objects in the deployment's bucket, written conditionally.

use aws_sdk_s3::{Client, config::Builder};
use aws_types::{SdkConfig, region::Region};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use stepup_core::{
    base::{Class, Result, text::fingerprint},
    cloudformation::TemplateObject,
    state::Journal,
};

use crate::{
    Account,
    error::{Failure, Reply, required, unexpected},
};

/// Formats are numbered across all kinds of object, and each is written in the oldest that can hold it.
const FIRST_FORMAT: u32 = 1;

const NEWEST_FORMAT: u32 = Journal::FORMAT;

pub struct Store {
    client: Client,
    bucket: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ETag(String);

#[derive(Clone, Debug)]
pub enum Condition {
    Always,
    IfAbsent,
    IfUnchanged(ETag),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<T> {
    schema_version: u32,
    #[serde(flatten)]
    content: T,
}

impl Store {
    pub fn new(config: &SdkConfig, bucket: &str) -> Self {
        Self { client: Client::from_conf(Builder::from(config).build()), bucket: bucket.to_owned() }
    }

    pub fn uri(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<(T, ETag)>> {
        let object = self.get_bytes(key).await?;
        object.map(|(bytes, etag)| Ok((open(&bytes, &self.uri(key))?, etag))).transpose()
    }

    /// `None` means that the condition did not hold: someone else wrote first.
    pub async fn put(&self, key: &str, content: &impl Serialize, condition: Condition) -> Result<Option<ETag>> {
        self.put_in_format(key, FIRST_FORMAT, content, condition).await
    }

    pub async fn put_in_format(
        &self,
        key: &str,
        schema_version: u32,
        content: &impl Serialize,
        condition: Condition,
    ) -> Result<Option<ETag>> {
        self.put_bare(key, &Envelope { schema_version, content }, condition).await
    }

    /// The same, for a document that carries its own `schemaVersion`.
    pub async fn put_bare(&self, key: &str, document: &impl Serialize, condition: Condition) -> Result<Option<ETag>> {
        let bytes = serde_json::to_vec_pretty(document).map_err(|error| unexpected(key, &error))?;
        let call = self.client.put_object().bucket(&self.bucket).key(key).content_type("application/json");
        let call = match condition {
            Condition::Always => call,
            Condition::IfAbsent => call.if_none_match("*"),
            Condition::IfUnchanged(ETag(etag)) => call.if_match(etag),
        };
        match call.body(bytes.clone().into()).send().await {
            // The write that beat this one may be its own first attempt, whose reply was lost.
            Err(failure) if lost_race(&failure) => {
                Ok(self.get_bytes(key).await?.filter(|(stored, _)| *stored == bytes).map(|(_, etag)| etag))
            }
            reply => Ok(Some(ETag(required(reply.of("s3:PutObject")?.e_tag, "ETag")?))),
        }
    }

    pub async fn put_page(&self, key: &str, html: String) -> Result<()> {
        let call = self.client.put_object().bucket(&self.bucket).key(key).content_type("text/html; charset=utf-8");
        call.body(html.into_bytes().into()).send().await.of("s3:PutObject").map(drop)
    }

    /// In order.
    pub async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let pages = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix).into_paginator();
        let pages = pages.send().try_collect().await.of("s3:ListBucket")?;
        Ok(pages.into_iter().flat_map(|page| page.contents).flatten().filter_map(|object| object.key).collect())
    }

    /// Stores a template that is too large to send inline, and returns the URL that CloudFormation reads it from.
    pub async fn put_template(&self, body: &str) -> Result<String> {
        let key = format!("templates/{}", fingerprint(body));
        let call = self.client.put_object().bucket(&self.bucket).key(&key).body(body.as_bytes().to_vec().into());
        call.send().await.of("s3:PutObject")?;
        let region = required(self.client.config().region(), "region")?;
        let domain = if region.as_ref().starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        Ok(format!("https://{}.s3.{region}.{domain}/{key}", self.bucket))
    }

    /// Deletes the object unless it has changed or gone.
    pub async fn delete(&self, key: &str, ETag(etag): ETag) -> Result<()> {
        match self.client.delete_object().bucket(&self.bucket).key(key).if_match(etag).send().await {
            Err(failure) if lost_race(&failure) => Ok(()),
            reply => reply.of("s3:DeleteObject").map(drop),
        }
    }

    async fn get_bytes(&self, key: &str) -> Result<Option<(Vec<u8>, ETag)>> {
        let reply = self.client.get_object().bucket(&self.bucket).key(key).send().await;
        let Some(object) = reply.unless("NoSuchKey", "s3:GetObject")? else { return Ok(None) };
        let body = object.body.collect().await.map_err(|error| Class::Transient.caused_by("s3:GetObject", &error))?;
        Ok(Some((body.to_vec(), ETag(required(object.e_tag, "ETag")?))))
    }
}

impl Account {
    /// The template that a nested stack would get now. `None` if there is no such object.
    pub async fn nested_template(
        &self,
        TemplateObject { bucket, key, region }: &TemplateObject,
    ) -> Result<Option<String>> {
        let region = Region::new(region.as_ref().unwrap_or(&self.cluster.location.region).clone());
        let client = Client::from_conf(Builder::from(&self.config).region(region).build());
        let object = Store { client, bucket: bucket.clone() }.get_bytes(key).await?;
        Ok(object.map(|(bytes, _)| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

fn lost_race<E: aws_sdk_s3::error::ProvideErrorMetadata>(failure: &Failure<E>) -> bool {
    let code = failure.as_service_error().and_then(|error| error.code());
    matches!(code, Some("PreconditionFailed" | "ConditionalRequestConflict" | "NoSuchKey"))
}

fn open<T: DeserializeOwned>(bytes: &[u8], uri: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Nothing {}

    let Envelope { schema_version, content: Nothing {} } =
        serde_json::from_slice(bytes).map_err(|it| unexpected(uri, &it))?;
    if schema_version > NEWEST_FORMAT {
        let message = format!("{uri} has format {schema_version}, from a later release. Deploy that release again");
        return Err(Class::Unexpected.error(message));
    }
    serde_json::from_slice(bytes).map_err(|error| unexpected(uri, &error))
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_later_format_or_a_damaged_object_is_refused_not_taken_for_empty() {
        let open = |text: &str| open::<Journal>(text.as_bytes(), "s3://b/k");
        assert_eq!(open(r#"{"schemaVersion": 1, "entries": []}"#), Ok(Journal::default()));
        assert!(open(r#"{"schemaVersion": 3, "entries": []}"#).unwrap_err().message.contains("later release"));
        assert!(open(r#"{"schemaVersion": 1}"#).is_err() && open("").is_err());
    }
}
