//! Putting nodes into their target groups, and taking them out.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use itertools::Itertools;
use model::cloud::Phase;
use model::text::bullets;
use tokio::time::Instant;

use super::Driver;
use crate::fleet::apply::action::Halt;
use crate::fleet::apply::rolling::Progress;
use crate::fleet::discover::observe;
use crate::fleet::targets::{Enrolment, drain, enrolment, not_serving, register};
use crate::fleet::waiting::{Grace, Lookout, polling};
use crate::fleet::{FleetError, Node, TargetGroup};
use crate::survey::resolved;

/// How long a node without `readiness` has to pass its load balancer's checks.
const TIME_TO_SERVE: Duration = Duration::from_mins(20);

impl Driver<'_> {
    pub(super) fn configured_groups(&self) -> BTreeSet<TargetGroup> {
        let each = self.places.iter().map(|place| (&place.site, &place.location.target_group_arns));
        each.flat_map(|(site, arns)| arns.iter().map(move |arn| (site.clone(), arn.clone()))).collect()
    }

    fn enrolment<'a>(&self, nodes: impl IntoIterator<Item = &'a Node>) -> Enrolment {
        enrolment(&resolved(&self.goal.spec.request, &self.places), nodes)
    }

    pub(super) async fn drain(&self, nodes: &[Node]) -> Result<(), FleetError> {
        self.limits
            .within(Grace::Work, drain(self.clouds, &self.ledger.base.target_groups, nodes, &self.limits))
            .await
    }

    /// Registers the nodes that are in service. Once they serve, it drains all from the groups that are named no more.
    pub(super) async fn register(&mut self) -> Result<(), Halt> {
        let (fleet, configured) = (self.ledger.fleet(), self.configured_groups());
        let work = async {
            let nodes = fleet.held().map(|(_, node)| node).filter(|node| node.is_in_service()).collect_vec();
            // One that has just died would be refused, and the others with it.
            let seen = observe(self.clouds, &fleet, nodes.clone()).await?;
            let running =
                nodes.into_iter().filter(|it| seen.get(&it.id).is_some_and(|it| it.phase == Phase::Running));
            let enrolment = self.enrolment(running);
            register(self.clouds, &enrolment, &self.limits).await.map(|()| enrolment)
        };
        let enrolment = self.limits.within(Grace::Tidying, work).await?;
        let former: BTreeSet<_> = fleet.target_groups.difference(&configured).cloned().collect();
        if !former.is_empty() {
            // Those that do not come to serve in their time would not do so by staying where they were.
            self.await_serving(&enrolment).await?;
            let nodes = fleet.all_nodes().cloned().collect_vec();
            self.limits.within(Grace::Tidying, drain(self.clouds, &former, &nodes, &self.limits)).await?;
        }
        (self.ledger.base.target_groups, self.ledger.base.unregistered) = (configured, BTreeSet::new());
        Ok(())
    }

    /// Fails unless the nodes that have the new settings already serve.
    pub(super) async fn vouch(&mut self) -> Result<(), Halt> {
        let current = self.ledger.current().map(|entry| &entry.node).filter(|node| node.is_in_service());
        let enrolment = self.enrolment(current);
        let ailing = self.await_serving(&enrolment).await?;
        if ailing.is_empty() {
            return Ok(());
        }
        let ailing = bullets(ailing.iter().sorted().map(|(id, reason)| format!("{id}: {reason}")));
        let cause = format!(
            "These have the new settings and do not serve, so no working node is given up for them:\n{ailing}"
        );
        Err(FleetError::RolloutStopped(cause).into())
    }

    /// Registers the batch's sound arrivals, and waits for their load balancers to agree.
    pub(super) async fn serve(&mut self) -> Result<(), Halt> {
        let arrivals = self
            .ledger
            .sound_arrivals()
            .map(|(task, it)| (task.clone(), it.seat().unwrap_or(0), it.node.clone()))
            .collect_vec();
        let enrolment = self.enrolment(arrivals.iter().map(|(.., node)| node));
        self.limits.within(Grace::Work, register(self.clouds, &enrolment, &self.limits)).await?;
        let ailing = self.await_serving(&enrolment).await?;
        for (task, rank, Node { id, .. }) in &arrivals {
            let failure =
                ailing.get(id).map(|reason| Progress::Failed(format!("rank {rank}, {id}: {reason}")));
            self.ledger.rolling.set(task, failure.unwrap_or(Progress::Serving));
        }
        let nodes = arrivals.into_iter().map(|(.., node)| node);
        Ok(self
            .drain(&nodes.filter(|it| it.is_mid_swap() && ailing.contains_key(&it.id)).collect_vec())
            .await?)
    }

    /// Returns why each node that has had its time does not serve. That time comes on top of the run's timeout.
    async fn await_serving(&mut self, enrolment: &Enrolment) -> Result<HashMap<String, String>, Halt> {
        let patience = self.goal.spec.check().map_or(TIME_TO_SERVE, |check| check.timeout);
        let (suspension, give_up) = (self.limits.suspend(patience), Instant::now() + patience);
        let outcome = self.limits.within(Grace::Work, self.watch_targets(enrolment, give_up)).await;
        self.limits.resume(suspension);
        outcome
    }

    async fn watch_targets(
        &self,
        enrolment: &Enrolment,
        give_up: Instant,
    ) -> Result<HashMap<String, String>, Halt> {
        let (mut backoff, mut lookout) = (polling(), Lookout::default());
        loop {
            match lookout.sight(not_serving(self.clouds, enrolment).await)? {
                Some(ailing) if ailing.is_empty() || Instant::now() >= give_up => return Ok(ailing),
                Some(ailing) => tracing::info!(
                    fleet = self.goal.spec.name,
                    nodes = ailing.len(),
                    "waiting for target groups"
                ),
                None => {}
            }
            if !self.limits.pause(backoff.next_pause()).await {
                return Err(lookout.blindness.map_or(self.now().halt(), Halt::from));
            }
        }
    }
}
