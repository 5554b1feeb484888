//! What the user is told of a run: its verdict, and what it leaves running outside state.

use itertools::Itertools;
use model::cloud::Instance;
use model::text::{bullets, counted, some_of};

use super::action::{Halt, Now};
use super::goal::Goal;
use super::ledger::Ledger;
use crate::fleet::entry::Entry;
use crate::fleet::leftovers::leftovers;
use crate::fleet::{DiscoveredFleet, FleetError, NodeState, Readiness};

/// The nodes whose own words one message holds.
const MOST_QUOTED: usize = 3;

/// What a node said of itself, or that it said nothing.
pub(super) fn quote(entry: &Entry) -> String {
    let reason = entry.node.health.shown().and_then(|health| health.reason).unwrap_or_default();
    let lines = entry.hearing.iter().flat_map(|it| &it.last_lines).map(|line| format!("\n      {line}"));
    let rank = entry.seat().map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    format!("{rank}{}: {reason}{}", entry.node.id, lines.collect::<String>())
}

impl Ledger {
    /// A node counts once it runs. After Ctrl-C nobody waits for that, and being accepted is enough.
    pub fn counted_nodes(&self, now: Now) -> u32 {
        let counts =
            |it: &&Entry| now.is_interrupted || !it.is_gained() || it.node.state != NodeState::Starting;
        self.ranked().filter(counts).count() as u32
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
        let outdated = self.conclusion.take();
        self.warnings.retain(|warning| Some(warning) != outdated.as_ref());
        if held + self.emptied < needed || is_fault {
            return Err(match halt {
                Some(Halt::Failed(error)) => error,
                _ => FleetError::Short { held, wanted, needed, cause, tried },
            });
        }
        let tried = if tried.is_empty() { String::new() } else { format!("\n\n{}", bullets(tried)) };
        let warned = self.warnings.len();
        if held < wanted {
            let standing =
                if held < needed { "The rest failed their check" } else { "That meets `min_node_count`" };
            let detail = format!("{standing}, and a later apply tops it up. {cause}{tried}");
            self.warn(format_args!("has {held} of {}", counted(wanted, "node")), detail);
        } else if halt.is_some() {
            let detail = format!("{cause} They are all in state.");
            self.warn("has its nodes, though the apply was cut short", detail);
        } else if self.attempts.fell_back() {
            self.warn("fell back to get its nodes", format!("It has them all. On the way:{tried}"));
        }
        self.conclusion = self.warnings.get(warned).cloned();
        Ok(())
    }

    /// Of the nodes that this run waited for, those that did not say that they are ready.
    pub fn tell_of_unready(&mut self, goal: &Goal<'_>) {
        let quotes = |matters: &dyn Fn(&Entry) -> bool| {
            let heard =
                self.entries.values().filter(|it| (it.hearing.is_some() || it.is_gained()) && matters(it));
            let heard = heard.sorted_by_key(|it| it.standing).collect_vec();
            let more = heard
                .get(MOST_QUOTED..)
                .filter(|more| !more.is_empty())
                .map(|more| format!("and {}", some_of(more.iter().map(|it| &it.node.id))));
            let list = bullets(heard.iter().take(MOST_QUOTED).map(|entry| quote(entry)).chain(more));
            (!heard.is_empty()).then(|| (counted(heard.len(), "node"), list))
        };
        let replaced = quotes(&|it| it.seat().is_none() && it.node.health.has_failed());
        let failed = quotes(&|it| it.rank().is_some() && it.node.health.has_failed());
        let silent = quotes(&|it| {
            it.rank().is_some() && matches!(it.node.health.readiness, Some(Readiness::Silent(_)))
        });
        let pending = quotes(&|it| it.rank().is_some() && it.node.health.is_pending());
        if let Some((nodes, list)) = replaced {
            self.warn(format_args!("terminated {nodes} that failed `readiness`"), list);
        }
        if let Some((nodes, list)) = silent {
            let remedy = "Silence is no failure, so they stay, as `unknown`. Their consoles may say more. To replace one, list it in `evict`.";
            self.warn(format_args!("heard nothing from {nodes}"), format!("{list}\n\n{remedy}"));
        }
        if let Some((nodes, _)) = pending {
            self.warn(
                format_args!("did not wait for {nodes}"),
                "The next apply waits for their checks, and replaces none of them.",
            );
        }
        if let Some((nodes, list)) = failed {
            let most = goal.spec.max_replacements;
            let cause = (self.replacements >= most).then(|| format!(", since `max_replacements` is {most}"));
            let detail = format!(
                "{list}\n\nThey still run, and are billed{}. If all nodes say the same, mend the image, the user data or \
                 the command. Then list them in `evict`.",
                cause.unwrap_or_default()
            );
            self.complain(
                goal,
                &format!("is degraded: {nodes} failed `readiness`"),
                FleetError::Unready(detail),
            );
        }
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
                    "The next apply recovers those that fit. To terminate them instead:\n\n  {}",
                    found.sweep_command()
                ),
            };
            let groups = if goal.spec.request.settings.rdma { ", with their RDMA groups" } else { "" };
            let detail = format!("{found}: {}{groups}. {remedy}", found.instance_ids());
            self.warn("nodes that no state holds are still running", detail);
        }
    }
}
