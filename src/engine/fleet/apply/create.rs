//! Creating a fleet. An error would taint whatever is returned, and the next apply would terminate it. So a create
//! that fails returns nothing: it undoes itself, or leaves its nodes for the next one, as a kill does.

use model::cloud::Instance;
use model::text::counted;

use super::{Applied, Context, Halt, Run};
use crate::fleet::state::TIME_TO_APPEAR;
use crate::fleet::waiting::Grace;
use crate::fleet::{DiscoveredFleet, Fleet, FleetError, Node, Spec};

pub async fn create(context: &Context<'_>, spec: &Spec) -> Applied {
    let fleet = Fleet {
        id: context.fleet_id(),
        name: spec.name.clone(),
        nodes: (0..spec.node_count).map(|rank| (rank, None)).collect(),
        tags: spec.request.tags.clone(),
        ..Fleet::default()
    };
    let mut run = Run::new(context, spec, fleet, true, spec.timeouts.create);
    let limits = run.limits.clone();
    let before_launching = async {
        run.locate().await?;
        run.outages.forbid()?;
        run.adopt_namesakes().await
    };
    if let Err(error) = limits.within(Grace::Work, before_launching).await {
        return Applied { fleet: None, warnings: run.warnings, errors: vec![error] };
    }
    let errors = match run.fill().await {
        Ok(()) => return Applied { fleet: Some(run.fleet), warnings: run.warnings, errors: Vec::new() },
        Err(error) => run.abandon(error).await,
    };
    Applied { fleet: None, warnings: run.warnings, errors }
}

impl Run<'_> {
    async fn fill(&mut self) -> Result<(), FleetError> {
        let halt = self.limits.clone().within(Grace::Work, self.search()).await.err();
        if let Some(Halt::Failed(error @ FleetError::Claimed(_))) = halt {
            return Err(error);
        }
        let mut looked = self.look_again(halt.as_ref()).await;
        // With the name taken, no later apply adopts what an unanswered launch made, so this one waits to see it.
        if matches!(looked, Err(FleetError::NameTaken(_)))
            && matches!(halt, Some(Halt::Failed(FleetError::Unsettled { .. })))
            && self.limits.pause(TIME_TO_APPEAR.unsigned_abs()).await
        {
            looked = self.look_again(halt.as_ref()).await.and(looked);
        }
        looked?;
        self.conclude(halt)?;
        self.finish().await
    }

    /// Fails only if another apply has claimed a node.
    async fn finish(&mut self) -> Result<(), FleetError> {
        match self.dismiss_surplus().await {
            Ok(()) => {}
            Err(error @ FleetError::Claimed(_)) => return Err(error),
            Err(error) => self.warn("could not terminate surplus nodes", error.to_string()),
        }
        self.fleet.may_have_strays |= self.fleet.is_unsettled();
        self.report_strays(self.loose());
        self.prune_fabric().await;
        match self.label(&[]).await {
            Ok(()) => {}
            Err(error @ FleetError::Claimed(_)) => return Err(error),
            Err(error) => {
                self.fleet.needs_labels = true;
                let detail = format!(
                    "{error}\n\nThe nodes are running and in state. The next apply tries again. Until then the fleet \
                     looks unfinished to `gpufleet fleets`: do not sweep it."
                );
                self.warn("its nodes are not fully tagged", detail);
            }
        }
        Ok(())
    }

    /// What runs under the fleet's name without a rank. Some may be from a launch that went unanswered.
    fn loose(&self) -> Vec<Instance> {
        let surplus = self.surplus.iter().filter_map(|node| self.seen.get(&node.id));
        self.unsuitable.iter().chain(surplus).filter(|it| !self.dismissed.contains(&it.id)).cloned().collect()
    }

    async fn abandon(&mut self, error: FleetError) -> Vec<FleetError> {
        // Anything else says only that this run could not see, or that the nodes may be another's.
        let is_verdict =
            matches!(error, FleetError::Short { .. } | FleetError::Mistake(_) | FleetError::NameTaken(_));
        let failure = if is_verdict { self.undo_launches().await.err() } else { None };
        let held = self.fleet.held().filter_map(|(_, node)| self.seen.get(&node.id).cloned());
        for found in DiscoveredFleet::group(held.chain(self.loose()).collect()) {
            let remedy = match found.is_finished() {
                true => "The next apply says how to import them.".to_owned(),
                false => format!(
                    "The next apply adopts those that fit. To terminate them instead:\n\n  {}",
                    found.sweep_command()
                ),
            };
            let groups = if self.spec.request.settings.rdma { ", with their RDMA groups" } else { "" };
            let detail = format!("{found}: {}{groups}. {remedy}", found.instance_ids());
            self.warn("nodes that no state holds are still running", detail);
        }
        self.prune_fabric().await;
        [error].into_iter().chain(failure).collect()
    }

    /// Terminates what this create launched. Adopted nodes stay for the next one, which finds them again.
    async fn undo_launches(&mut self) -> Result<(), FleetError> {
        let unranked =
            self.loose().into_iter().filter(|it| self.fleet.is_marked_on(it)).map(|it| Node::new(&it, None));
        let mut nodes: Vec<Node> = self.fleet.held().map(|(_, node)| node.clone()).chain(unranked).collect();
        nodes.retain(|node| !self.inherited.contains_key(&node.id));
        let count = nodes.len();
        self.undo(nodes).await?;
        if let Err(failure) = self.await_departures(|_| true).await {
            tracing::debug!(%failure, "could not watch the nodes terminate");
        }
        if count > 0 {
            let detail = format!("Terminated what this apply had launched: {}.", counted(count, "node"));
            self.warn("its launch was undone", detail);
        }
        Ok(())
    }
}
