//! `gpu_reservation`: one reservation on either cloud.

use std::collections::BTreeMap;

use arguments::reader::Reader;
use arguments::selection::{read_locations, reservation_id};
use async_trait::async_trait;
use engine::offers::{Location, Reason, ReservationLookup};
use engine::survey::sites_of;
use itertools::Itertools;
use model::cloud::{Reservation, Slots};
use plugin::schema::{BlockBuilder, block, map, number, object, string};
use plugin::{Call, Outcome, Value, ValueExt};
use serde_json::json;
use tf_provider::{AttributePath, Diagnostic};

use super::Source;
use super::places::{places, search_block};
use crate::settings::Settings;

pub struct OneReservation;

#[async_trait]
impl Source for OneReservation {
    type Arguments = (String, Vec<Location>);

    fn block(&self) -> BlockBuilder {
        block("An AWS capacity reservation or Capacity Block, or an OCI capacity reservation. Free and read-only.")
            .required("id", string(), "`cr-…` or `ocid1.capacityreservation.…`. It is an error if no region has it.")
            .repeated("location", search_block())
            .computed("kind", string(), "`capacity_reservation`, `capacity_block` or `interruptible`.")
            .computed("state", string(), "`scheduled`, `active`, `unavailable`, `expired`, `cancelled` or `failed`.")
            .computed("cloud", string(), "`aws` or `oci`.")
            .computed("region", string(), "The region that holds it.")
            .computed("zone", string(), "Its zone or availability domain, as its owner names it.")
            .computed("instance_type", string(), "Null for an OCI reservation of several shapes; see `by_instance_type`.")
            .computed("total_nodes", number(), "How many nodes it holds, of all types.")
            .computed("free_nodes", number(), "How many of those can be launched now.")
            .computed(
                "by_instance_type",
                map(object([("total_nodes", number()), ("free_nodes", number())])),
                "The same figures for each instance type.",
            )
            .computed("starts_at", string(), "When it begins or began, where the cloud says.")
            .computed(
                "usable_until",
                string(),
                "When it ends, or for a Capacity Block when the cloud starts to terminate its nodes. Null for no end.",
            )
    }

    fn arguments(&self, reader: &Reader<'_>) -> Self::Arguments {
        let id = reader.checked("id", |text: String| reservation_id(&text));
        (id.unwrap_or_default(), read_locations(reader))
    }

    async fn answer(&self, _call: &Call, settings: &Settings, arguments: Self::Arguments) -> Outcome<Value> {
        let ((id, locations), clouds) = (arguments, settings.clouds()?);
        let (summary, detail) =
            match clouds.reservation(&id, &sites_of(&places(clouds, &locations).await?)).await {
                ReservationLookup::Found(found) => return Ok(attributes(&found)),
                ReservationLookup::Absent(searched) if searched.is_empty() => (
                    "Reservation on another cloud",
                    format!("{id} is on a cloud that has no region here. Add a `location` block for it."),
                ),
                ReservationLookup::Absent(searched) => (
                    "Reservation not found",
                    format!("{id} was {}.", Reason::ReservationNotFound { searched }),
                ),
                ReservationLookup::Unknown(site, error) => (
                    "Could not look up the reservation",
                    format!("{id} may be in {site}, which did not say: {}", error.with_remedy()),
                ),
            };
        Err(Diagnostic::new(summary, detail, AttributePath::new("id")))
    }
}

fn attributes(reservation: &Reservation) -> Value {
    let sum = |count: fn(&Slots) -> u32| reservation.slots.values().map(count).fold(0, u32::saturating_add);
    let by_type: BTreeMap<_, _> = (reservation.slots.iter())
        .map(|(name, slots)| (name, json!({ "total_nodes": slots.total, "free_nodes": slots.free })))
        .collect();
    Value::of(&json!({
        "kind": reservation.kind,
        "state": reservation.state,
        "cloud": reservation.site.cloud,
        "region": reservation.site.region,
        "zone": reservation.zone.name,
        "instance_type": reservation.slots.keys().exactly_one().ok(),
        "total_nodes": sum(|slots| slots.total),
        "free_nodes": sum(|slots| slots.free),
        "by_instance_type": by_type,
        "starts_at": reservation.starts_at,
        "usable_until": reservation.usable_until,
    }))
}
