//! Holding an enrolment against the live cluster, and making up the difference.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Display, Formatter},
};

use serde::Serialize;
use serde_json::Value;
use stepup_aws::{AccessEntry, AccessMode, Caller};
use stepup_core::{
    base::{Class, ClusterArn, Result},
    cluster::versions_path,
};
use stepup_step::Access;

use super::{Enrolment, Entry, title};
use crate::{
    Failure,
    layout::{DIM, heading, row},
    printable,
    session::check_account,
};

#[derive(Serialize)]
pub struct Survey {
    items: Vec<Item>,
    #[serde(skip)]
    access: Access,
}

#[derive(Serialize)]
struct Item {
    what: String,
    state: State,
    #[serde(skip)]
    work: Work,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Present,
    Missing,
    Differs,
    Made,
    /// It belongs in `aws-auth`, where one slip locks everybody out, so that is left to a person.
    Manual,
}

enum Work {
    /// With the groups that the role has already, if it has an entry.
    Entry(Entry, Option<Vec<String>>),
    /// The entry is older than its role, and so is bound to a deleted role of the same name. With its groups.
    Orphan(Entry, Vec<String>),
    Object(Value),
    /// Those that SSM lacks, by name.
    Parameters(BTreeMap<String, String>),
}

impl Enrolment {
    pub async fn survey(self, caller: &Caller, through_relay: bool) -> Result<Survey, Failure> {
        check_account(caller, &self.cluster)?;
        let (account, mut items) = (caller.account(&self.cluster), Vec::new());
        let access = if through_relay { Access::new(account) } else { Access::direct(account) };
        let mode = access.eks.access_mode().await?;
        for entry in self.access_entries {
            let live =
                if mode == AccessMode::Entries { access.eks.access_entry(&entry.principal_arn).await? } else { None };
            let what = format!("{} in the group {}", entry.principal_arn, entry.kubernetes_group);
            if let Some(live) = &live
                && is_orphaned(&access, &entry, live).await?
            {
                let what = format!("{what}, whose entry belongs to a deleted role of that name");
                items.push(Item { what, state: State::Differs, work: Work::Orphan(entry, live.groups.clone()) });
                continue;
            }
            let groups = live.map(|live| live.groups);
            let state = match &groups {
                _ if mode == AccessMode::ConfigMap => State::Manual,
                Some(groups) if groups.contains(&entry.kubernetes_group) => State::Present,
                Some(_) => State::Differs,
                None => State::Missing,
            };
            items.push(Item { what, state, work: Work::Entry(entry, groups) });
        }
        let kube = access.kube().await?;
        for manifest in self.manifests {
            let state = match kube.rbac_object(&manifest).await? {
                Some(live) if ["rules", "roleRef", "subjects"].iter().all(|key| live[key] == manifest[key]) => {
                    State::Present
                }
                Some(_) => State::Differs,
                None => State::Missing,
            };
            items.push(Item { what: title(&manifest), state, work: Work::Object(manifest) });
        }
        Ok(Survey { items, access })
    }
}

async fn is_orphaned(access: &Access, entry: &Entry, live: &AccessEntry) -> Result<bool> {
    match access.account.role_created(&entry.principal_arn).await {
        Ok(created) => Ok(created.is_some_and(|created| live.created < created)),
        // A cluster's administrator need not be able to read IAM.
        Err(error) if error.class == Class::AccessDenied => {
            eprintln!(
                "stepup: cannot tell whether the access entry is older than its role: {}",
                printable(&error.message)
            );
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

impl Item {
    fn is_due(&self) -> bool {
        matches!(self.state, State::Missing | State::Differs)
    }
}

impl Survey {
    /// A value that is there already is left alone, since a run may have published it ahead of the cluster.
    pub async fn add_versions(&mut self, cluster: &ClusterArn) -> Result<()> {
        let (access, path) = (&self.access, versions_path(cluster));
        let live = stepup_survey::read_versions(access, &access.snapshot(access.cluster().await?).await?).await?;
        let (mut missing, stored) = (live.parameters(cluster), access.account.parameters_below(&path).await?);
        missing.retain(|name, _| !stored.contains_key(name));
        let state = if missing.is_empty() { State::Present } else { State::Missing };
        self.items.push(Item { what: format!("the versions under {path}"), state, work: Work::Parameters(missing) });
        Ok(())
    }

    pub async fn carry_out(&mut self) -> Result<(), Failure> {
        for item in self.items.iter_mut().filter(|item| item.is_due()) {
            item.work.carry_out(&self.access).await.map_err(Failure::Enrolment)?;
            item.state = State::Made;
        }
        Ok(())
    }

    pub fn needs_a_person(&self) -> bool {
        self.items.iter().any(|item| item.state == State::Manual)
    }
}

impl Work {
    async fn carry_out(&self, access: &Access) -> Result<()> {
        match self {
            Self::Entry(it, None) => {
                access.eks.create_access_entry(&it.principal_arn, vec![it.kubernetes_group.clone()]).await
            }
            Self::Orphan(it, groups) => {
                let groups: BTreeSet<_> = groups.iter().chain([&it.kubernetes_group]).cloned().collect();
                access.eks.delete_access_entry(&it.principal_arn).await?;
                access.eks.create_access_entry(&it.principal_arn, groups.into_iter().collect()).await
            }
            Self::Entry(it, Some(groups)) => {
                access
                    .eks
                    .set_groups(&it.principal_arn, groups.iter().chain([&it.kubernetes_group]).cloned().collect())
                    .await
            }
            Self::Parameters(missing) => access.account.put_parameters(missing).await,
            Self::Object(manifest) => access.kube().await?.apply_rbac(manifest).await,
        }
    }
}

impl Display for Survey {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.items.iter().try_for_each(|item| row(f, &format!("{:<9}", item.state), DIM, &item.what))?;
        if self.needs_a_person() {
            heading(
                f,
                "The cluster takes no access entries. Add these to mapRoles in kube-system/aws-auth, unless they are there:",
            )?;
        }
        for item in self.items.iter().filter(|item| item.state == State::Manual) {
            if let Work::Entry(Entry { principal_arn, kubernetes_group: group }, _) = &item.work {
                writeln!(
                    f,
                    "- rolearn: {principal_arn}\n  username: \"{group}:{{{{SessionName}}}}\"\n  groups: [\"{group}\"]"
                )?;
            }
        }
        match self.items.iter().any(Item::is_due) {
            true => heading(f, "Nothing was changed. Add --yes to make what is missing or differs."),
            false if self.needs_a_person() => Ok(()),
            false => heading(f, "The cluster is enrolled."),
        }
    }
}
