//! What the user is told of a run: its verdict, and what it leaves running outside state.

use itertools::Itertools;
use model::cloud::Instance;
use model::text::{bullets, counted, some_of};

use super::action::{Halt, Now};
use super::goal::Goal;
use super::ledger::Ledger;
use crate::fleet::leftovers::leftovers;
use crate::fleet::{DiscoveredFleet, FleetError};

impl Ledger {
    /// A node counts once it runs. After Ctrl-C nobody waits for that, and being accepted is enough.
    pub fn counted_nodes(&self, now: Now) -> u32 {
        self.held_count() - if now.is_interrupted { 0 } else { self.starting().count() as u32 }
    }

    /// The error for a search that ended short, or the warning for one that did well enough.
    pub fn conclude(&mut self, goal: &Goal<'_>, now: Now) -> Result<(), FleetError> {
        let halt = self.halt.take();
        if !goal.fills() {
            return halt.map_or(Ok(()), |halt| Err(self.error_for(goal, halt)));
        }
        let (held, wanted, needed) =
            (self.counted_nodes(now), goal.spec.node_count, goal.spec.min_node_count);
        let cause = match &halt {
            Some(Halt::Failed(error)) => error.to_string(),
            Some(Halt::Interrupted) => "The apply was interrupted.".to_owned(),
            Some(Halt::TimedOut) => "Time was up. `timeouts` allows more.".to_owned(),
            Some(Halt::Refused) => {
                "The cloud refused the request itself, so no other offer was tried.".to_owned()
            }
            None => self.attempts.advice(goal.spec),
        };
        let tried = self.attempts.lines();
        // An error would keep a new fleet out of state.
        let is_fault = matches!(halt, Some(Halt::Failed(_) | Halt::Refused))
            && (!goal.is_all_or_nothing() || held == 0 || self.is_in_doubt);
        if held < needed || is_fault {
            return Err(match halt {
                Some(Halt::Failed(error)) => error,
                _ => FleetError::Short { held, wanted, needed, cause, tried },
            });
        }
        let tried = if tried.is_empty() { String::new() } else { format!("\n\n{}", bullets(tried)) };
        if held < wanted {
            let detail = format!("That meets `min_node_count`, and a later apply tops it up. {cause}{tried}");
            self.warn(format_args!("has {held} of {}", counted(wanted, "node")), detail);
        } else if halt.is_some() {
            let detail = format!("{cause} They are all in state.");
            self.warn("has its nodes, though the apply was cut short", detail);
        } else if self.attempts.fell_back() {
            self.warn("fell back to get its nodes", format!("It has them all. On the way:{tried}"));
        }
        Ok(())
    }

    /// For a halt outside the search.
    pub fn error_for(&self, goal: &Goal<'_>, halt: Halt) -> FleetError {
        let cause = match halt {
            Halt::Failed(error) => return error,
            Halt::Interrupted => "The apply was interrupted",
            Halt::TimedOut | Halt::Refused => "Time was up",
        };
        let (wanted, cause) = (goal.spec.node_count, format!("{cause} before anything was terminated."));
        FleetError::Short { held: self.held_count(), wanted, needed: wanted, cause, tried: Vec::new() }
    }

    /// Tells of those of `listed` that are running outside state, and has later refreshes look for them.
    pub fn tell_of_strays(&mut self, mut listed: Vec<Instance>) {
        listed.retain(|instance| instance.phase.is_alive() && !self.is_settled(&instance.id));
        self.base.may_have_strays |= !listed.is_empty();
        let own = listed.iter().filter(|instance| self.base.is_marked_on(instance));
        let own = some_of(own.map(|instance| &instance.id).sorted());
        listed.extend(self.ranked().filter_map(|entry| entry.seen.clone()));
        self.warnings.extend(leftovers(&self.fleet(), listed));
        // The plan did not name them, so they can be neither added nor terminated now.
        if !own.is_empty() {
            let detail = format!("Its tags are also on {own}. Plan again: it keeps or names those that fit.");
            self.warn("has nodes that are not in state yet", detail);
        }
    }

    /// After a create that failed.
    pub fn tell_of_abandoned(&mut self, goal: &Goal<'_>) {
        let running = self.ranked().filter_map(|entry| entry.seen.as_ref()).chain(self.loose());
        for found in DiscoveredFleet::group(running.cloned().collect()) {
            let remedy = match found.is_finished() {
                true => "The next apply says how to import them.".to_owned(),
                false => format!(
                    "The next apply adopts those that fit. To terminate them instead:\n\n  {}",
                    found.sweep_command()
                ),
            };
            let groups = if goal.spec.request.settings.rdma { ", with their RDMA groups" } else { "" };
            let detail = format!("{found}: {}{groups}. {remedy}", found.instance_ids());
            self.warn("nodes that no state holds are still running", detail);
        }
    }
}
