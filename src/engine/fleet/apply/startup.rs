//! The wait until new nodes run.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::{CloudError, Fault, Instance, Phase};

use super::{Halt, Run};
use crate::fleet::discover::{fill_details, observe};
use crate::fleet::waiting::{Lookout, polling};
use crate::fleet::{Node, NodeState};

impl Run<'_> {
    /// Polls until every node that this run gained has started or died. Returns why they died.
    pub(super) async fn await_running(&mut self) -> Result<Vec<CloudError>, Halt> {
        let (mut backoff, mut lookout, mut deaths) = (polling(), Lookout::default(), Vec::new());
        let mut pending = self.starting();
        while !pending.is_empty() {
            let look = observe(self.clouds, &self.fleet, pending.iter().map(|(_, node)| node));
            let look = self.context.cancel.run_until_cancelled(look).await.ok_or(Halt::Interrupted)?;
            if let Some(seen) = lookout.sight(look)? {
                self.check_claims(&seen)?;
                deaths.extend(self.note_starts(&pending, seen).await);
            }
            pending = self.starting();
            if !pending.is_empty() && !self.limits.pause(backoff.next_pause()).await {
                return Err(match lookout.blindness {
                    _ if self.context.cancel.is_cancelled() => Halt::Interrupted,
                    // They may well be running.
                    Some(error) => error.into(),
                    None => Halt::TimedOut,
                });
            }
        }
        Ok(deaths.into_iter().unique_by(CloudError::to_string).collect())
    }

    fn starting(&self) -> Vec<(u32, Node)> {
        let is_pending =
            |(rank, node): &(u32, &Node)| self.gained.contains(rank) && node.state == NodeState::Starting;
        self.fleet.held().filter(is_pending).map(|(rank, node)| (rank, node.clone())).collect()
    }

    /// Returns why nodes died.
    async fn note_starts(
        &mut self,
        pending: &[(u32, Node)],
        mut seen: HashMap<String, Instance>,
    ) -> Vec<CloudError> {
        let settled = pending.iter().filter_map(|(rank, node)| Some((*rank, seen.remove(&node.id)?)));
        let mut settled = settled.filter(|(_, instance)| instance.phase != Phase::Starting).collect_vec();
        if let Err(error) =
            fill_details(self.clouds, settled.iter_mut().map(|(_, it)| it).collect_vec()).await
        {
            let detail = format!("{} The next refresh reads them.", error.with_remedy());
            self.warn("some addresses could not be read", detail);
        }
        let (mut deaths, mut dead) = (Vec::new(), Vec::new());
        for (rank, instance) in settled {
            let Some(Some(node)) = self.fleet.nodes.get_mut(&rank) else { continue };
            if instance.phase.is_alive() {
                node.observe(&instance);
            } else {
                self.leaving.push(node.clone());
                dead.push(instance.id.clone());
                let unexplained = || {
                    CloudError::new(Fault::FailedToStart, "launch", "", "It was terminated while starting.")
                };
                deaths.push(instance.death.clone().unwrap_or_else(unexplained));
            }
            self.seen.insert(instance.id.clone(), instance);
        }
        self.let_go(dead);
        deaths
    }
}
