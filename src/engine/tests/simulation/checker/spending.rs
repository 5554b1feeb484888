//! Every launch is one that the configuration asked for, and is made once.

use std::collections::BTreeMap;

use itertools::Itertools;
use model::cloud::{Fault, Market};

use super::*;
use crate::client::Plan;
use crate::config::Config;
use crate::geography::{HIGHEST_PRICE, Kind};
use crate::renewal::DEFAULT_IMAGE;
use crate::world::{Booking, Order};

/// Whether the configuration's hardware is `kind`. A reservation may pick a larger machine.
pub(super) fn wants(world: &World, config: &Config, kind: Kind, is_reserved: bool) -> bool {
    let suffices = |wanted: &Kind| {
        *wanted == kind || (is_reserved && wanted.model() == kind.model() && wanted.gpus() < kind.gpus())
    };
    config.kinds.iter().any(suffices)
        || (config.kinds.is_empty() && config.reservations.iter().any(|id| world.booking(id).rack.2 == kind))
}

pub(super) fn could_hold_all(world: &World, config: &Config, booking: &Booking) -> bool {
    let Rack(region, zone, kind) = booking.rack;
    booking.size >= config.count && config.allows(region, zone) && wants(world, config, kind, true)
}

impl Case<'_> {
    pub(super) fn price(&self, order: &Order) -> u32 {
        let is_prepaid = order.reservation.as_ref().is_some_and(|id| self.world.booking(id).is_block);
        if is_prepaid { 0 } else { order.rack.price(order.market) }
    }

    /// An order that `is_past` may be for a reservation that has since ended, and left its node on demand.
    pub(super) fn was_asked_for(&self, order: &Order, is_past: bool) -> Verdict {
        let (config, Rack(region, zone, kind)) = (&self.run.config, order.rack);
        let ran_on = is_past
            && order.reservation.as_ref().is_some_and(|id| self.world.booking(id).ends <= self.world.now());
        let is_in_market = config.markets.contains(&order.market)
            && order.reservation.is_some() == (order.market == Market::Reserved)
            && order.reservation.as_ref().is_none_or(|id| config.reservations.contains(id));
        let checks = [
            ("market", is_in_market || (ran_on && config.markets.contains(&Market::OnDemand))),
            ("type", wants(self.world, config, kind, order.reservation.is_some())),
            // Without locations, what runs beside the fleet's nodes is in place.
            ("place", config.allows(region, zone) || (is_past && config.places.is_empty())),
            (
                "settings",
                (order.disk_gb, order.has_extras, order.on_fabric)
                    == (config.disk_gb, config.has_extras, config.rdma),
            ),
            ("image", order.image == config.named_image().unwrap_or(DEFAULT_IMAGE) || is_past),
            ("key", order.key.as_deref() == config.named_key()),
            ("name", order.tags["gpu-fleet:name"] == config.name),
        ];
        checks.into_iter().try_for_each(|(what, holds)| {
            require(holds, NEVER_OVERSPEND, || format!("another {what}: {order:?}"))
        })
    }

    pub(super) fn launches_were_asked_for(&self) -> Verdict {
        let config = &self.run.config;
        let (survivors, may_launch) = match &self.run.plan {
            Some(Plan::Update { fleet, launches, renewals, .. }) => {
                (ids_in(fleet), *launches || !renewals.is_empty())
            }
            plan => (Vec::new(), matches!(plan, Some(Plan::Create | Plan::Replace))),
        };
        for (time, event) in self.events {
            let Event::Launch { order, made, .. } = event else { continue };
            require(may_launch, MATCHES_PLAN, || "the plan had no launch".to_owned())?;
            self.was_asked_for(order, false)?;
            let is_early = order.market != Market::Reserved && survivors.is_empty() && self.must_wait(*time);
            require(!is_early, NEVER_OVERSPEND, || {
                "another market was used before the reservation began".to_owned()
            })?;
            if made.is_empty() {
                continue;
            }
            let alive = || self.world.machines.iter().filter(|machine| machine.is_alive_at(*time));
            let is_counted = |machine: &Machine| self.is_new(machine) || survivors.contains(&machine.id);
            let cost: u32 =
                alive().filter(|it| is_counted(it)).map(|machine| self.price(&machine.order)).sum();
            require(config.cap.is_none_or(|cap| cost <= cap), NEVER_OVERSPEND, || {
                format!("${cost} an hour at {time}")
            })?;
            let count = alive()
                .filter(|it| is_counted(it) || (survivors.is_empty() && self.is_recoverable(it, order)))
                .count();
            let spare =
                order.predecessor.as_ref().map_or(0, |_| config.rollout.clone().unwrap_or_default().batch);
            require(count <= (config.count + spare) as usize, NEVER_OVERSPEND, || {
                format!("{count} nodes at {time}")
            })?;
        }
        Ok(())
    }

    /// Whether an interrupted apply of this very configuration left it in plain sight, beside `order`.
    fn is_recoverable(&self, machine: &Machine, order: &Order) -> bool {
        let config = &self.run.config;
        machine.run.is_some_and(|run| self.runs[run].config == *config)
            && config.cap.is_none_or(|cap| cap >= config.count * HIGHEST_PRICE)
            && machine.is_listed_at(self.began())
            && are_together(config.placement, machine.order.rack, order.rack)
    }

    /// Whether, all through the run until `time`, the fleet's reservations had yet to begin.
    fn must_wait(&self, time: u64) -> bool {
        let config = &self.run.config;
        let bookings = config.reservations.iter().map(|id| self.world.booking(id));
        let live = bookings.filter(|booking| booking.ends > self.began()).collect_vec();
        config.cap.is_none()
            && config.adopt.is_empty()
            && live.iter().all(|booking| booking.begins > time)
            && live.iter().any(|booking| could_hold_all(self.world, config, booking))
            && self
                .world
                .machines
                .iter()
                .all(|it| it.run.is_none() || !it.is_alive_at(time) || self.is_new(it))
    }

    pub(super) fn tokens_are_sound(&self) -> Verdict {
        let mut orders: BTreeMap<&String, &Order> = BTreeMap::new();
        // By token: launches that made machines which the client has not heard of, and throttled ones.
        let mut unheard: BTreeMap<&String, ((Rack, Market), &Vec<String>)> = BTreeMap::new();
        let mut throttled: BTreeMap<&String, &String> = BTreeMap::new();
        let interrupted =
            self.events.iter().find(|(_, event)| matches!(event, Event::CtrlC)).map(|(time, _)| *time);
        for (position, (time, event)) in self.world.log.iter().enumerate() {
            let Event::Launch { token, order, sent, made, heard } = event else { continue };
            let first = orders.insert(token, order);
            require(first.is_none_or(|first| *first == **order), TOKENS, || {
                format!("{token} was used for two launches")
            })?;
            if position < self.run.begins_at {
                continue;
            }
            let is_late = first.is_none() && interrupted.is_some_and(|time| *sent > time);
            require(!is_late, NEVER_OVERSPEND, || format!("{token} was begun after Ctrl-C"))?;
            let offer = (order.rack, order.market);
            // Machines that the listing shows are as good as a reply.
            let is_hidden = |id: &String| !self.world.machine(id).is_listed_at(*time);
            let open = unheard.iter().find(|(_, (other, ids))| *other != offer && ids.iter().any(is_hidden));
            require(open.is_none(), TOKENS, || {
                format!("{token} went elsewhere while {open:?} was unresolved")
            })?;
            let is_fallback =
                order.market != Market::Reserved && throttled.values().any(|id| self.has_room(id, *time));
            require(!is_fallback, UNKNOWN_IS_NOT_NO, || {
                format!("{token} took a throttled reservation for full")
            })?;
            match (heard, &order.reservation) {
                (Err(Fault::Unanswered), _) if !made.is_empty() => drop(unheard.insert(token, (offer, made))),
                (Ok(()) | Err(Fault::TokenSpent), _) => drop(unheard.remove(token)),
                _ => {}
            }
            if let Some(id) = &order.reservation {
                throttled.retain(|_, other| *other != id);
                throttled.extend((*heard == Err(Fault::Throttled)).then_some((token, id)));
            }
        }
        Ok(())
    }

    fn has_room(&self, id: &str, time: u64) -> bool {
        let (booking, config) = (self.world.booking(id), &self.run.config);
        time < booking.ends && could_hold_all(self.world, config, booking) && config.cap.is_none()
    }
}
