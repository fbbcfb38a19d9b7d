//! Looking up node images.

use stepup_core::{
    base::{AmiId, Minor, Release, Result},
    cluster::{CustomImages, NamedImage, Nodegroup, Proven, ProvenKind, StockImage},
    images::{Ami, Channel, Lineage},
    planner::{ImageFilter, Route},
    request::ImageChoice,
};
use stepup_ec2::Ec2;
use stepup_step::Access;

use crate::Survey;

/// The recommended image, and its predecessors only if they may be needed: listing them takes many calls.
pub(crate) async fn stock(
    reader: &Access,
    channel: &Channel,
    filter: ImageFilter<'_>,
    pins: &[Release],
) -> Result<Vec<StockImage>> {
    let mut images = Vec::from_iter(reader.account.recommended_image(channel).await?);
    let will_do =
        |image: &StockImage| filter.is_usable(image) && pins.iter().all(|pin| image.release.as_ref() == Some(pin));
    if !images.iter().all(will_do) && channel.release_leaf().is_some() {
        images.extend(reader.account.published_images(channel).await?);
    }
    Ok(images)
}

pub(crate) async fn custom(survey: &Survey<'_>, route: Route, group: &Nodegroup) -> Result<CustomImages> {
    let &Survey { reader, request, .. } = survey;
    // For a custom group, EKS gives the AMI id as the release.
    let current = group.release.as_ref().and_then(|release| AmiId::parse(release.as_str()));
    let choice = |version| request.image_choice(&group.name, version, route.target);
    let mut images = line_of(survey, current.as_ref(), route, choice).await?;
    let (ec2, number) = (Ec2::new(&reader.account), request.template_version(&group.name));
    // Only what the request names can change the operating system or the user data.
    let Some(template) = group.launch_template.as_ref().filter(|_| number.is_some() || choice(route.target).is_some())
    else {
        return Ok(images);
    };
    images.templates = ec2.template_versions(&template.id).await?;
    let prepared = images.templates.iter().find(|it| Some(it.number) == number).and_then(|it| it.image.as_ref());
    if let Some(image) = prepared.and_then(|it| AmiId::parse(it.as_str())) {
        images.prepared = Some(Box::new(line_of(survey, Some(&image), route, choice).await?));
    }
    if let Some(goal) = images.other_system(route.target)
        && let Some(lineage) = Lineage::of(&goal.name)
    {
        images.forerunners = ec2.images(&goal.owner, &lineage.pattern(route.from)).await?;
    }
    Ok(images)
}

/// The `current` image, and for each version the one that is chosen for it or else those of its line.
pub(crate) async fn line_of(
    &Survey { reader, ref proven, .. }: &Survey<'_>,
    current: Option<&AmiId>,
    route: Route,
    choice: impl Fn(Minor) -> Option<ImageChoice>,
) -> Result<CustomImages> {
    let ec2 = Ec2::new(&reader.account);
    let describe = async |id: Option<&AmiId>| if let Some(id) = id { ec2.image(id).await } else { Ok(None) };
    let current = describe(current).await?;
    let line = current.as_ref().and_then(|ami| Some((&ami.owner, Lineage::of(&ami.name)?)));

    let mut images = CustomImages::default();
    for version in route.versions() {
        let (parameter, id) = match (choice(version), &line) {
            (Some(ImageChoice::Image(id)), _) => (None, Some(id)),
            (Some(ImageChoice::Parameter(name)), _) => (Some(name), None),
            (None, Some((owner, lineage))) => {
                images.related.extend(ec2.images(owner, &lineage.pattern(version)).await?);
                (lineage.recommendation(version), None)
            }
            (None, None) => continue,
        };
        let id = match &parameter {
            Some(name) => reader.account.parameter(name).await?.and_then(|value| AmiId::parse(value.trim())),
            None => id,
        };
        let mut named = NamedImage { ami: describe(id.as_ref()).await?, parameter, id };
        if let Some(proven) = proven {
            images.proven.insert(version, proven.image_names(version));
            if let Some(ami) = proven_instead(&ec2, proven, version, &named).await? {
                named = NamedImage { parameter: None, id: Some(ami.id.clone()), ami: Some(ami) };
            }
        }
        images.named.insert(version, named);
    }
    Ok(CustomImages { current, ..images })
}

/// The image that an `imageParameter` gave to an earlier cluster, if it has moved on since.
async fn proven_instead(ec2: &Ec2, proven: &Proven, version: Minor, named: &NamedImage) -> Result<Option<Ami>> {
    let (Some(parameter), Some(present)) = (&named.parameter, &named.ami) else { return Ok(None) };
    let (names, mut found) = (proven.versions(version, ProvenKind::Image, parameter), Vec::new());
    if names.contains(&present.name.as_str()) {
        return Ok(None);
    }
    for name in names {
        found.extend(ec2.images(&present.owner, name).await?.into_iter().filter(|ami| ami.name == name));
    }
    Ok(found.into_iter().max_by_key(|ami| ami.created))
}
