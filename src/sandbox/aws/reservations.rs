//! A capacity reservation's life.

use super::instance_types::InstanceType;
use super::instances::Market;
use crate::clock::{MINUTE, Millis};
use crate::cloud::Tags;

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

    pub fn market(&self) -> Market {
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
}
