//! What UpdateNodegroupConfig does to a managed group once its update has run.

use super::{Event, World, objects::Key};
use crate::{base::Caller, scenario::Nodegroup};

impl World {
    /// The keys of its nodes, without canaries.
    pub(crate) fn members_of(&self, group: &str) -> Vec<Key> {
        let members = self.cluster.objects.nodes_of(group).filter(|(_, node)| !self.is_canary(node));
        members.map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn is_updated_from_outside(&self, group: &str) -> bool {
        self.running_update((Some(group), None)).is_some_and(|update| update.caller == Caller::Outsider)
    }

    /// A lower size takes nodes away whatever runs on them.
    pub(super) fn configure_group(&mut self, target: &Nodegroup) {
        let name = &target.nodegroup_name;
        let Some(group) = self.cluster.group_mut(name) else { return };
        group.rest.extend(target.rest.get("updateConfig").map(|config| ("updateConfig".to_owned(), config.clone())));
        let update = self.cluster.updates.iter().rfind(|update| update.goal.scope().0 == Some(name));
        if update.is_none_or(|update| update.input.get("scalingConfig").is_none()) {
            return;
        }
        if let Some(group) = self.cluster.group_mut(name) {
            group.scaling_config = target.scaling_config;
        }
        let members = self.members_of(name);
        for node in members.iter().skip(target.size()) {
            self.remove_node(node);
        }
        for _ in members.len()..target.size() {
            self.schedule(self.scenario.seconds.boot, Event::NodeBoots(name.clone()));
        }
    }

    pub(crate) fn boot_node(&mut self, name: &str) {
        let is_wanted = |group: &&Nodegroup| self.members_of(name).len() < group.size() && self.can_join(group);
        if let Some(group) = self.cluster.group(name).filter(is_wanted).cloned() {
            let node = self.new_node(Some(&group), self.now());
            self.cluster.objects.put(node);
        }
    }
}
