//! The owner's own parameters in SSM.

use std::collections::BTreeMap;

use aws_sdk_ssm::{Client, types::ParameterType};
use stepup_core::base::Result;

use crate::{Account, error::Reply};

impl Account {
    /// A parameter's value, as it is stored: a SecureString is not decrypted.
    pub async fn parameter(&self, name: &str) -> Result<Option<String>> {
        let reply = Client::new(&self.config).get_parameters().names(name).send().await.of("ssm:GetParameters")?;
        Ok(reply.parameters.and_then(|mut found| found.pop()?.value))
    }

    /// Every value below `path`, by its parameter's name.
    pub async fn parameters_below(&self, path: &str) -> Result<BTreeMap<String, String>> {
        let call = Client::new(&self.config).get_parameters_by_path().path(path).recursive(true);
        let pages = call.into_paginator().send().try_collect().await.of("ssm:GetParametersByPath")?;
        let parameters = pages.into_iter().flat_map(|page| page.parameters.unwrap_or_default());
        Ok(parameters.filter_map(|it| it.name.zip(it.value)).collect())
    }

    /// One at a time, since SSM allows only a few writes a second.
    pub async fn put_parameters(&self, parameters: &BTreeMap<String, String>) -> Result<()> {
        let client = Client::new(&self.config);
        for (name, value) in parameters {
            let call = client.put_parameter().name(name).value(value).r#type(ParameterType::String).overwrite(true);
            call.send().await.of("ssm:PutParameter")?;
        }
        Ok(())
    }
}
