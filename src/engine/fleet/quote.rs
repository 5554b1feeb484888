//! What a plan says of the offers that a launch would ask: their prices, and what may stand in the way.

use std::time::Duration;

use itertools::Itertools;
use model::catalog::{Catalog, CloudName};
use model::cloud::{Market, ReservationState};
use model::text::{counted, dollars, hourly, printable, some_of};

use super::{Preview, Spec};
use crate::offers::{Need, Offer, Placement, PriceSource};
use crate::survey::Clouds;

pub(super) const FALLBACKS_SHOWN: usize = 5;

/// Offers of one type and market in one region.
pub(super) fn priced(offers: &[&Offer]) -> String {
    let Some(first) = offers.first() else { return String::new() };
    let zones = offers.iter().map(|offer| &offer.zone.name).unique().join(", ");
    let label = first.to_string().replacen(&first.zone.name, &zones, 1);
    let price = match first.price {
        Some(price) if price.source == PriceSource::Prepaid => "prepaid".to_owned(),
        Some(price) if price.source == PriceSource::Catalog => {
            format!("{} a node at list price", hourly(Some(price.hourly)))
        }
        Some(price) if offers.iter().all(|offer| offer.price == first.price) => {
            format!("{} a node", hourly(Some(price.hourly)))
        }
        Some(price) => format!("from {} a node", hourly(Some(price.hourly))),
        None => hourly(None),
    };
    format!("{label}, {price}")
}

/// The least and the most that the whole fleet may come to. None when no offer has a price.
pub(super) fn cost_range(spec: &Spec, offers: &[Offer], need: &Need) -> Option<(f64, f64)> {
    let held = need.held_cost()?;
    let low = offers.iter().filter_map(Offer::hourly).min_by(f64::total_cmp)?;
    let high = offers.iter().map(|offer| offer.hourly().unwrap_or(f64::INFINITY)).max_by(f64::total_cmp)?;
    let most =
        (held + high * f64::from(need.wanted)).min(spec.request.max_hourly_cost.unwrap_or(f64::INFINITY));
    let least = held + low * f64::from(affordable(spec, offers, need));
    Some((least, if high > low { most.max(least) } else { least }))
}

/// How many of the wanted nodes fit under the cap at the best price.
pub(super) fn affordable(spec: &Spec, offers: &[Offer], need: &Need) -> u32 {
    let best = offers.iter().filter_map(Offer::hourly).min_by(f64::total_cmp).filter(|price| *price > 0.0);
    match (spec.request.max_hourly_cost, need.held_cost(), best) {
        (Some(cap), Some(held), Some(price)) => need.wanted.min(((cap - held) / price + 1e-6) as u32),
        _ => need.wanted,
    }
}

/// What may stand in the way now, but may change before the launch.
pub(super) fn caveats(change: &Preview<'_>, offers: &[Offer], need: &Need) -> Vec<String> {
    let freed = if change.terminates.is_empty() && change.makes_way.is_empty() {
        ""
    } else {
        " The nodes that go first may free some."
    };
    let mut caveats = Vec::new();
    for offer in offers.iter().unique_by(|offer| offer.pool()).take(FALLBACKS_SHOWN) {
        let is_whole = change.spec.request.placement == Placement::Zone;
        match (offer.slots(), &offer.reservation, offer.quota_left(), &offer.quota) {
            (Some(slots), Some(reservation), ..)
                if slots.free < need.wanted.min(slots.total)
                    && reservation.state == ReservationState::Active =>
            {
                let total = counted(slots.total, "slot");
                caveats.push(format!(
                    "Reservation {} has {} of its {total} free now.{freed}",
                    reservation.id, slots.free
                ));
            }
            (.., Some(left), Some(quota)) if left < if is_whole { need.wanted } else { 1 } => {
                let room = counted(left, "more node");
                caveats.push(format!("Quota {quota} in {} has room for {room} now.{freed}", offer.site));
            }
            _ => {}
        }
    }
    let settings = &change.spec.request.settings;
    let loses_address = |offer: &Offer| {
        offer.hardware.kubernetes_resources.get("vpc.amazonaws.com/efa").is_some_and(|count| *count > 1.0)
            && offer.subnets.iter().flatten().any(|subnet| subnet.public_by_default)
    };
    if settings.rdma && settings.public_ip.is_none() && offers.iter().any(loses_address) {
        caveats.push(
            "With `rdma` a node has several network interfaces and gets no public address, although its subnet \
             would have given one. It needs a NAT gateway to reach the internet."
                .to_owned(),
        );
    }
    caveats
}

/// Oracle's list is undated, so a shape that it lacks is still tried.
pub(super) fn unlisted_preemptible(catalog: &Catalog, offers: &[Offer]) -> Option<String> {
    let preemptible =
        offers.iter().filter(|offer| offer.site.cloud == CloudName::Oci && offer.market == Market::Spot);
    let shapes = preemptible.map(|offer| &offer.hardware.name).unique();
    let unlisted = some_of(shapes.filter(|name| !catalog.supports_preemptible(name)));
    (!unlisted.is_empty()).then(|| {
        format!("Oracle does not list {unlisted} as preemptible, so OCI may refuse `spot` at launch.")
    })
}

/// Of the first offer that is billed for longer than a node takes to start.
pub(super) fn minimum_charge(clouds: &Clouds, spec: &Spec, offers: &[Offer]) -> Option<String> {
    let (offer, minimum) = offers.iter().find_map(|offer| {
        let minimum = clouds.cloud(offer.site.cloud).ok()?.minimum_charge(&offer.hardware.name);
        (minimum > Duration::from_mins(1)).then_some((offer, minimum))
    })?;
    let cost = offer.hourly().map(|price| format!(" ({})", dollars(price * minimum.as_secs_f64() / 3600.0)));
    let held = if spec.wait_for_capacity.is_zero() {
        ""
    } else {
        " While the apply waits, it holds each for that long."
    };
    Some(format!(
        "Minimum charge: a {} is billed for {} minutes{}, however soon it is terminated.{held}",
        printable(&offer.hardware.name),
        minimum.as_secs() / 60,
        cost.unwrap_or_default(),
    ))
}
