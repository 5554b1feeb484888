//! What an action's outcome means for the rest of the run. Makes no calls.

use itertools::Itertools;
use jiff::SignedDuration;
use model::text::{counted, some_of};

use super::action::{Action, Call, Halt, Now};
use super::goal::{Goal, Stage};
use super::ledger::Ledger;
use crate::fleet::FleetError;
use crate::fleet::entry::{Origin, Standing};
use crate::fleet::termination::{Ground, Termination};

/// So long after the end of a wait, the machine has been asleep, and nobody expects a launch any more.
const OVERSLEPT: SignedDuration = SignedDuration::from_mins(1);

/// The two ends of a create that has failed.
const UNDO: &[Stage] =
    &[Stage::Undo, Stage::AwaitUndone, Stage::TellOfAbandoned, Stage::SettleBelongings, Stage::PruneFabric];
const LEAVE: &[Stage] = &[Stage::TellOfAbandoned, Stage::SettleBelongings, Stage::PruneFabric];

/// After nodes were given back for failing their check.
const AGAIN: &[Stage] = &[
    Stage::Search,
    Stage::Conclude,
    Stage::SettleBelongings,
    Stage::TellPlaces,
    Stage::AwaitReady,
    Stage::DropUnready,
];

/// An action that is under way.
pub(super) struct Turn {
    pub stage: Stage,
    pub action: Action,
    held_before: u32,
}

impl Ledger {
    /// Moves on to the stage at `position`. What must hold even if the action never returns is written now.
    pub fn begin(&mut self, position: usize, action: Action) -> Option<Turn> {
        let stage = self.agenda.drain(..=position).next_back()?;
        if stage == Stage::Search {
            self.agenda.push_front(stage);
        }
        if let Action::Call(Call::Terminate(nodes)) = &action
            && nodes.ground() == Ground::TooFew
        {
            self.attempts.note_given_back(&self.round.as_ref()?.beside(), nodes.nodes());
            self.is_in_doubt = true;
        }
        self.is_committed |= stage == Stage::Adopt && !self.agenda.contains(&Stage::Conclude);
        Some(Turn { stage, action, held_before: self.seated_count() })
    }

    /// Whether the stage is part of getting nodes, so that Ctrl-C and the timeout cut it short.
    pub fn is_work(&self, stage: Stage) -> bool {
        use Stage::{Drain, Rehearse, Reimage, Search, Start, TakeUp};
        if self.rolling.method().is_some() {
            return matches!(stage, TakeUp | Drain | Start | Search | Rehearse | Reimage);
        }
        self.agenda.contains(&Stage::Conclude)
            && !matches!(stage, Stage::MakeWay | Stage::LookAgain | Stage::StartLatecomers)
    }

    /// `outcome` is that of the call, if the action was one.
    pub fn record(&mut self, goal: &Goal<'_>, turn: Turn, outcome: Result<(), Halt>, now: Now) {
        if let Err(halt) = outcome.and_then(|()| self.succeed(goal, &turn, now)) {
            self.fail(goal, turn.stage, halt, now);
        }
    }

    fn succeed(&mut self, goal: &Goal<'_>, turn: &Turn, now: Now) -> Result<(), Halt> {
        let held = self.seated_count();
        match &turn.action {
            Action::Stop(halt) => return Err(halt.clone()),
            Action::Conclude => self.conclude(goal, now)?,
            Action::TellOfAbandoned => self.tell_of_abandoned(goal),
            Action::TellOfUnready => self.tell_of_unready(goal),
            Action::BeginBatch => self.begin_batch(goal, now),
            Action::Judge => self.judge(),
            Action::EndBatch => self.end_batch(),
            Action::Seat(seats) => self.seat(goal, seats),
            Action::Skip(offer, skip) => self.attempts.note_skip(offer, *skip),
            Action::Call(Call::Inspect) => self.is_stored = true,
            Action::Call(Call::Launch(offer, _)) => {
                self.attempts.note_taken(offer, held.saturating_sub(turn.held_before))
            }
            Action::Call(Call::Terminate(termination)) => self.note_terminated(termination),
            Action::Call(Call::Wait(_)) if now.time.duration_since(self.wait_until(goal)) > OVERSLEPT => {
                self.end_search()
            }
            Action::Call(Call::Wait(_)) => {
                self.round = None;
                self.attempts.begin_round();
            }
            Action::Call(_) => {}
        }
        if let (Action::Skip(..) | Action::Call(Call::Launch(..)), Some(round)) =
            (&turn.action, &mut self.round)
        {
            round.pass(turn.held_before, held);
        }
        Ok(())
    }

