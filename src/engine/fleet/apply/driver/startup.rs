//! The wait until new nodes run.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::{CloudError, Fault, Instance, Phase};

use super::Driver;
use crate::fleet::apply::action::Halt;
use crate::fleet::discover::{fill_details, observe};
use crate::fleet::waiting::{Lookout, polling};

impl Driver<'_> {
    /// Polls until every node that this run gained has started or died. Returns why they died.
    pub(super) async fn await_running(&mut self) -> Result<Vec<CloudError>, Halt> {
        let (mut backoff, mut lookout, mut deaths) = (polling(), Lookout::default(), Vec::new());
        while self.ledger.starting().next().is_some() {
            let look = observe(self.clouds, &self.ledger.base, self.ledger.starting().collect_vec());
            let look = self.context.cancel.run_until_cancelled(look).await.ok_or(Halt::Interrupted)?;
            if let Some(seen) = lookout.sight(look)? {
                self.check_claims(&seen)?;
                deaths.extend(self.note_starts(seen).await);
            }
            if self.ledger.starting().next().is_some() && !self.limits.pause(backoff.next_pause()).await {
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

    /// Returns why nodes died.
    async fn note_starts(&mut self, mut seen: HashMap<String, Instance>) -> Vec<CloudError> {
        let settled = self.ledger.starting().filter_map(|node| seen.remove(&node.id));
        let mut settled = settled.filter(|instance| instance.phase != Phase::Starting).collect_vec();
        if let Err(error) = fill_details(self.clouds, &mut settled).await {
            let detail = format!("{} The next refresh reads them.", error.with_remedy());
            self.ledger.warn("some addresses could not be read", detail);
        }
        let unexplained =
            || CloudError::new(Fault::FailedToStart, "launch", "", "It was terminated while starting.");
        let mut deaths = Vec::new();
        for instance in settled {
            let entry = self.ledger.see(self.goal, instance.clone());
            if instance.phase.is_alive() {
                entry.node.observe(&instance);
            } else {
                self.ledger.dismiss(&instance.id);
                deaths.push(instance.death.unwrap_or_else(unexplained));
            }
        }
        deaths
    }
}
