//! What reservations, quotas and the cost cap allow a group of offers in all.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::ReservationState;

use super::{Group, Held, Need, Offer, PriceSource, Reason, Request};

/// How many of the fleet's nodes already draw on the offer's reservation or quota.
fn held_in(offer: &Offer, held: &[Held]) -> u32 {
    let draws = |node: &&Held| match (&offer.reservation, &offer.quota) {
        (Some(reservation), _) => node.reservation_id.as_ref() == Some(&reservation.id),
        (None, quota) => {
            let zone = quota.as_ref().and_then(|quota| quota.zone.as_ref());
            node.site == offer.site
                && node.market == offer.market
                && zone.is_none_or(|zone| *zone == node.zone)
        }
    };
    held.iter().filter(|node| node.instance_type == offer.hardware.name).filter(draws).count() as u32
}

pub(super) fn ceiling(offer: &Offer, held: &[Held]) -> Option<u32> {
    let whole = match (&offer.reservation, offer.slots()) {
        // A reservation that has yet to begin may show a size of zero.
        (Some(reservation), Some(slots))
            if reservation.state == ReservationState::Scheduled && slots.total == 0 =>
        {
            return None;
        }
        (_, Some(slots)) => slots.total,
        (_, None) => (offer.quota_use?.limit / offer.quota.as_ref()?.per_node) as u32,
    };
    Some(whole.saturating_sub(held_in(offer, held)))
}

fn by_group<'a>(request: &Request, offers: &'a [Offer]) -> HashMap<Group, Vec<&'a Offer>> {
    offers.iter().into_group_map_by(|offer| offer.group(request.placement))
}

/// Rejects an offer that can add nothing, or whose whole group cannot reach the need.
pub(super) fn too_small(
    request: &Request,
    need: &Need,
    offers: &[Offer],
) -> impl Fn(&Offer) -> Option<Reason> + use<> {
    let total = |group: Vec<&Offer>| {
        let ceilings = group.iter().map(|offer| (offer.pool(), offer.ceiling.unwrap_or(u32::MAX)));
        ceilings.into_grouping_map().max().into_values().fold(0, u32::saturating_add)
    };
    let totals: HashMap<_, _> =
        by_group(request, offers).into_iter().map(|(key, group)| (key, total(group))).collect();
    let (placement, need) = (request.placement, need.clone());
    move |offer| {
        let at_least = need.at_least.max(1);
        if offer.ceiling? > 0 && totals.get(&offer.group(placement)).is_some_and(|total| *total >= at_least) {
            return None;
        }
        let needed = at_least + held_in(offer, &need.held);
        if let Some(slots) = offer.slots() {
            return Some(Reason::ReservationTooSmall { total: slots.total, needed });
        }
        let quota = offer.quota.clone()?;
        Some(Reason::QuotaLimit {
            limit: offer.quota_use?.limit,
            needed: f64::from(needed) * quota.per_node,
            quota,
        })
    }
}

/// Rejects an offer when even the cheapest fleet with one node of it breaks the cap. All must have prices.
pub(super) fn too_dear(
    request: &Request,
    need: &Need,
    offers: &[Offer],
) -> impl Fn(&Offer) -> Option<Reason> + use<> {
    let cheapest_first = |group: Vec<&Offer>| {
        let prices =
            group.into_iter().filter_map(|offer| Some((offer.hourly()?, offer.ceiling, offer.pool())));
        prices.sorted_by_key(|(price, ..)| *price).collect::<Vec<_>>()
    };
    let groups: HashMap<_, _> =
        by_group(request, offers).into_iter().map(|(key, group)| (key, cheapest_first(group))).collect();
    let (placement, budget, at_least) = (request.placement, need.budget(request), need.at_least);
    move |offer| {
        let (cap, price) = (budget.cap?, offer.price?);
        let (mut budget, mut left) = (budget.after(1, Some(price.hourly)), at_least.saturating_sub(1));
        for (price, ceiling, pool) in groups.get(&offer.group(placement))? {
            if left == 0 {
                break;
            }
            let room = ceiling.map_or(left, |ceiling| ceiling.saturating_sub((*pool == offer.pool()).into()));
            let taken = room.min(left);
            (budget, left) = (budget.after(taken, Some(*price)), left - taken);
        }
        let (budget, is_list_price) =
            (budget.after(left, Some(price.hourly)), price.source == PriceSource::Catalog);
        let over = |cheapest| Reason::OverBudget { cheapest, cap, is_list_price };
        (!budget.is_kept()).then(|| budget.spent.map_or(Reason::HeldPriceUnknown, over))
    }
}
