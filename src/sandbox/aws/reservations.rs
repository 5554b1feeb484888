//! Capacity reservations: their life, and which launches may use them.

use super::Ec2;
use super::instance_types::InstanceType;
use super::instances::Market;
use super::launch::Order;
use super::query::{Checked, INVALID, Refusal, require, unknown_id};
use super::tags::Tags;
use crate::clock::{MINUTE, Millis};

pub const STATES: [&str; 13] = [
    "active",
    "pending",
    "scheduled",
    "payment-pending",
    "assessing",
    "delayed",
    "payment-failed",
    "failed",
    "unsupported",
    "cancelling",
    "expired",
    "cancelled",
    "unavailable",
];
const BLOCK_TERMINATION_LEAD: Millis = 30 * MINUTE;

#[derive(Clone, Default)]
pub struct Reservation {
    /// `default`, `capacity-block` or `interruptible`.
    pub kind: &'static str,
    pub instance_type: String,
    pub vcpus: u64,
    pub zone: String,
    pub count: u64,
    pub used_by_others: u64,
    pub owner: String,
    pub matching: &'static str,
    pub tenancy: &'static str,
    pub platform: String,
    pub placement_group: Option<String>,
    pub tags: Tags,
    pub start: Millis,
    pub end: Option<Millis>,
    pub pending_until: Millis,
    /// Overrides the state that the clock gives, once the reservation is no longer pending.
    pub fixed_state: Option<&'static str>,
    /// Made through the API, and so taken from the zone's on-demand capacity.
    pub is_from_pool: bool,
    pub is_forgotten: bool,
    pub is_wound_up: bool,
}

impl Reservation {
    pub fn new(kind: &InstanceType, zone: String, owner: &str, now: Millis) -> Self {
        Self {
            kind: "default",
            instance_type: kind.name.clone(),
            vcpus: kind.vcpus,
            zone,
            count: 1,
            owner: owner.into(),
            matching: "targeted",
            tenancy: "default",
            platform: "Linux/UNIX".into(),
            start: now,
            ..Self::default()
        }
    }

    pub fn is_block(&self) -> bool {
        self.kind == "capacity-block"
    }

    fn market(&self) -> Market {
        match self.kind {
            "capacity-block" => Market::CapacityBlock,
            "interruptible" => Market::Interruptible,
            _ => Market::OnDemand,
        }
    }

    pub fn state(&self, now: Millis) -> &'static str {
        match self.fixed_state {
            _ if now < self.pending_until => "pending",
            Some(state) => state,
            None if self.end.is_some_and(|end| end <= now) => "expired",
            None if now < self.start => "scheduled",
            None => "active",
        }
    }

    /// Whether it holds capacity, now or later.
    pub fn is_live(&self, now: Millis) -> bool {
        matches!(
            self.state(now),
            "active" | "pending" | "scheduled" | "assessing" | "delayed" | "payment-pending"
        )
    }

    /// When it let go of its instances, if it has.
    pub fn wind_up_time(&self, now: Millis) -> Option<Millis> {
        let lead = if self.is_block() { BLOCK_TERMINATION_LEAD } else { 0 };
        let by_clock = self.end.map(|end| end - lead).filter(|time| *time <= now);
        by_clock.or((!self.is_live(now)).then_some(now))
    }

    /// The first attribute in which a launch differs.
    fn mismatch(&self, order: &Order, zone: &str) -> Option<&'static str> {
        let attributes = [
            ("instance type", self.instance_type == order.kind.name),
            ("Availability Zone", self.zone == zone),
            ("platform", self.platform == order.settings.platform),
            ("tenancy", self.tenancy == order.settings.tenancy),
            (
                "placement group",
                self.placement_group.is_none() || self.placement_group == order.placement_group,
            ),
        ];
        attributes.into_iter().find(|(_, is_equal)| !is_equal).map(|(name, _)| name)
    }
}

pub fn unknown_reservation(id: &str) -> Refusal {
    unknown_id("InvalidCapacityReservationId", "cr", id)
}

impl Ec2<'_> {
    pub fn reservation(&self, id: &str) -> Checked<&Reservation> {
        self.own.reservations.get(id).filter(|it| !it.is_forgotten).ok_or_else(|| unknown_reservation(id))
    }

    /// The reservations that a launch would fill, each with its free slots.
    pub fn usable_reservations<'s>(&'s self, order: &'s Order, zone: &str) -> Checked<Vec<(&'s str, u64)>> {
        if let Some(id) = &order.settings.reservation_target {
            let reservation = self.reservation(id)?;
            self.check_target(id, reservation, order, zone)?;
            return Ok(vec![(id, self.own.free_slots(id, reservation))]);
        }
        if order.market != Market::OnDemand || order.settings.reservation_preference == Some("none") {
            return Ok(Vec::new());
        }
        let open = self.own.reservations.iter().filter(|(_, it)| {
            let is_open = it.matching == "open" && it.market() == Market::OnDemand && !it.is_forgotten;
            is_open && it.state(self.now) == "active" && it.mismatch(order, zone).is_none()
        });
        Ok(open.map(|(id, reservation)| (id.as_str(), self.own.free_slots(id, reservation))).collect())
    }

    fn check_target(&self, id: &str, reservation: &Reservation, order: &Order, zone: &str) -> Checked<()> {
        require(
            reservation.market() == order.market,
            INVALID,
            "The market type (purchasing) option is not valid.",
        )?;
        if let Some(attribute) = reservation.mismatch(order, zone) {
            let message =
                format!("The {attribute} of the request does not match that of Capacity Reservation {id}.");
            return Err(Refusal::invalid(message));
        }
        let state = reservation.state(self.now);
        let code = match state {
            "active" if reservation.wind_up_time(self.now).is_none() => return Ok(()),
            "active" | "unavailable" => "InvalidCapacityReservationState.Unavailable",
            _ if reservation.is_live(self.now) => "InvalidCapacityReservationState.PendingActivation",
            _ => "ReservationCapacityExceeded",
        };
        Err(Refusal::new(
            code,
            format!("Capacity Reservation {id} takes no instances now. Its state is {state}."),
        ))
    }
}
