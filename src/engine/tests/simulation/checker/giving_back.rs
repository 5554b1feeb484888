//! The five rules by which nothing is given back by mistake.

use itertools::iproduct;
use model::cloud::Fault;

use super::*;
use crate::client::Plan;
use crate::config::CHECK_SECONDS;
use crate::world::{Boot, SECOND};

impl Case<'_> {
    /// When the apply began.
    pub(super) fn applied(&self) -> Option<u64> {
        Some(self.world.log[self.run.applies_at? - 1].0)
    }

    fn interrupted(&self) -> Option<u64> {
        self.events.iter().find(|(_, event)| matches!(event, Event::CtrlC)).map(|(time, _)| *time)
    }

    /// Each machine that the run terminated, and when.
    pub(super) fn terminations(&self) -> impl Iterator<Item = (u64, &Machine)> {
        self.events.iter().flat_map(|(time, event)| {
            let ids = if let Event::Terminate(ids) = event { ids.as_slice() } else { &[] };
            ids.iter()
                .map(|id| (*time, self.world.machine(id)))
                .filter(|(time, machine)| machine.ends == *time)
        })
    }

    pub(super) fn says(&self, words: &str) -> bool {
        self.run.messages().any(|message| message.contains(words))
    }

    pub(super) fn checks_come_first(&self) -> Verdict {
        let held = held_ids(self.prior().filter(|prior| !prior.tainted));
        let only_renews = matches!(self.run.plan, Some(Plan::Update { launches: false, .. }))
            || (self.renewals().next().is_some() && !self.run.config.adopt.is_empty());
        let makes_way = |id: &String| held.contains(id) && (!only_renews || self.renewal_of(id).is_some());
        let gone = self.terminations().find(|(_, machine)| makes_way(&machine.id));
        let was_refused = self.events.iter().any(|(_, event)| {
            matches!(event, Event::Launch { order, heard: Err(Fault::Mistake), .. } if self.world.lacks_key(order))
        });
        // LIMIT: the destroy that begins a replacement is not told of what is to follow it.
        let was_deleted_since = matches!(self.run.plan, Some(Plan::Replace))
            && self.run.config.key.is_some_and(|key| self.run.planned_keys.contains(&key));
        let is_unknown =
            self.run.weather.denied == Some("reference") && (self.says("Could not check") || self.run.killed);
        require(gone.is_none() || !was_refused || was_deleted_since || is_unknown, CHECK_FIRST, || {
            format!("{:?} went, for a launch with a key that does not exist", gone.map(|it| &it.1.id))
        })
    }

    pub(super) fn held_nodes_outrank_found_ones(&self) -> Verdict {
        let copy = held_ids(self.prior()).into_iter().find(|id| self.world.machine(id).run.is_none());
        require(copy.is_none(), HELD_OUTRANKS_FOUND, || format!("{copy:?} does not fit, and has a rank"))?;
        let Some(Plan::Update { fleet, terminates, .. }) = &self.run.plan else { return Ok(()) };
        let was_kept = |id: &String| {
            let earlier = self.runs[..self.runs.len() - 1].iter().rev();
            let mut returned = earlier.take_while(|run| held_ids(run.after.as_ref()).contains(id));
            returned.any(|run| run.returned.is_some() && run.succeeded())
        };
        let displaced = terminates.iter().find(|id| !self.evicted().contains(id) && was_kept(id));
        let found = ids_in(fleet).into_iter().find(|id| !held_ids(self.run.before.as_ref()).contains(id));
        require(displaced.is_none() || found.is_none(), HELD_OUTRANKS_FOUND, || {
            format!("{found:?} displaces {displaced:?}")
        })
    }

    pub(super) fn blindness_costs_no_node(&self) -> Verdict {
        let is_tainted = |state: &Option<State>| state.as_ref().is_some_and(|state| state.tainted);
        require(!is_tainted(&self.run.after) || is_tainted(&self.run.before), BLINDNESS, || {
            "the next apply will terminate a tainted fleet".to_owned()
        })?;
        let config = &self.run.config;
        if self.interrupted().is_some()
            || config.timeout_seconds.is_some()
            || self.says("Time was up")
            || self.says("already has this name")
        {
            return Ok(());
        }
        let acknowledged = |machine: &&Machine| {
            self.events.iter().any(|(_, it)| matches!(it, Event::Launch { made, heard: Ok(()), .. } if made.contains(&machine.id)))
        };
        let mut replacements = 0..config.readiness.unwrap_or(0);
        for (time, machine) in self.terminations().filter(|(_, machine)| acknowledged(machine)) {
            // LIMIT: a successor whose console cannot be read is silent, and goes too.
            let is_unready =
                machine.boot != Boot::Sound || !self.run.weather.is_calm() || self.says("is not healthy");
            if machine.order.predecessor.is_some() && is_unready {
                continue;
            }
            let had = self
                .world
                .machines
                .iter()
                .filter(acknowledged)
                .filter(|it| (it.launched..=it.ends).contains(&time));
            let is_short = had.count() < config.count as usize;
            require(
                is_short || (self.may_replace(machine) && replacements.next().is_some()),
                BLINDNESS,
                || format!("it had all its nodes, and terminated {}", machine.id),
            )?;
        }
        Ok(())
    }

    /// In a calm, neither an outage elsewhere nor a protected node keeps a node from going, or a change from showing.
    pub(super) fn trouble_blocks_only_what_it_must(&self) -> Verdict {
        let (Some(before), weather) = (&self.run.before, &self.run.weather) else { return Ok(()) };
        let held = held_ids(self.prior().or(Some(before)));
        let is_down = |id: &String| weather.down == Some(self.world.machine(id).order.rack.0);
        let is_needed =
            held.is_empty() || held.iter().chain(before.fleet.all_nodes().map(|it| &it.id)).any(is_down);
        if !weather.is_calm() || is_needed || before.tainted || before.spec.deletion_protection {
            return Ok(());
        }
        require(self.prior().is_some(), BLINDNESS, || "an outage elsewhere failed the refresh".to_owned())?;
        let named = match &self.run.plan {
            _ if self.says("out of date") => return Ok(()),
            // With nowhere to launch, an eviction must leave `min_node_count` nodes.
            Some(Plan::Update { fleet, .. }) if fleet.held_count() < self.run.config.least() => return Ok(()),
            Some(Plan::Update { terminates, launches: false, .. })
                if self.run.config.timeout_seconds.is_none() =>
            {
                terminates
            }
            Some(Plan::Destroy) if before.spec.timeouts == Default::default() => &held,
            _ => return Ok(()),
        };
        let spared = named
            .iter()
            .map(|id| self.world.machine(id))
            .find(|it| it.is_alive_at(self.world.now()) && !it.is_protected);
        require(spared.is_none(), BLINDNESS, || {
            format!("nothing kept {:?} from going", spared.map(|it| &it.id))
        })
    }

    pub(super) fn stale_plans_do_no_harm(&self) -> Verdict {
        let (held, Some(applied)) = (held_ids(self.prior()), self.applied()) else { return Ok(()) };
        match (&self.run.plan, self.prior()) {
            (Some(Plan::Update { fleet, .. }), _) => {
                // LIMIT: a death that listings do not show yet stops nothing.
                let is_listed_dead = |it: &Machine| it.is_listed_at(applied) && it.ends + it.lag <= applied;
                let lost = ids_in(fleet).into_iter().filter(|id| is_listed_dead(self.world.machine(id)));
                let is_succeeded = |id: &String| {
                    self.world.machines.iter().any(|it| it.order.predecessor.as_ref() == Some(id))
                };
                let is_needed = |it: &Machine| {
                    held.contains(&it.id) && !self.evicted().contains(&it.id) && !is_succeeded(&it.id)
                };
                let needed = self.terminations().map(|(_, machine)| machine).filter(|it| is_needed(it));
                let needed: Vec<_> = needed.map(|it| &it.id).collect();
                // An earlier batch has made up for it.
                let is_made_up = |lost: &String, needed: &String| {
                    self.renewal_of(lost).zip(self.renewal_of(needed)).is_some_and(|(a, b)| a.batch < b.batch)
                };
                let harm = iproduct!(lost, needed).find(|(lost, needed)| !is_made_up(lost, needed));
                require(harm.is_none(), PLANNED_WORLD, || {
                    format!("of {harm:?}, the second went although the first was lost since the plan")
                })
            }
            (Some(Plan::Destroy), Some(prior)) if !self.run.killed => {
                let is_named = |id: &String| prior.fleet.all_nodes().any(|it| it.id == *id) || self.says(id);
                let unnamed = self.terminated().find(|id| !is_named(id));
                require(unnamed.is_none(), PLANNED_WORLD, || format!("nothing named {unnamed:?}"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn time_is_bounded(&self) -> Verdict {
        let (now, config) = (self.world.now(), &self.run.config);
        let late = self.interrupted().map_or(0, |time| now - time);
        require(late <= 30 * SECOND, BOUNDED, || format!("it ended {late} ms after Ctrl-C"))?;
        let (Some(applied), Some(Plan::Create | Plan::Update { .. })) = (self.applied(), &self.run.plan)
        else {
            return Ok(());
        };
        let serving = if config.has_targets && self.renewals().next().is_some() { 20 * 60 } else { 0 };
        let checks = config.readiness.map_or(serving, |most| u64::from(most + 1) * (CHECK_SECONDS + 30));
        let allowed = checks + config.wait_seconds + config.timeout_seconds.unwrap_or(45 * 60) + 60;
        let allowed = allowed * (1 + 3 * self.renewals().count() as u64);
        require(now - applied <= allowed * SECOND, BOUNDED, || format!("it took {} ms", now - applied))
    }

    pub(super) fn minimum_charges_are_used_up(&self) -> Verdict {
        let Some(wait_ends) = self.applied().map(|time| time + self.run.config.wait_seconds * SECOND) else {
            return Ok(());
        };
        let launches_after =
            |time: u64| self.world.machines.iter().any(|it| self.is_new(it) && it.launched > time);
        let wasted = self.terminations().find(|(time, machine)| {
            let paid_until = machine.launched + machine.order.rack.0.minimum_charge() * SECOND;
            self.is_new(machine)
                && !self.may_replace(machine)
                && machine.order.predecessor.is_none()
                && *time < wait_ends.min(paid_until)
                && launches_after(*time)
        });
        require(wasted.is_none(), BOUNDED, || format!("{:?} was paid for twice", wasted.map(|it| &it.1.id)))
    }
}
