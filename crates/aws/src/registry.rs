//! Asking ECR which tags exist.

use aws_sdk_ecr::{
    Client,
    types::{ImageFailureCode, ImageIdentifier},
};
use aws_types::region::Region;
use stepup_core::{
    base::{AddonVersion, Class, Result},
    cluster::{KnownTags, TagSurvey},
    images::{EcrRepository, Image},
};

use crate::{Account, error::Reply};

/// BatchGetImage's limit.
const BATCH: usize = 100;

/// What a registry says. Passing trouble is an error instead, and is retried.
#[derive(PartialEq, Eq)]
enum Answer<T> {
    Given(T),
    /// With the reason.
    Withheld(String),
}

fn answer<T>(result: Result<T>) -> Result<Answer<T>> {
    match result {
        Err(error) if error.is_refusal() => Ok(Answer::Withheld(error.message)),
        result => result.map(Answer::Given),
    }
}

impl Account {
    /// Which of `tags` exist beside `image`. If its registry cannot say, EKS's own `upstream` repository is asked.
    pub async fn survey_tags(&self, image: &Image, upstream: &str, tags: &[AddonVersion]) -> Result<TagSurvey> {
        let own = image.ecr_repository();
        let own_answer = match &own {
            Some(repository) if repository.is_published_by_eks() => answer(self.known_tags(repository, tags).await)?,
            Some(repository) => self.ask_mirror(repository, image, tags).await?,
            None => Answer::Withheld("it is not an ECR registry".to_owned()),
        };
        let reason = match own_answer {
            Answer::Given(known) => return Ok(TagSurvey::Confirmed(known)),
            Answer::Withheld(reason) => reason,
        };
        let upstream = EcrRepository::of_eks(&self.cluster.location.region, upstream);
        if own.as_ref() == Some(&upstream) {
            return Ok(TagSurvey::Silent { reason, upstream: None });
        }
        let upstream = match answer(self.known_tags(&upstream, tags).await)? {
            Answer::Given(known) => Some(known),
            Answer::Withheld(_) => None,
        };
        Ok(TagSurvey::Silent { reason, upstream })
    }

    /// A pull-through cache knows only what has been pulled, so its "not found" means nothing.
    async fn ask_mirror(
        &self,
        repository: &EcrRepository,
        image: &Image,
        tags: &[AddonVersion],
    ) -> Result<Answer<KnownTags>> {
        let is_cache = answer(self.is_pull_through_cache(repository).await)?;
        if is_cache == Answer::Given(true) {
            return Ok(Answer::Withheld("it is a pull-through cache".to_owned()));
        }
        Ok(match (answer(self.known_tags(repository, tags).await)?, is_cache) {
            (Answer::Given(known), Answer::Withheld(reason))
                if known.keys().all(|tag| Some(tag) == image.tag.as_ref()) =>
            {
                Answer::Withheld(format!("it may be a pull-through cache: {reason}"))
            }
            (tags, _) => tags,
        })
    }

    fn ecr(&self, repository: &EcrRepository) -> Client {
        Client::new(&self.config.to_builder().region(Region::new(repository.region.clone())).build())
    }

    async fn is_pull_through_cache(&self, repository: &EcrRepository) -> Result<bool> {
        let call = self.ecr(repository).describe_pull_through_cache_rules().registry_id(&repository.account);
        let rules = call.into_paginator().items().send().try_collect().await.of("ecr:DescribePullThroughCacheRules")?;
        let mut prefixes = rules.iter().filter_map(|rule| rule.ecr_repository_prefix());
        Ok(prefixes.any(|prefix| prefix == "ROOT" || repository.name.starts_with(&format!("{prefix}/"))))
    }

    /// Uses BatchGetImage, which every pull needs. EKS's registries deny DescribeImages.
    async fn known_tags(&self, repository: &EcrRepository, tags: &[AddonVersion]) -> Result<KnownTags> {
        let mut known = KnownTags::new();
        for batch in tags.chunks(BATCH) {
            let ids = batch.iter().map(|tag| ImageIdentifier::builder().image_tag(tag.as_str()).build());
            let call = self.ecr(repository).batch_get_image().registry_id(&repository.account);
            let call = call.repository_name(&repository.name).set_image_ids(Some(ids.collect()));
            let reply = call.send().await.of("ecr:BatchGetImage")?;
            if let Some(other) =
                reply.failures().iter().find(|it| it.failure_code != Some(ImageFailureCode::ImageNotFound))
            {
                let reason = other.failure_reason().unwrap_or("no reason given");
                return Err(Class::Refused.error(format!("ecr:BatchGetImage: {reason}")));
            }
            let found = reply.images().iter().filter_map(|image| image.image_id());
            known.extend(found.filter_map(|id| Some((id.image_tag()?.into(), id.image_digest().map(Into::into)))));
        }
        Ok(known)
    }
}