    fn seat(&mut self, goal: &Goal<'_>, seats: &[(String, Standing)]) {
        for (id, standing) in seats {
            self.amend(id, |entry| {
                entry.standing = *standing;
                entry.node.health.watch(goal.spec, true);
            });
        }
        if !seats.iter().any(|(_, standing)| matches!(standing, Standing::Ranked(_))) {
            return;
        }
        let recovered = self.ranked().filter(|entry| matches!(entry.origin, Origin::Recovered { .. }));
        let recovered = recovered.sorted_by_key(|it| it.standing).map(|it| it.node.id.clone()).collect_vec();
        let is_late = !self.agenda.contains(&Stage::Search);
        if is_late && self.halt.is_none() {
            // The wait for them gives the listings time to show yet more.
            self.put_first(&[Stage::StartLatecomers, Stage::LookAgain, Stage::Seat]);
        } else if !is_late && !recovered.is_empty() {
            let detail = format!(
                "An interrupted apply had launched {}, so they were not launched again.",
                some_of(&recovered)
            );
            self.warn(format_args!("recovered {}", counted(recovered.len(), "node")), detail);
        }
    }

    fn note_terminated(&mut self, termination: &Termination) {
        let nodes = termination.nodes();
        match termination.ground() {
            Ground::TooFew => {
                self.is_in_doubt = false;
                // The offers were ranked for a place beside those nodes.
                if self.round.take_if(|round| round.sought.is_none()).is_some() {
                    // What an interrupted apply left elsewhere is tried before anything is launched.
                    let surplus = self.entries.values_mut().filter(|it| it.standing == Standing::Surplus);
                    surplus.for_each(|entry| entry.standing = Standing::Fit);
                    self.put_first(&[Stage::Drain, Stage::Seat, Stage::Start]);
                }
            }
            Ground::Surplus => {
                let detail = format!(
                    "An interrupted apply had launched {}, for which `node_count`, `placement` or `max_hourly_cost` leave no room.",
                    some_of(nodes.iter().map(|node| &node.id))
                );
                self.warn(format_args!("terminated {}", counted(nodes.len(), "surplus node")), detail);
            }
            Ground::Undo => {
                let detail =
                    format!("Terminated what this apply had launched: {}.", counted(nodes.len(), "node"));
                self.warn("its launch was undone", detail);
            }
            Ground::Unready => {
                self.replacements += nodes.len() as u32;
                self.emptied += nodes.len() as u32;
                self.round = None;
                self.attempts.begin_round();
                self.put_first(AGAIN);
            }
            Ground::Planned | Ground::Destroy | Ground::Renewal | Ground::Rejected => {}
        }
    }

