//! Reading the reports that `versionsFrom` names, and making a report's own versions fit for other regions.

use std::{collections::BTreeMap, ops::ControlFlow};

use stepup_aws::Store;
use stepup_core::{
    base::{Finding, Result},
    cluster::Proven,
    request::Request,
};
use stepup_ec2::Ec2;
use stepup_step::Access;

/// `None` if the request names no report. `store_of` gives a bucket, if it is one that may be read.
pub async fn read_proven(
    request: &Request,
    store_of: impl Fn(&str) -> Option<Store>,
) -> Result<ControlFlow<Finding, Option<Proven>>> {
    let mut all: Option<Proven> = None;
    for uri in &request.versions_from {
        let Some(store) = store_of(&uri.bucket) else {
            return Ok(ControlFlow::Break(*uri.unusable("is not in this deployment's bucket")));
        };
        match uri.versions_in(store.get(&uri.key).await?.map(|(report, _)| report)) {
            Ok(proven) => all.get_or_insert_default().merge(proven),
            Err(mistake) => return Ok(ControlFlow::Break(*mistake)),
        }
    }
    Ok(ControlFlow::Continue(all))
}

pub async fn name_images(access: &Access, proven: Proven) -> Result<Proven> {
    let mut names = BTreeMap::new();
    for id in proven.image_ids() {
        names.extend(Ec2::new(&access.account).image(&id).await?.map(|ami| (id, ami.name)));
    }
    Ok(proven.with_image_names(&names))
}
