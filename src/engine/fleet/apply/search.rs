//! Which offers are asked, for how many, and in what order.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use model::cloud::{Backoff, Fault, Market};
use model::text::{counted, dollars};
use tokio::time::Instant;

use super::acquire::Bid;
use super::{Halt, Run};
use crate::fleet::waiting::pause;
use crate::fleet::{FleetError, Node};
use crate::offers::{
    Assumed, Group, Need, Offer, Placement, Ranking, Reason, Request, ReservationLookup, opening_order, rank,
};
use crate::survey::sites_of;

/// Prices have at most five decimals, so anything smaller is rounding.
const ROUNDING: f64 = 1e-6;

/// So long after the end of a wait, the machine has been asleep, and nobody expects a launch any more.
const OVERSLEPT: jiff::SignedDuration = jiff::SignedDuration::from_mins(1);

impl Run<'_> {
    /// Fills vacant ranks until none is left, every offer has been heard, or `wait_for_capacity` is up.
    pub(super) async fn search(&mut self) -> Result<(), Halt> {
        self.await_running().await?;
        if self.vacancies() == 0 {
            self.look_up_reservations().await;
        }
        let mut pauses = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
        while self.vacancies() > 0 {
            self.may_continue()?;
            let ranking = self.round().await?;
            let wait = self.clouds.clock.until(self.wait_until);
            let until_start = ranking.begins().map(|start| self.clouds.clock.until(start));
            let may_change = match until_start {
                Some(until_start) => until_start <= wait,
                None => {
                    !ranking.offers.is_empty()
                        || !ranking.awaited.is_empty()
                        || ranking.rejected.iter().any(|it| it.reason.may_pass())
                }
            };
            if self.vacancies() == 0 || !may_change {
                break;
            }
            // A start may move, so a long wait for it looks again now and then.
            let length = until_start
                .filter(|left: &Duration| !left.is_zero())
                .map_or_else(|| pauses.next_pause(), |left| left.min(Duration::from_mins(5)));
            tracing::info!(fleet = self.spec.name, vacancies = self.vacancies(), "waiting for capacity");
            let goes_on = pause(length, Instant::now() + wait, self.context.cancel).await;
            if !goes_on || self.clouds.clock.now().duration_since(self.wait_until) > OVERSLEPT {
                return if self.context.cancel.is_cancelled() { Err(Halt::Interrupted) } else { Ok(()) };
            }
        }
        Ok(())
    }

    pub(super) async fn look_up_reservations(&mut self) -> Vec<(String, ReservationLookup)> {
        let lookups =
            self.clouds.reservations(&self.spec.request.reservation_ids, &sites_of(&self.places)).await;
        self.fleet.note_reservations(&lookups);
        self.fleet.remembering(lookups)
    }

    async fn ranking(&mut self) -> Result<Ranking, Halt> {
        self.ranking_for(self.fleet.need(self.spec.min_node_count)).await
    }

    pub(super) async fn ranking_for(&mut self, mut need: Need) -> Result<Ranking, Halt> {
        let assumed = Assumed { quota: !self.context.reads_quotas, ..Assumed::default() };
        let request = Request { assumed, ..self.spec.request.clone() };
        let cancel = self.context.cancel;
        let survey = async {
            let reservations = self.look_up_reservations().await;
            self.clouds.facts(&request, &self.places, reservations).await
        };
        let facts = cancel.run_until_cancelled(survey).await.ok_or(Halt::Interrupted)?;
        if !need.held.is_empty() {
            // Beside nodes that are held, every further one is worth having.
            need.at_least = 1;
        }
        let ranking = rank(&self.clouds.catalog, &request, &need, &facts);
        self.attempts.note_ranking(&ranking);
        // Otherwise lost credentials would pass for a lack of offers, and what was gained would be given back.
        let signed_out = ranking.rejected.iter().find_map(|rejection| match &rejection.reason {
            Reason::Unknown(error) if error.fault == Fault::Credentials && !self.gained.is_empty() => {
                Some(error)
            }
            _ => None,
        });
        if let Some(error) = signed_out {
            return Err(FleetError::while_doing("look for offers")(error.clone()).into());
        }
        match ranking.problems.first() {
            Some(problem) => Err(FleetError::Mistake(problem.clone()).into()),
            None => Ok(ranking),
        }
    }

    /// Asks every offer at most once for each size.
    async fn round(&mut self) -> Result<Ranking, Halt> {
        self.attempts.begin_round();
        self.await_departures(|node| node.reservation_id.is_some()).await?;
        let mut ranking = self.ranking().await?;
        if self.fleet.held().next().is_some() {
            self.top_up(&ranking.offers.iter().collect_vec()).await?;
            // Adopted nodes that cannot be made enough go the way they would have gone without the crash.
            let is_stuck = self.is_create
                && self.fleet.held_count() < self.spec.min_node_count
                && !ranking.is_partial()
                && self.attempts.unheard().next().is_none()
                && !self.holds_on();
            if !is_stuck {
                return Ok(ranking);
            }
            self.give_back(&ranking.offers.iter().collect_vec()).await?;
            self.await_departures(|_| true).await?;
            ranking = self.ranking().await?;
        }
        let (wanted, least) = (self.spec.node_count, self.spec.min_node_count.max(1));
        let goals =
            if self.spec.request.placement == Placement::Zone { vec![wanted, least] } else { vec![least] };
        for goal in goals.into_iter().dedup() {
            if self.fleet.held().next().is_none() {
                self.settle_somewhere(&ranking.offers, goal).await?;
            }
        }
        Ok(ranking)
    }

    /// For an empty fleet: finds the first group of offers that supplies `goal` nodes between them.
    async fn settle_somewhere(&mut self, offers: &[Offer], goal: u32) -> Result<(), Halt> {
        let placement = self.spec.request.placement;
        let groups = offers.iter().into_group_map_by(|offer| offer.group(placement));
        let mut spent: HashSet<Group> = HashSet::new();
        let offers = opening_order(&self.spec.request, offers);
        for (position, &first) in offers.iter().enumerate() {
            let key = first.group(placement);
            let Some(group) = groups.get(&key).filter(|_| !spent.contains(&key)) else { continue };
            if self.take(first, self.opening_bid(first, group, goal), group).await? == 0 {
                continue;
            }
            self.top_up(group).await?;
            let held = self.fleet.held_count();
            spent.insert(key);
            let has_other_groups =
                offers.iter().skip(position).any(|offer| !spent.contains(&offer.group(placement)));
            let is_worth_keeping = !self.is_create || held >= self.spec.min_node_count;
            if held >= goal || (!has_other_groups && is_worth_keeping) || self.holds_on() {
                return Ok(());
            }
            self.give_back(group).await?;
        }
        Ok(())
    }

    /// How many to ask of the offer that would decide where the fleet lands.
    fn opening_bid(&self, first: &Offer, group: &[&Offer], goal: u32) -> Bid {
        let wanted = self.vacancies();
        if self.spec.request.placement != Placement::Zone {
            return Bid::any_of(wanted);
        }
        // Earlier offers that are too small by themselves, such as a reservation of three for a fleet of
        // four, still give what they have. The scarce remainder is asked for first.
        let earlier =
            group.iter().take_while(|offer| !std::ptr::eq(**offer, first)).unique_by(|offer| offer.pool());
        let rooms =
            earlier.filter_map(|offer| Some((offer.room().filter(|room| *room < goal)?, offer.hourly())));
        let price = |hourly: Option<f64>| hourly.unwrap_or(f64::INFINITY);
        // They count only as far as the cap pays for them, or the rest would be launched to be given back.
        let mut slack = self.budget().map(|budget| budget - price(first.hourly()) * f64::from(goal));
        let mut spare = 0;
        for hourly in rooms.flat_map(|(room, hourly)| std::iter::repeat_n(hourly, room as usize)) {
            let extra = price(hourly) - price(first.hourly());
            if extra <= 0.0 || slack.is_none_or(|slack| slack >= extra) {
                slack = slack.map(|slack| slack - extra);
                spare += 1;
            }
        }
        let at_most = wanted.saturating_sub(spare).max(1);
        Bid { at_least: goal.saturating_sub(spare).max(1), at_most, ranks_to_leave: wanted - at_most }
    }

    /// Takes what each offer has, in order.
    async fn top_up(&mut self, offers: &[&Offer]) -> Result<(), Halt> {
        for offer in offers {
            // A launch that comes up short does not say why. Only a refusal does.
            while self.vacancies() > 0 && self.take(offer, Bid::any_of(self.vacancies()), offers).await? > 0 {
            }
        }
        Ok(())
    }

    /// While it waits, a fleet keeps nodes that it has paid for anyway, rather than pay for them every round.
    fn holds_on(&self) -> bool {
        let clock = self.clouds.clock;
        let is_paid_for = |node: &Node| {
            let minimum =
                self.clouds.cloud(node.site.cloud).map(|cloud| cloud.minimum_charge(&node.instance_type));
            minimum
                .ok()
                .zip(node.launched_at)
                .is_some_and(|(minimum, launched_at)| clock.now() < launched_at + minimum)
        };
        clock.now() < self.wait_until && self.gained_nodes().any(is_paid_for)
    }

    async fn give_back(&mut self, offers: &[&Offer]) -> Result<(), Halt> {
        for offer in offers.iter().unique_by(|offer| offer.key()) {
            let count = self.gained_from(offer);
            if count > 0 {
                self.attempts.allow_more(offer, count);
                self.attempts
                    .note_setback(offer, format_args!("{} too few, so they were terminated", were(count)));
            }
        }
        Ok(self.undo(self.gained_nodes().cloned().collect()).await?)
    }

    fn gained_from(&self, offer: &Offer) -> u32 {
        let key = offer.key();
        let is_from = |node: &&Node| {
            (&node.site.region, &node.zone.name, &node.instance_type, node.market, &node.reservation_id)
                == (&key.region, &key.zone, &key.instance_type, key.market, &key.reservation_id)
        };
        self.gained_nodes().filter(is_from).count() as u32
    }

    /// Asks one offer, within its room and the budget. Returns how many nodes came up.
    async fn take(&mut self, offer: &Offer, bid: Bid, group: &[&Offer]) -> Result<u32, Halt> {
        let at_least = bid.at_least;
        self.may_continue()?;
        let mut fallbacks =
            self.spec.request.markets.iter().skip_while(|it| **it != Market::Reserved).skip(1);
        if self.attempts.unheard().contains(&Market::Reserved) && fallbacks.any(|it| *it == offer.market) {
            self.attempts.note_setback(offer, "not used, because a reservation may still have room");
            return Ok(0);
        }
        if !self.attempts.may_ask(offer, at_least) {
            return Ok(0);
        }
        let room = offer.room().map_or(u32::MAX, |room| room.saturating_sub(self.attempts.taken(offer)));
        // Once no zone has had all the nodes, no budget is saved for the rest at the cost of a better offer.
        let settles_for_minimum = self.spec.request.placement == Placement::Zone
            && self.fleet.held().next().is_none()
            && at_least == self.spec.min_node_count
            && self
                .budget()
                .zip(offer.hourly())
                .is_some_and(|(budget, price)| price * f64::from(at_least) <= budget);
        let affordable = self.affordable(offer, group).max(if settles_for_minimum { at_least } else { 0 });
        if room.min(affordable) < at_least {
            let why = match (offer.slots(), &offer.quota) {
                _ if room >= at_least => {
                    format!("{} more would break `max_hourly_cost`", counted(at_least, "node"))
                }
                (Some(slots), _) => {
                    format!("has {room} of its {} free, which is too few", counted(slots.total, "slot"))
                }
                (None, Some(quota)) => format!("quota {quota} allows only {} more", counted(room, "node")),
                (None, None) => "has no room".to_owned(),
            };
            if self.attempts.taken(offer) == 0 {
                self.attempts.note_setback(offer, why);
            }
            return Ok(0);
        }
        let gained =
            self.acquire(offer, Bid { at_most: bid.at_most.min(room).min(affordable), ..bid }).await?;
        if gained > 0 {
            self.attempts.note_taken(offer, gained);
            let price =
                offer.hourly().map(|price| format!(" at {}/h each", dollars(price))).unwrap_or_default();
            self.attempts.note(offer, format_args!("launched {}{price}", counted(gained, "node")));
        }
        Ok(gained)
    }

    /// What is left of `max_hourly_cost`.
    pub(super) fn budget(&self) -> Option<f64> {
        Some(
            self.spec.request.max_hourly_cost? + ROUNDING - self.fleet.hourly_cost().unwrap_or(f64::INFINITY),
        )
    }

    /// The most nodes of the offer that leave enough of the budget to get the rest at the group's best price.
    fn affordable(&self, offer: &Offer, group: &[&Offer]) -> u32 {
        let Some(budget) = self.budget() else { return u32::MAX };
        let price = offer.hourly().unwrap_or(f64::INFINITY);
        let others = group.iter().filter(|other| !self.attempts.is_spent(other));
        let cheapest = others.filter_map(|other| other.hourly()).fold(price, f64::min);
        let vacancies = self.vacancies();
        let most_towards = |total: u32| {
            let fits = |count: &u32| {
                f64::from(*count) * price + f64::from(total.saturating_sub(*count)) * cheapest <= budget
            };
            (1..=vacancies).rev().find(fits)
        };
        let at_least = self.spec.min_node_count.saturating_sub(self.fleet.held_count());
        let can_finish = f64::from(vacancies) * cheapest <= budget;
        // An update keeps what it gains, so for it a part is better than nothing.
        most_towards(if can_finish {
            vacancies
        } else if self.is_create {
            at_least
        } else {
            0
        })
        .unwrap_or(0)
    }
}

fn were(count: u32) -> String {
    format!("{} {}", counted(count, "node"), if count == 1 { "was" } else { "were" })
}
