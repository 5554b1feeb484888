//! Two applies must never both hold a node. A create that is still running looks just like one that was killed,
//! so whoever adopts a node first puts its own fleet ID on it, and whoever finds another's there lets go.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::{Instance, LabelChange, tag};

use super::Run;
use crate::fleet::discover::observe;
use crate::fleet::waiting::Grace;
use crate::fleet::{FleetError, Node};

impl Run<'_> {
    /// Makes this fleet's own those of `found` that another apply launched.
    pub(super) async fn claim(&mut self, found: &mut [(Instance, Node)]) -> Result<(), FleetError> {
        let mut nodes = Vec::new();
        for (instance, node) in found.iter().filter(|(instance, _)| !self.fleet.is_marked_on(instance)) {
            self.inherited.insert(instance.id.clone(), instance.tag(tag::ID).unwrap_or_default().to_owned());
            self.seen.insert(instance.id.clone(), instance.clone());
            nodes.push(node.clone());
        }
        let mark = LabelChange {
            set: [(tag::ID.to_owned(), self.fleet.id.clone())].into(),
            ..LabelChange::default()
        };
        let lacks =
            |instance: &Instance| mark.set.iter().any(|(key, value)| instance.tag(key) != Some(value));
        let changes = |instance: &Instance| Vec::from_iter(lacks(instance).then(|| mark.clone()));
        self.relabel(&nodes, "claim the nodes of an interrupted apply", changes).await?;
        // Its create was not dead after all, and has finished.
        let is_owned =
            |node: &&Node| self.seen.get(&node.id).is_some_and(|it| it.tags.contains_key(tag::OWNED));
        self.concede(nodes.iter().filter(is_owned).map(|node| node.id.clone()).collect())?;
        for (instance, _) in found.iter_mut() {
            instance.tags.extend(mark.set.clone());
        }
        Ok(())
    }

    /// Looks whether nodes that this run gained are still its own.
    pub(super) async fn confirm_claims(&mut self, nodes: &[Node]) -> Result<(), FleetError> {
        let seen = self.limits.within(Grace::Release, observe(self.clouds, &self.fleet, nodes)).await?;
        self.check_claims(&seen)
    }

    /// Fails if `seen` shows that another apply has claimed a node that no state holds yet.
    pub(super) fn check_claims(&mut self, seen: &HashMap<String, Instance>) -> Result<(), FleetError> {
        let ids = self.gained_nodes().chain(&self.surplus).map(|node| &node.id).chain(self.inherited.keys());
        let is_claimed = |instance: &&Instance| {
            // A listing may still show the ID that it had before.
            let is_foreign =
                |id: &str| id != self.fleet.id && self.inherited.get(&instance.id).is_none_or(|it| it != id);
            instance.phase.is_alive() && instance.tag(tag::ID).is_some_and(is_foreign)
        };
        self.concede(ids.filter_map(|id| seen.get(id)).filter(is_claimed).map(|it| it.id.clone()).collect())
    }

    fn concede(&mut self, ids: Vec<String>) -> Result<(), FleetError> {
        if ids.is_empty() {
            return Ok(());
        }
        self.let_go(ids.clone());
        Err(FleetError::Claimed(ids.into_iter().sorted().dedup().collect()))
    }
}
