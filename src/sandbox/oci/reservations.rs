//! Capacity reservations.

use serde_json::{Value, json};

use super::details::Details;
use super::holdings::{Holdings, Meter};
use super::layout::{Reservation, Slots};
use super::refusal::{Answer, Checked, Refusal, Success, require};
use super::state::Api;
use crate::cloud::Tags;

pub const STATES: [&str; 6] = ["ACTIVE", "CREATING", "UPDATING", "MOVING", "DELETING", "DELETED"];

/// The place that a launch takes in a reservation.
pub struct Slot {
    pub reservation: String,
    pub index: usize,
    pub fault_domain: Option<&'static str>,
}

impl Slots {
    pub fn new(shape: String) -> Self {
        Self { shape, fault_domain: None, count: 1, used_by_others: 0 }
    }
}

impl Reservation {
    pub fn new(zone: u8, shape: String) -> Self {
        let (slots, name) = (vec![Slots::new(shape)], "reservation".into());
        Self { zone, slots, is_default: false, state: "ACTIVE", compartment: None, name, tags: Tags::new() }
    }

    /// Each part, and how much of it is used.
    pub fn usage<'a>(&'a self, id: &'a str, own: &'a Holdings) -> impl Iterator<Item = (&'a Slots, u64)> {
        self.slots.iter().enumerate().map(move |(index, slots)| {
            (slots, slots.used_by_others + own.used(&Meter::Slots { reservation: id.into(), index }))
        })
    }

    /// Reserved and used, over all shapes.
    pub fn totals(&self, id: &str, own: &Holdings) -> (u64, u64) {
        self.usage(id, own).fold((0, 0), |(count, total), (slots, used)| (count + slots.count, total + used))
    }
}

impl<'a> Api<'a> {
    fn reservations(&self) -> impl Iterator<Item = (&'a String, &'a Reservation)> {
        self.layout.reservations.iter().filter(|_| self.is_main())
    }

    fn reservation(&self, id: &str) -> Option<&'a Reservation> {
        self.layout.reservations.get(id).filter(|_| self.is_main())
    }

    pub fn reserved_slot(
        &self,
        details: &Details,
        zone: u8,
        fault_domain: Option<&str>,
    ) -> Checked<Option<Slot>> {
        // Oracle asks for the same fault domain, and does not promise to pick it for a launch that names none.
        let suits = |slots: &Slots| {
            slots.shape == details.shape && slots.fault_domain.is_none_or(|own| Some(own) == fault_domain)
        };
        let free_slot = |id: &str, reservation: &Reservation| {
            let mut parts = reservation.usage(id, self.own).enumerate();
            let (index, (slots, _)) = parts.find(|(_, (slots, used))| suits(slots) && *used < slots.count)?;
            Some(Slot { reservation: id.into(), index, fault_domain: slots.fault_domain })
        };
        let Some(id) = details.named_reservation() else {
            if details.capacity_reservation_id.is_some() || details.preemptible_instance_config.is_some() {
                return Ok(None);
            }
            let mut defaults = self
                .reservations()
                .filter(|(_, it)| it.is_default && it.zone == zone && it.state == "ACTIVE");
            return Ok(defaults.find_map(|(id, reservation)| free_slot(id, reservation)));
        };
        let reservation =
            self.reservation(id).filter(|it| it.state != "DELETED").ok_or_else(|| Refusal::related(id))?;
        if reservation.state != "ACTIVE" {
            let message = format!("Capacity reservation {id} is {}", reservation.state);
            return Err(Refusal::new("IncorrectState", message));
        }
        require(
            reservation.zone == zone,
            format!("Capacity reservation {id} is in another availability domain"),
        )?;
        let message =
            format!("Capacity reservation {id} has no configuration for this shape and fault domain");
        require(reservation.slots.iter().any(suits), message)?;
        let full =
            || Refusal::invalid(format!("Capacity reservation {id} has no unused capacity for this shape"));
        free_slot(id, reservation).ok_or_else(full).map(Some)
    }

    fn summarize(&self, id: &str, reservation: &Reservation) -> Value {
        let (reserved, used) = reservation.totals(id, self.own);
        json!({
            "id": id,
            "compartmentId": reservation.compartment.as_deref().unwrap_or(self.tenancy),
            "availabilityDomain": self.zone_name(reservation.zone),
            "displayName": reservation.name,
            "lifecycleState": reservation.state,
            "isDefaultReservation": reservation.is_default,
            "reservedInstanceCount": reserved,
            "usedInstanceCount": used,
            "freeformTags": reservation.tags,
            "definedTags": {},
            "timeCreated": "2025-01-01T00:00:00.000Z",
        })
    }

    pub fn get_reservation(&self) -> Answer {
        let id = &self.request.id;
        let reservation = self.reservation(id).ok_or_else(Refusal::not_found)?;
        let configs = reservation.usage(id, self.own).map(|(slots, used)| {
            json!({
                "instanceShape": slots.shape,
                "faultDomain": slots.fault_domain,
                "reservedCount": slots.count,
                "usedCount": used,
                "clusterConfig": null,
            })
        });
        let mut item = self.summarize(id, reservation);
        item["instanceReservationConfigs"] = configs.collect();
        Ok(Success::json(item))
    }

    pub fn list_reservations(&self) -> Answer {
        let (compartment, zone) = (self.compartment()?, self.zone_filter()?);
        let wanted = self.reservations().filter(|(_, it)| {
            it.compartment.as_deref().unwrap_or(self.tenancy) == compartment
                && zone.is_none_or(|zone| zone == it.zone)
                && self.request.wants("displayName", Some(&it.name))
                && self.request.wants_state(it.state)
        });
        self.page_of(wanted, |(id, reservation)| self.summarize(id, reservation))
    }
}
