//! Nodes are neither lost nor given back, state tells the truth, and an apply does what its plan said.

use itertools::Itertools;
use model::cloud::{Market, ReservationState};

use super::*;
use crate::client::{Command, Plan};
use crate::config::Config;

pub fn check_sweep(swept: &[String], state: Option<&State>) -> Verdict {
    let held = held_ids(state);
    let victim = swept.iter().find(|id| held.contains(id));
    require(victim.is_none(), NEVER_GIVE_BACK, || {
        format!("a printed command terminates {victim:?}, which is in state")
    })
}

impl Case<'_> {
    pub(super) fn only_an_apply_writes(&self) -> Verdict {
        let is_inert = self.run.weather.other_account || matches!(self.run.plan, Some(Plan::Nothing));
        let end = self.run.applies_at.filter(|_| !is_inert).unwrap_or(self.world.log.len());
        let write = self.world.log[self.run.begins_at..end].iter().find(|(_, event)| {
            matches!(event, Event::Launch { .. } | Event::Terminate(_) | Event::Swap(_) | Event::Write(_))
        });
        require(write.is_none(), MATCHES_PLAN, || format!("nothing was to change, and yet: {write:?}"))
    }

    pub(super) fn refresh_is_truthful(&self) -> Verdict {
        let (Some(before), Some((prior, time))) = (&self.run.before, &self.run.prior) else { return Ok(()) };
        for (rank, node) in before.fleet.nodes.iter().filter_map(|(rank, node)| Some((rank, node.as_ref()?)))
        {
            let stays =
                prior.fleet.nodes.get(rank).and_then(Option::as_ref).is_some_and(|it| it.id == node.id);
            let is_alive = self.world.machine(&node.id).is_alive_at(*time);
            require(stays || !is_alive, UNKNOWN_IS_NOT_NO, || format!("refresh took {} for gone", node.id))?;
        }
        self.is_truthful(&prior.fleet, *time)
    }

    /// State may lag behind the tag of a node that any plan has renewed.
    fn may_be_reimaged(&self, id: &str, time: u64) -> bool {
        let names_it = |run: &Run| matches!(&run.plan, Some(Plan::Update { renewals, .. }) if renewals.values().any(|it| it.id == id));
        self.runs.iter().any(|run| names_it(run) && !run.succeeded())
            || (names_it(self.run) && time < self.world.now())
    }

    fn is_truthful(&self, fleet: &Fleet, time: u64) -> Verdict {
        require(ids_in(fleet).iter().all_unique(), MATCHES_PLAN, || "a node has two ranks".to_owned())?;
        for (id, note) in &fleet.reservations {
            let is_called_over =
                matches!(note.state, ReservationState::Expired | ReservationState::Cancelled);
            let is_over = self.world.booking(id).ends <= time;
            require(is_over || !is_called_over, UNKNOWN_IS_NOT_NO, || {
                format!("state says that {id} is over")
            })?;
        }
        for node in fleet.nodes.values().flatten() {
            let machine = self.world.machine(&node.id);
            let (order, Rack(region, zone, kind)) = (&machine.order, machine.order.rack);
            let ran_on = order.reservation.as_ref().is_some_and(|id| self.world.booking(id).ends <= time);
            let is_true = machine.run.is_some()
                && (&node.zone, node.instance_type.as_str())
                    == (&region.zone(zone), kind.name(region.cloud()))
                && ((node.market, &node.reservation_id) == (order.market, &order.reservation)
                    || (ran_on && node.market == Market::OnDemand))
                && (node.settings_hash.as_deref() == Some(machine.tag("gpu-fleet:spec"))
                    || self.may_be_reimaged(&node.id, time))
                && node.hourly_cost.is_none_or(|cost| f64::from(cost) == f64::from(self.price(order)));
            require(is_true, MATCHES_PLAN, || format!("state misdescribes {}: {node:?}", node.id))?;
        }
        Ok(())
    }

    /// A plan names a node only when the configuration calls for it.
    pub(super) fn plan_is_justified(&self) -> Verdict {
        let (Some(prior), config) = (self.prior(), &self.run.config) else { return Ok(()) };
        let held = ids_in(&prior.fleet);
        match &self.run.plan {
            Some(Plan::Replace) if !prior.tainted && !held.is_empty() => {
                let differs = |other: &Config| {
                    (other.name, other.rdma, &other.kinds, &other.places, other.placement)
                        != (config.name, config.rdma, &config.kinds, &config.places, config.placement)
                        || (config.replace_on_change
                            && (other.disk_gb, other.has_extras, other.key, other.image)
                                != (config.disk_gb, config.has_extras, config.key, config.image))
                };
                let launched_with = |id: &String| &self.runs[self.world.machine(id).run.unwrap()].config;
                let is_justified = prior
                    .config
                    .as_ref()
                    .map_or_else(|| held.iter().map(launched_with).any(differs), differs);
                let is_guessed =
                    prior.config.is_none() && held.iter().any(|id| self.world.machine(id).is_outsider);
                require(is_justified || is_guessed, NEVER_GIVE_BACK, || {
                    "nothing calls for a replacement".to_owned()
                })
            }
            Some(Plan::Update { fleet, terminates, .. }) => {
                let evicted = self.evicted();
                let spared = held.iter().filter(|id| !evicted.contains(id)).count();
                let (going, survivors): (Vec<_>, Vec<_>) = ids_in(fleet)
                    .into_iter()
                    .partition(|id| evicted.contains(id) && self.renewal_of(id).is_some());
                let is_right = fleet.nodes.len() == config.count as usize
                    && survivors.len() == spared.min(config.count as usize)
                    && survivors.iter().all(|id| !config.evict.contains(id))
                    && survivors.iter().chain(terminates).chain(&going).sorted().eq(held.iter().sorted());
                require(is_right, NEVER_GIVE_BACK, || {
                    format!("the plan keeps {survivors:?} and names {terminates:?}")
                })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn terminated(&self) -> impl Iterator<Item = &String> {
        self.events.iter().flat_map(|(_, event)| match event {
            Event::Terminate(ids) => ids.as_slice(),
            _ => &[],
        })
    }

    pub(super) fn only_named_nodes_go(&self) -> Verdict {
        let held = held_ids(self.prior());
        let is_protected = self.prior().is_some_and(|prior| prior.spec.deletion_protection);
        let named = match &self.run.plan {
            Some(Plan::Update { terminates, .. }) => terminates.as_slice(),
            Some(Plan::Replace | Plan::Destroy) if !is_protected => &held,
            _ => &[],
        };
        for id in self.terminated() {
            let machine = self.world.machine(id);
            // A finished fleet may be in some state, if not in this one. A node with fixed tags has the mark
            // from its launch, so it proves nothing where the others of its fleet lack it.
            let fleet_id = machine.tag("gpu-fleet:id");
            let mut members = self.world.machines.iter().filter(|it| it.tag("gpu-fleet:id") == fleet_id);
            let is_others = machine.run.is_none()
                || (machine.tags.contains_key("gpu-fleet:owned")
                    && machine.marked_in != Some(self.runs.len() - 1)
                    && (!machine.has_fixed_tags() || members.all(Machine::has_fixed_tags))
                    && !self.is_new(machine)
                    && self.prior().is_none_or(|prior| prior.fleet.id != fleet_id));
            let may_go =
                named.contains(id) || self.renewal_of(id).is_some() || !(held.contains(id) || is_others);
            require(may_go, NEVER_GIVE_BACK, || format!("{id} was terminated"))?;
        }
        Ok(())
    }

    fn tells_of(&self, id: &str) -> bool {
        self.run.warnings.iter().any(|warning| warning.contains("are still running") && warning.contains(id))
    }

    /// What state held, and what the run was told that it had launched, is in state or terminated.
    pub(super) fn nothing_is_dropped(&self) -> Verdict {
        let kept =
            self.run.after.iter().flat_map(|state| state.fleet.all_nodes()).map(|node| node.id.clone());
        let (now, kept) = (self.world.now(), kept.collect_vec());
        let acknowledged = self.events.iter().flat_map(|(_, event)| match event {
            Event::Launch { made, heard: Ok(()), .. } if !self.run.killed => made.as_slice(),
            _ => &[],
        });
        for id in held_ids(self.run.before.as_ref()).iter().chain(acknowledged) {
            // A create that fails leaves, as a kill does, what it could not or must not undo.
            // LIMIT: even in a calm, time may be up before the cloud has known a node for two polls.
            let is_too_young = self.run.config.timeout_seconds.is_some()
                && !self.world.machine(id).is_listed_at(now.saturating_sub(10 * crate::world::SECOND));
            let is_left = self.run.after.is_none()
                && (!self.run.weather.is_calm() || is_too_young)
                && self.is_new(self.world.machine(id))
                && self.tells_of(id);
            let is_safe = kept.contains(id) || !self.world.machine(id).is_alive_at(now) || is_left;
            require(is_safe, NEVER_LOSE, || format!("{id} is running, and was left out of state"))?;
        }
        if let (Some(prior), Command::Destroy, true) = (self.prior(), &self.run.command, self.run.succeeded())
        {
            let is_in_sight =
                |it: &&Machine| self.run.weather.down != Some(it.order.rack.0) && !self.tells_of(&it.id);
            let left =
                self.world.ours().filter(is_in_sight).find(|it| it.tag("gpu-fleet:id") == prior.fleet.id);
            require(left.is_none(), NEVER_LOSE, || format!("destroy left {:?}", left.map(|it| &it.id)))?;
        }
        self.run.after.iter().try_for_each(|state| self.is_truthful(&state.fleet, now))
    }

    pub(super) fn apply_matches_plan(&self) -> Verdict {
        let (Some(returned), config) = (&self.run.returned, &self.run.config) else { return Ok(()) };
        let id_at = |fleet: &Fleet, rank: &u32| fleet.nodes.get(rank)?.as_ref().map(|node| node.id.clone());
        let (mut survivors, mut must_fill) = (Vec::new(), true);
        let mut ranks = (0..config.count).collect_vec();
        if let Some(Plan::Update { fleet, launches, terminates, renewals }) = &self.run.plan {
            (survivors, must_fill, ranks) = (ids_in(fleet), *launches, fleet.nodes.keys().copied().collect());
            let is_fixed = |rank: &&u32| {
                !renewals.contains_key(rank)
                    && (id_at(fleet, rank).is_some() || (!launches && self.run.succeeded()))
            };
            let moved =
                ranks.iter().filter(is_fixed).find(|rank| id_at(fleet, rank) != id_at(returned, rank));
            require(moved.is_none() && fleet.id == returned.id, MATCHES_PLAN, || {
                format!("rank {moved:?} changed")
            })?;
            let spared = terminates.iter().find(|id| self.world.machine(id).is_alive_at(self.world.now()));
            require(spared.is_none() || !self.run.succeeded(), MATCHES_PLAN, || {
                format!("{spared:?} was to go")
            })?;
        }
        let rack = |id: &String| self.world.machine(id).order.rack;
        let gained =
            ids_in(returned).into_iter().filter(|id| !held_ids(self.prior()).contains(id)).collect_vec();
        let is_free = survivors.iter().all(|id| self.renewal_of(id).is_some());
        let anchors = survivors.iter().chain(gained.first().filter(|_| is_free)).collect_vec();
        for id in &gained {
            let is_beside = anchors.iter().any(|other| are_together(config.placement, rack(id), rack(other)));
            require(is_beside, NEVER_OVERSPEND, || format!("{id} breaks `placement`"))?;
            let machine = self.world.machine(id);
            match machine.is_outsider {
                true => {
                    require(config.adopt.contains(id), NEVER_OVERSPEND, || format!("{id} is not in `adopt`"))?
                }
                false => self.was_asked_for(&machine.order, true)?,
            }
        }
        let cost: u32 = ids_in(returned).iter().map(|id| self.price(&self.world.machine(id).order)).sum();
        let is_finished = |id: &String| self.renewals().any(|it| it.successor_id.as_ref() == Some(id));
        let is_within_cap = gained.iter().all(is_finished) || config.cap.is_none_or(|cap| cost <= cap);
        require(is_within_cap, NEVER_OVERSPEND, || format!("the fleet grew to ${cost} an hour"))?;
        if !self.run.succeeded() {
            return Ok(());
        }
        require(returned.nodes.keys().eq(&ranks), MATCHES_PLAN, || format!("the ranks are not {ranks:?}"))?;
        let dead = self.terminated().find(|id| gained.contains(id) && !self.says("could not replace nodes"));
        require(dead.is_none(), MATCHES_PLAN, || {
            format!("it succeeded with {dead:?}, which it had terminated")
        })?;
        let is_untagged = |machine: &&Machine| {
            machine.is_alive_at(self.world.now()) && machine.tag("gpu-fleet:owned").is_empty()
        };
        let untagged = ids_in(returned).iter().map(|id| self.world.machine(id)).find(is_untagged);
        require(untagged.is_none() || returned.needs_labels, BLINDNESS, || {
            format!("{:?} is taken for tagged", untagged.map(|it| &it.id))
        })?;
        // A rank that was emptied while its node booted still counts.
        let was_emptied = |it: &&Machine| {
            it.order.is_checked
                && ((self.began()..=self.world.now()).contains(&it.ends)
                    || self.terminated().any(|id| *id == it.id)
                    || (self.may_replace(it) && self.says(&it.id)))
                && it.ends >= it.runs_from
        };
        let emptied = self.world.machines.iter().filter(was_emptied).count();
        let is_enough = !must_fill
            || self.says("could not adopt")
            || self.says("lost a node while it booted")
            || ids_in(returned).len() + emptied >= config.least() as usize;
        require(is_enough, MATCHES_PLAN, || "it succeeded below `min_node_count`".to_owned())
    }
}
