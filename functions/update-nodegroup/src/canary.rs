//! Launching a canary, keeping pods off it, and acting on how it does.

use stepup_core::{
    base::{AmiId, Class, Code, Result, TemplateId},
    change::GroupChange,
    cluster::{Node, Resource},
    execute::canary,
    images::TemplateRef,
    rollout::canary::{CanaryImage, CanaryInstance, LOOK_INTERVAL},
    state::{Activity, Entry, Progress},
};
use stepup_ec2::Ec2;
use stepup_kube::Kube;
use stepup_step::{Operator, Work};

pub(crate) struct Canary<'a> {
    pub(crate) work: &'a mut Work,
    pub(crate) operator: &'a Operator,
    pub(crate) ec2: &'a Ec2,
    pub(crate) change: &'a GroupChange,
}

/// A canary that is a change of its own, ahead of its group's roll.
pub(crate) async fn try_alone(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
) -> Result<()> {
    let mut canary = Canary { work, operator, ec2: &Ec2::new(&operator.account), change };
    if entry.activity() == Some(&Activity::Canary) {
        return canary.look(entry).await;
    }
    canary.retire(entry).await?;
    if entry.canary_test.as_ref().is_some_and(|test| test.passed.is_some()) {
        entry.set(Progress::Applied, canary.work.now);
        return Ok(());
    }
    let live = if change.strategy.is_managed() {
        let group = operator.eks.nodegroup(&change.name).await?;
        group.and_then(|group| Some((group.auto_scaling_group?, group.launch_template?.id)))
    } else {
        let group = operator.account.auto_scaling().group(&change.name).await?;
        group.and_then(|group| Some((group.name.to_string(), group.template?.id)))
    };
    let Some(((scaling_group, template), current)) = live.zip(change.from.release.as_ref()) else {
        entry.set(Progress::Unneeded, canary.work.now);
        return Ok(());
    };
    entry.set(Progress::Intended, canary.work.now);
    canary.launch(entry, &scaling_group, &template, &current.as_str().into()).await
}

impl Canary<'_> {
    fn resource(&self) -> Resource {
        Resource::Nodegroup(self.change.name.clone())
    }

    /// `current` is the image that the group has now, for the control.
    pub(crate) async fn launch(
        self,
        entry: &mut Entry,
        scaling_group: &str,
        template: &TemplateId,
        current: &AmiId,
    ) -> Result<()> {
        let (resource, now) = (self.resource(), self.work.now);
        let canary_test = entry.canary_test.get_or_insert_default();
        let subject = match canary_test.next(&self.change.candidates, current, &resource) {
            Ok(subject) => subject,
            Err(finding) => {
                canary::remember_failures(canary_test, &mut self.work.ledger.journal, now);
                self.work.abandon(entry, *finding);
                return Ok(());
            }
        };

        self.work.ledger.journal.cleanups.record_canary(&entry.run, &self.change.name);
        self.work.declare(entry).await?;
        let cluster = &self.work.run.cluster()?.name;
        let prepared = self.change.prepared.filter(|_| matches!(subject, CanaryImage::Candidate(_)));
        let prepared = prepared.map(|it| TemplateRef { id: template.clone(), version: it.number });
        match self.ec2.launch_canary(cluster, scaling_group, subject.image(), prepared.as_ref(), &entry.token()).await {
            Ok(instance) => {
                self.work.run.say(format!("Booting {subject} on the canary {instance} of {resource}."));
                entry.canary_test.get_or_insert_default().boot = Some(CanaryInstance { instance, subject, since: now });
                entry.launch(Activity::Canary, now);
                entry.look_again(LOOK_INTERVAL, now);
            }
            Err(error) if error.is_refusal() => {
                let message = format!("EC2 refused a canary for {resource}: {error}");
                self.work.abandon(
                    entry,
                    Code::UpdateRefused.blocker(resource, message, "Fix what it names, then run again."),
                );
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(crate) async fn look(mut self, entry: &mut Entry) -> Result<()> {
        let (resource, now) = (self.resource(), self.work.now);
        let boot = entry.canary_test.as_ref().and_then(|canary_test| canary_test.boot.clone());
        let boot = boot.ok_or_else(|| Class::Unexpected.error("the journal has a trial without a canary"))?;
        let kube = self.operator.kube().await?;
        let nodes = kube.nodes().await?;
        let node = nodes.iter().find(|node| node.instance.as_ref() == Some(&boot.instance));
        let is_clear = match node {
            Some(node) if !node.is_cordoned && !self.may_cordon().await? => return self.call_off(entry).await,
            Some(node) => self.clear(&kube, entry, node).await?,
            None => true,
        };
        let kubelet = canary::due_kubelet(&self.work.plan, self.change.to.version, node);
        let verdict = boot.judge(self.ec2.instance_state(&boot.instance).await?, node, kubelet, now);
        let verdict = match verdict {
            Some(verdict) if is_clear || boot.has_had_its_time(now) => verdict,
            _ => {
                entry.look_again(LOOK_INTERVAL, now);
                return Ok(());
            }
        };
        let verdict = match verdict {
            Ok(()) => {
                self.work.run.say(format!("The canary {} is Ready on {}.", boot.instance, boot.subject));
                Ok(())
            }
            Err(why) => {
                self.work.run.say(format!("The canary {} on {} {why}.", boot.instance, boot.subject));
                Err(boot.failure(&resource, &why, &self.ec2.boot_output(&boot.instance).await?))
            }
        };
        // The verdict is saved first: a retry that found the instance gone would blame its image.
        canary::record_verdict(entry, &mut self.work.ledger.journal, boot.subject, verdict, kubelet, now);
        self.retire(entry).await
    }

    /// Terminates the canary that has been judged, if that is still to do.
    pub(crate) async fn retire(&mut self, entry: &mut Entry) -> Result<()> {
        if let Some(spent) = entry.canary_test.as_ref().and_then(|canary_test| canary_test.spent.clone()) {
            self.work.declare(entry).await?;
            self.ec2.terminate(&spent).await?;
            entry.canary_test.get_or_insert_default().spent = None;
        }
        Ok(())
    }

    async fn may_cordon(&self) -> Result<bool> {
        let updates =
            self.operator.eks.updates(&Resource::ControlPlane, &self.work.ledger.journal.past_updates).await?;
        Ok(canary::may_cordon(&self.work.ledger.journal, &updates))
    }

    /// Nothing in the cluster may change while someone moves the control plane, so the canary goes before it fills up.
    async fn call_off(&mut self, entry: &mut Entry) -> Result<()> {
        let resource = self.resource();
        let message = format!("Someone else updated the control plane while the canary of {resource} booted.");
        entry.canary_test.get_or_insert_default().call_off();
        self.work
            .abandon(entry, Code::ChangedMeanwhile.blocker(resource, message, "Run again, to plan from where it is."));
        self.retire(entry).await
    }

    /// Cordons the node and evicts what landed on it before that. Says whether it was clear already.
    async fn clear(&mut self, kube: &Kube, entry: &Entry, node: &Node) -> Result<bool> {
        if !node.is_cordoned {
            self.work.declare(entry).await?;
            kube.cordon(&node.name).await?;
        }
        let mut is_clear = true;
        for stray in kube.pods_on(&node.name).await?.iter().filter(|pod| pod.is_evictable()) {
            self.work.declare(entry).await?;
            kube.evict(stray).await?;
            is_clear = false;
        }
        Ok(is_clear)
    }
}
