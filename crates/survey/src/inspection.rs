//! What only the checks need. A part that cannot be read is noted, so that the others still have their say.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::join;
use stepup_core::{
    base::{AddonName, AddonVersion, Code, Error, GroupName, InstanceType, Result},
    checks,
    checks::{Inspection, PodSummary, Source},
    cluster::{Applications, Controllers, Namespaces, Nodegroup, Quota, QuotaCode, Subnet, Webhook},
    images::TemplateVersion,
    state::{Ahead, Plan},
};
use stepup_ec2::Ec2;
use stepup_kube::Kube;

use crate::Survey;

impl Survey<'_> {
    /// Reads what the plan needs checked from `leg` on. Without a deployment there is no `operator_role` to ask about.
    pub async fn inspect(&self, plan: &Plan, leg: usize, operator_role: Option<&str>) -> Result<Inspection> {
        let (ahead, mut it) = (plan.ahead(leg), Inspection::default());
        if ahead.is_empty() && self.earlier_watch.is_none() {
            return Ok(it);
        }
        let (ec2, kube) = (Ec2::new(&self.reader.account), self.reader.kube_of(&self.snapshot.cluster).await?);
        let (account, mut unread) = (&self.reader.account, Unread { survey: self, all: Vec::new() });
        let insights = async {
            if ahead.moves_control_plane() { self.reader.eks.insights(plan.direction).await } else { Ok(Vec::new()) }
        };
        let permissions = async {
            let Some(role) = operator_role else { return Ok(Vec::new()) };
            account.simulate(role, checks::permissions(plan, leg, &self.snapshot, &self.request.cluster)).await
        };
        // The cluster's own are read in turn, so that they share one connection.
        let in_cluster = async { (self.controllers(&kube).await, kube.strict_webhooks().await) };
        let (alarms, insights, subnets, refreshes, templates, schemas, permissions, (controllers, webhooks)) = join!(
            account.alarms(&self.controls.alarms),
            insights,
            self.subnets(&ec2, ahead),
            self.instance_refreshes(ahead),
            self.templates(&ec2, ahead),
            self.addon_schemas(ahead),
            permissions,
            in_cluster,
        );
        // Not among the sources that can be waived, or a request could get round the policy's alarms.
        it.alarms = alarms?;
        it.insights = unread.unless(Source::Insights, insights)?;
        it.subnets = unread.unless(Source::Subnets, subnets.map(Some))?;
        it.instance_refreshes = unread.unless(Source::InstanceRefreshes, refreshes)?;
        it.templates = unread.unless(Source::LaunchTemplates, templates)?;
        let types = checks::instance_types_to_read(&self.snapshot, ahead, &it.templates);
        it.hardware = unread.unless(Source::InstanceTypes, ec2.hardware(&types).await)?;
        if ahead.moves().next().is_some() {
            it.volumes = unread.unless(Source::Volumes, kube.zonal_volumes().await)?;
        }
        it.addon_schemas = unread.unless(Source::AddonSchemas, schemas)?;
        it.permissions = unread.unless(Source::OperatorPolicy, permissions)?;
        it.webhooks = unread.unless(Source::Webhooks, webhooks)?;

        let controllers = unread.unless(Source::Controllers, controllers.map(Some))?;
        let namespaces = if it.webhooks.iter().any(Webhook::needs_namespace_labels) {
            unread.unless(Source::Namespaces, kube.namespaces().await.map(Some))?
        } else {
            None
        };
        let (pods, quotas) =
            join!(self.pods(&kube, ahead, &it, namespaces, controllers.clone()), self.quotas(&ec2, ahead, &types));
        it.quotas = unread.unless(Source::Quotas, quotas)?;
        (it.summary, it.applications) = match unread.unless(Source::Pods, pods.map(Some))? {
            Some(counted) => counted,
            None => (PodSummary::default(), Applications::new(controllers)),
        };
        if checks::needs_corefile(ahead) {
            it.corefile = unread.unless(Source::Corefile, kube.corefile().await)?;
        }
        for name in checks::roles_to_read(ahead) {
            it.roles
                .extend(unread.unless(Source::ClusterRoles, kube.cluster_role(name).await.map(|it| Some((name, it))))?);
        }
        Ok(Inspection { unread: unread.all, ..it })
    }

    async fn controllers(&self, kube: &Kube) -> Result<Controllers> {
        match self.known_controllers {
            Some(known) => Ok(known.clone()),
            None => kube.controllers().await,
        }
    }

    async fn pods(
        &self,
        kube: &Kube,
        ahead: Ahead<'_>,
        read: &Inspection,
        namespaces: Option<Namespaces>,
        controllers: Option<Controllers>,
    ) -> Result<(PodSummary, Applications)> {
        let (budgets, subnets) = (kube.budgets().await?, read.subnets.as_deref().unwrap_or(&[]));
        let mut summary = PodSummary::new(&self.snapshot, budgets, subnets)
            .with_webhooks(&read.webhooks, namespaces)
            .with_moves(ahead);
        let mut applications = Applications::new(controllers);
        applications.expect_pods(&self.snapshot.nodes, self.snapshot.cluster.version, self.new_nodes_since);
        kube.count_and_visit_pods(&mut applications, self.now, |pod| summary.count(&pod)).await?;
        Ok((summary, applications))
    }

    /// The groups that will launch nodes.
    fn launching(&self, ahead: Ahead<'_>) -> impl Iterator<Item = &Nodegroup> {
        let launches =
            move |name: &GroupName| ahead.roll_of(name).is_some() || ahead.moves().any(|it| it.into.name == *name);
        self.snapshot.groups.iter().filter(move |group| launches(&group.name))
    }

    async fn instance_refreshes(&self, ahead: Ahead<'_>) -> Result<BTreeMap<GroupName, String>> {
        let mut refreshes = BTreeMap::new();
        for group in self.launching(ahead).filter(|group| group.self_managed.is_some()) {
            let refresh = self.reader.account.auto_scaling().instance_refresh(&group.name).await?;
            refreshes.extend(refresh.map(|id| (group.name.clone(), id)));
        }
        Ok(refreshes)
    }

    async fn subnets(&self, ec2: &Ec2, ahead: Ahead<'_>) -> Result<Vec<Subnet>> {
        let ids: BTreeSet<_> =
            self.launching(ahead).flat_map(|group| &group.subnets).chain(&self.snapshot.cluster.subnets).collect();
        ec2.subnets(&Vec::from_iter(ids)).await
    }

    async fn quotas(
        &self,
        ec2: &Ec2,
        ahead: Ahead<'_>,
        types: &BTreeSet<InstanceType>,
    ) -> Result<BTreeMap<QuotaCode, Quota>> {
        let (codes, mut quotas) = (checks::quotas_to_read(&self.snapshot, ahead, types), BTreeMap::new());
        let in_use = if codes.is_empty() { BTreeMap::new() } else { ec2.vcpus_in_use().await? };
        for code in codes {
            let (limit, used) = (self.reader.account.vcpu_limit(code).await?, in_use.get(&code).copied().unwrap_or(0));
            quotas.insert(code, Quota { limit, used });
        }
        Ok(quotas)
    }

    async fn addon_schemas(&self, ahead: Ahead<'_>) -> Result<BTreeMap<(AddonName, AddonVersion), String>> {
        let mut schemas = BTreeMap::new();
        for change in checks::schemas_to_read(&self.snapshot, ahead) {
            if let Some(schema) = self.reader.eks.addon_schema(&change.name, &change.to).await? {
                schemas.insert((change.name.clone(), change.to.clone()), schema);
            }
        }
        Ok(schemas)
    }

    async fn templates(&self, ec2: &Ec2, ahead: Ahead<'_>) -> Result<BTreeMap<GroupName, Vec<TemplateVersion>>> {
        let mut templates = BTreeMap::new();
        for group in self.launching(ahead) {
            if let Some(template) = &group.launch_template {
                templates.insert(group.name.clone(), ec2.template_versions(&template.id).await?);
            }
        }
        Ok(templates)
    }

    /// Whether a retry of the step is the better answer to `error` than a finding. A waived source is not waited for.
    pub(crate) fn is_worth_retrying(&self, source: Source, error: &Error) -> bool {
        error.may_pass() && !self.request.waives(Code::CheckUnreadable, &source.to_string(), self.now)
    }
}

struct Unread<'a> {
    survey: &'a Survey<'a>,
    all: Vec<(Source, Error)>,
}

impl Unread<'_> {
    /// What was read or else, with the error noted as a blocker, nothing.
    fn unless<T: Default>(&mut self, source: Source, read: Result<T>) -> Result<T> {
        match read {
            Err(error) if !self.survey.is_worth_retrying(source, &error) => {
                self.all.push((source, error));
                Ok(T::default())
            }
            read => read,
        }
    }
}
