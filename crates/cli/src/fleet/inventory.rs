//! `stepup fleet list`: every cluster that some profiles can see. It needs no deployment and no Kubernetes access.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt::{self, Display, Formatter},
};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use stepup_aws::Caller;
use stepup_core::{
    base::{Location, Result},
    fleet::inventory::{self, ListedCluster, SURCHARGE_CENTS_PER_HOUR},
};

use crate::{
    Failure,
    layout::{DIM, heading, printable, row},
    sdk_config, sign_in,
};

/// Where a profile that has no region signs in.
const FIRST_REGION: &str = "us-east-1";
const REGIONS_AT_ONCE: usize = 8;

pub enum Regions {
    /// Each profile's own.
    Own,
    /// Those that are enabled in each account.
    All,
    Listed(Vec<String>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    clusters: Vec<ListedCluster>,
    unreadable: Vec<Unreadable>,
    /// The price that is assumed.
    surcharge_usd_per_hour: f64,
}

#[derive(Serialize)]
struct Unreadable {
    place: String,
    error: String,
}

impl Inventory {
    /// Without `profiles` it uses the environment's credentials.
    pub async fn take(profiles: Vec<String>, regions: &Regions) -> Result<Self, Failure> {
        let mut all = Self {
            clusters: Vec::new(),
            unreadable: Vec::new(),
            surcharge_usd_per_hour: f64::from(SURCHARGE_CENTS_PER_HOUR) / 100.0,
        };
        if profiles.is_empty() {
            all.add(None, regions).await?;
        }
        for profile in profiles {
            if let Err(failure) = all.add(Some(profile.clone()), regions).await {
                all.unreadable.push(Unreadable { place: format!("profile {profile}"), error: failure.to_string() });
            }
        }
        inventory::sort(&mut all.clusters);
        Ok(all)
    }

    pub fn is_whole(&self) -> bool {
        self.unreadable.is_empty()
    }

    async fn add(&mut self, profile: Option<String>, regions: &Regions) -> Result<(), Failure> {
        let config = match (sdk_config(profile.clone(), None).await, regions) {
            (Err(Failure::NoRegion), Regions::All) => sdk_config(profile, Some(FIRST_REGION.to_owned())).await,
            (Err(Failure::NoRegion), Regions::Listed(listed)) => sdk_config(profile, listed.first().cloned()).await,
            (config, _) => config,
        };
        let caller = sign_in(config?).await?;
        let regions = match regions {
            Regions::Own => vec![caller.home.region.clone()],
            Regions::All => stepup_ec2::regions(&caller).await?,
            Regions::Listed(listed) => listed.clone(),
        };
        let answers: Vec<_> =
            stream::iter(&regions).map(|region| read_region(&caller, region)).buffered(REGIONS_AT_ONCE).collect().await;
        for (region, answer) in regions.iter().zip(answers) {
            match answer {
                Ok(clusters) => self.clusters.extend(clusters),
                Err(error) => self.unreadable.push(Unreadable {
                    place: format!("account {} in {region}", caller.home.account),
                    error: error.message,
                }),
            }
        }
        Ok(())
    }
}

async fn read_region(caller: &Caller, region: &str) -> Result<Vec<ListedCluster>> {
    let found = caller.in_location(Location { region: region.to_owned(), ..caller.home.clone() }).clusters().await?;
    let Some((any, _)) = found.first() else { return Ok(Vec::new()) };
    let (offered, mut catalogues, mut listed) = (any.eks().cluster_versions().await?, BTreeMap::new(), Vec::new());
    for (account, cluster) in &found {
        let (eks, mut addons) = (account.eks(), Vec::new());
        for addon in eks.addons().await? {
            let catalogue = match catalogues.entry((addon.name.clone(), cluster.version)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(eks.catalogue(&addon.name, cluster.version).await?),
            };
            addons.push((addon, catalogue.clone()));
        }
        listed.push(ListedCluster::of(
            account.cluster().clone(),
            cluster,
            &eks.nodegroups().await?,
            &addons,
            &offered,
            caller.now,
        ));
    }
    Ok(listed)
}

const HEADINGS: [&str; 9] = [
    "Cluster",
    "Account",
    "Region",
    "Version",
    "Oldest group",
    "Standard until",
    "Extended until",
    "Surcharge",
    "Add-ons behind",
];

fn cells(cluster: &ListedCluster) -> [String; 9] {
    let day = |time: Option<Timestamp>| time.map_or("-".to_owned(), |it| it.strftime("%Y-%m-%d").to_string());
    let surcharge = match cluster.surcharge {
        Some(it) if it.is_paying => format!("${} now", it.monthly_usd),
        Some(it) => format!("${} later", it.monthly_usd),
        None => "none".to_owned(),
    };
    let behind: Vec<_> = cluster.addons_behind.iter().map(|addon| addon.name.as_str()).collect();
    [
        cluster.arn.name.clone(),
        cluster.arn.location.account.clone(),
        cluster.arn.location.region.clone(),
        cluster.version.to_string(),
        cluster.oldest_nodegroup.as_ref().map_or("-".to_owned(), |group| format!("{} {}", group.version, group.name)),
        day(cluster.standard_support_ends),
        day(cluster.extended_support_ends),
        surcharge,
        if behind.is_empty() { "-".to_owned() } else { behind.join(",") },
    ]
}

impl Inventory {
    fn table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        rows.extend(self.clusters.iter().map(|cluster| cells(cluster).map(|cell| printable(&cell))));
        let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0);
        let widths: Vec<_> = (0..HEADINGS.len()).map(width).collect();
        for cells in &rows {
            let line: String = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        let paid: u32 =
            self.clusters.iter().filter_map(|it| it.surcharge).filter(|it| it.is_paying).map(|it| it.monthly_usd).sum();
        writeln!(
            f,
            "\nExtended support costs these clusters ${paid} a month now, at an assumed ${:.2} more for each cluster-hour.",
            self.surcharge_usd_per_hour
        )?;
        if self.clusters.iter().any(|cluster| cluster.surcharge.is_none()) {
            writeln!(f, "Where the surcharge is none, EKS upgrades the cluster by itself when standard support ends.")?;
        }
        Ok(())
    }
}

impl Display for Inventory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.clusters.is_empty() {
            writeln!(f, "No cluster was found.")?;
        } else {
            self.table(f)?;
        }
        if !self.is_whole() {
            heading(f, "Could not be read")?;
        }
        self.unreadable.iter().try_for_each(|Unreadable { place, error }| row(f, "", DIM, format!("{place}: {error}")))
    }
}