    fn fail(&mut self, goal: &Goal<'_>, stage: Stage, halt: Halt, now: Now) {
        if self.rolling.method().is_some() {
            return self.upset_batch(stage, halt);
        }
        if stage == Stage::Adopt {
            self.withdraw_invitations();
        }
        let (is_whole, has_failed) = (goal.is_all_or_nothing(), matches!(halt, Halt::Failed(_)));
        let error = self.error_for(goal, halt.clone());
        let is_claimed = is_whole && matches!(error, FleetError::Claimed(_));
        let is_verdict =
            matches!(error, FleetError::Short { .. } | FleetError::Mistake(_) | FleetError::NameTaken(_));
        let has_enough = self.counted_nodes(now) >= goal.spec.min_node_count;
        let has_made_way = self.entries.values().any(|entry| entry.standing == Standing::Dismissed);
        match stage {
            Stage::Inspect => {
                self.warnings.clear();
                self.end_with(error, &[]);
            }
            Stage::Recover if is_whole => self.end_with(error, &[]),
            Stage::MakeWay if !has_made_way => self.end_with(error, &[]),
            Stage::Undo => self.end_with(error, LEAVE),
            Stage::AwaitUndone => tracing::debug!(%error, "could not watch the nodes terminate"),
            _ if self.is_work(stage) && !is_claimed => {
                self.halt = Some(halt);
                // No node is given back for a search that has just failed, or beside a launch that is in doubt.
                self.agenda.retain(|stage| *stage != Stage::DropUnready);
                self.end_search();
            }
            // The nodes would wait for their places, and be taken for silent. The next apply does both.
            Stage::TellPlaces if !is_claimed => {
                self.agenda.retain(|stage| ![Stage::AwaitReady, Stage::DropUnready].contains(stage));
                self.complain(goal, "its nodes were not told their places", error);
            }
            Stage::DropUnready if !is_claimed => {
                self.put_first(&[Stage::TellPlaces, Stage::AwaitReady]);
                self.complain(goal, "could not replace nodes that failed their check", error);
            }
            Stage::Register if !is_claimed => {
                self.complain(goal, "its nodes are not all in their target groups", error)
            }
            _ if !is_whole => return self.errors.push(error),
            Stage::Adopt => {
                let detail = format!(
                    "{error}\n\nThey run on as they are, and their ranks are vacant. The next apply tries again."
                );
                self.warn("could not adopt its instances", detail);
            }
            // Those that do not come up simply do not count.
            Stage::StartLatecomers if !is_claimed && (has_enough || !has_failed) => {
                self.agenda.retain(|stage| *stage != Stage::LookAgain)
            }
            Stage::DropSurplus if !is_claimed => {
                self.warn("could not terminate surplus nodes", error.to_string())
            }
            Stage::Label if !is_claimed => {
                self.base.needs_labels = true;
                let detail = format!(
                    "{error}\n\nThe nodes are running and in state. The next apply tries again. Until then the fleet \
                     looks unfinished to `gpufleet fleets`: do not sweep it."
                );
                self.warn("its nodes are not fully tagged", detail);
            }
            _ if self.is_committed => {
                self.base.needs_labels = true;
                self.warn(
                    "was not finished",
                    format!("{error}\n\nIt has adopted instances, so state holds it. Apply again."),
                );
                self.end_search();
            }
            _ if is_verdict => self.end_with(error, UNDO),
            // Anything else says only that this run could not see, or that the nodes may be another's.
            _ => self.end_with(error, LEAVE),
        }
        self.is_stored &= !is_whole || self.errors.is_empty();
    }

    /// For a failure after a fleet has its nodes. An error would keep a new one out of state.
    pub fn complain(&mut self, goal: &Goal<'_>, summary: &str, error: FleetError) {
        if goal.is_all_or_nothing() { self.warn(summary, error.to_string()) } else { self.errors.push(error) }
    }

    fn end_with(&mut self, error: FleetError, last_stages: &[Stage]) {
        self.withdraw_invitations();
        self.errors.push(error);
        self.agenda = last_stages.iter().copied().collect();
    }

    fn end_search(&mut self) {
        let end = self.agenda.iter().position(|stage| matches!(stage, Stage::LookAgain | Stage::Conclude));
        self.agenda.drain(..end.unwrap_or(usize::from(self.agenda.front() == Some(&Stage::Search))));
    }

    pub fn put_first(&mut self, stages: &[Stage]) {
        stages.iter().rev().for_each(|stage| self.agenda.push_front(*stage));
    }
}
