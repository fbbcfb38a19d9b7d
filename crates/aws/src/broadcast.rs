//! Sending a notice to the deployment's SNS topic and to the default event bus.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_types::SdkConfig;
use serde_json::json;
use stepup_core::{
    base::{Class, Result},
    report::notice::Notice,
};

use crate::error::Reply;

/// Each is tried even if the other fails.
pub async fn broadcast(config: &SdkConfig, topic: &str, notice: &Notice) -> Result<()> {
    let (published, put) = futures_util::join!(publish(config, topic, notice), put_event(config, notice));
    published.and(put)
}

async fn publish(config: &SdkConfig, topic: &str, notice: &Notice) -> Result<()> {
    // The chat integration subscribes over HTTPS, and drops what is not in its format.
    let message = json!({"default": notice.text(), "https": notice.chat().to_string()});
    let call = aws_sdk_sns::Client::new(config).publish().topic_arn(topic).subject(notice.subject());
    call.message_structure("json").message(message.to_string()).send().await.of("sns:Publish").map(drop)
}

/// For what programs may want to know, and people need not.
pub async fn put_event(config: &SdkConfig, notice: &Notice) -> Result<()> {
    let entry = PutEventsRequestEntry::builder().source("eks-stepup").detail_type(notice.kind.to_string());
    let call =
        aws_sdk_eventbridge::Client::new(config).put_events().entries(entry.detail(notice.detail.to_string()).build());
    // A refused entry comes in a reply that succeeds.
    match call.send().await.of("events:PutEvents")?.entries().iter().find_map(|entry| entry.error_code()) {
        Some(code) => Err(Class::Transient.error(format!("events:PutEvents: {code}"))),
        None => Ok(()),
    }
}
