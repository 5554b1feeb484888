//! The wait for each new node's verdict on itself, which it writes to its serial console.

use std::time::Duration;

use futures::{StreamExt, stream};
use itertools::Itertools;
use model::cloud::{Backoff, CloudResult};
use model::node::{Verdict, verdict};
use model::text::{counted, some_of};

use super::Driver;
use crate::fleet::apply::action::Halt;
use crate::fleet::discover::{CONCURRENCY, observe};
use crate::fleet::entry::Hearing;
use crate::fleet::waiting::Grace;
use crate::fleet::{FleetError, Node, Readiness};

/// A policy that was only just attached spreads within a few polls.
const REFUSED_POLLS: u32 = 5;

impl Driver<'_> {
    /// The time that this takes comes on top of the run's timeout.
    pub(super) async fn await_ready(&mut self, may_replace: bool) -> Result<(), Halt> {
        let timeout = self.goal.spec.check().map(|check| check.timeout).unwrap_or_default();
        let hearing = Hearing { until: self.clouds.clock.after(timeout), last_lines: Vec::new(), swap: None };
        let unheard = self.ledger.pending().filter(|it| it.hearing.is_none()).map(|it| it.node.id.clone());
        for id in unheard.collect_vec() {
            self.ledger.amend(&id, |entry| entry.hearing = Some(hearing.clone()));
        }
        let suspension = self.limits.suspend(timeout);
        let outcome = self.limits.clone().within(Grace::Work, self.listen(may_replace)).await;
        self.limits.resume(suspension);
        self.checkpoint();
        match outcome {
            // Those that were not heard are left to the next apply.
            Err(FleetError::Overdue { .. }) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    async fn listen(&mut self, may_replace: bool) -> Result<(), FleetError> {
        let (mut backoff, mut refusals) =
            (Backoff::new(Duration::from_millis(250), Duration::from_secs(15)), 0);
        loop {
            let (asked_at, nodes) =
                (self.clouds.clock.now(), self.ledger.pending().map(|it| it.node.clone()).collect_vec());
            let answers = self.read_consoles(&nodes).await;
            let is_cut_short = self.context.cancel.is_cancelled();
            let is_refused =
                |answer: &CloudResult<_>| answer.as_ref().is_err_and(|error| !error.fault.is_transient());
            refusals = if answers.iter().all(is_refused) { refusals + 1 } else { 0 };
            for (node, answer) in nodes.iter().zip(answers) {
                self.ledger.amend(&node.id, |entry| {
                    let Some(hearing) = &mut entry.hearing else { return };
                    let is_of_new_disk = |verdict: &Verdict| {
                        hearing.swap.as_ref().is_none_or(|swap| {
                            verdict.image_id.as_ref() == Some(&swap.image_id)
                                && (swap.former_boot.is_none() || verdict.boot != swap.former_boot)
                        })
                    };
                    entry.node.health.readiness = Some(match answer.map(|it| it.filter(is_of_new_disk)) {
                        Ok(Some(Verdict { is_ready: true, .. })) => Readiness::Ready,
                        Ok(Some(Verdict { reason, last_lines, .. })) => {
                            hearing.last_lines = last_lines;
                            Readiness::Failed(reason)
                        }
                        _ if is_cut_short || (asked_at < hearing.until && refusals < REFUSED_POLLS) => {
                            Readiness::Pending
                        }
                        Ok(None) => {
                            Readiness::Silent("Its console showed no verdict within `timeout`".to_owned())
                        }
                        Err(error) => {
                            Readiness::Silent(format!("Its console could not be read: {}", error.brief()))
                        }
                    });
                });
            }
            self.drop_the_dead().await?;
            let waiting = self.ledger.pending().filter_map(|entry| entry.seat()).sorted().collect_vec();
            let ready =
                self.ledger.ranked().filter(|it| it.node.health.readiness == Some(Readiness::Ready)).count();
            let (fleet, held) = (&self.goal.spec.name, counted(self.ledger.held_count(), "node"));
            tracing::info!(fleet, waiting_for = some_of(&waiting), "{ready} of {held} ready");
            let last = self.ledger.pending().filter_map(|entry| Some(entry.hearing.as_ref()?.until)).max();
            let Some(last) =
                last.filter(|_| !may_replace || self.ledger.unready(self.goal).nodes().is_empty())
            else {
                return Ok(());
            };
            let pause = tokio::time::sleep(backoff.next_pause().min(self.clouds.clock.until(last)));
            if self.context.cancel.run_until_cancelled(pause).await.is_none() {
                return Ok(());
            }
        }
    }

    /// After Ctrl-C, a reading that has begun is finished, since on OCI it has a capture to delete.
    async fn read_consoles(&self, nodes: &[Node]) -> Vec<CloudResult<Option<Verdict>>> {
        let (clouds, cancel) = (self.clouds, self.context.cancel);
        let reads = nodes.iter().map(|node| async move {
            if cancel.is_cancelled() {
                return Ok(None);
            }
            Ok(verdict(&clouds.cloud(node.site.cloud)?.console(&node.site, &node.id).await?))
        });
        stream::iter(reads.collect_vec()).buffered(CONCURRENCY).collect().await
    }

    /// A node that is gone would be waited for to the end. A look that fails only leaves it so.
    async fn drop_the_dead(&mut self) -> Result<(), FleetError> {
        let nodes = self.ledger.pending().map(|entry| entry.node.clone()).collect_vec();
        let seen = observe(self.clouds, &self.ledger.base, &nodes).await.unwrap_or_default();
        self.check_claims(&seen)?;
        for node in nodes.iter().filter(|node| seen.get(&node.id).is_some_and(|it| !it.phase.is_alive())) {
            let reason = "It was terminated before its verdict";
            self.ledger.amend(&node.id, |entry| {
                entry.node.health.readiness = Some(Readiness::Silent(reason.to_owned()))
            });
            // One that state held keeps its rank until a refresh, as the plan says.
            if self.ledger.gained().any(|it| it.id == node.id) {
                self.ledger.dismiss(&node.id);
                self.ledger.emptied += 1;
                self.ledger.warn(
                    "lost a node while it booted",
                    format!("{}: {reason}. The next apply launches another.", node.id),
                );
            }
        }
        Ok(())
    }
}
