//! What is known of one instance type in one zone.

use std::time::Duration;

use jiff::Timestamp;
use model::catalog::CloudName;
use model::cloud::{CloudError, Fault};
use serde::{Deserialize, Serialize};

/// How far another process's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// In the order in which one stands for several. It is displayed in words for people.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Available,
    Untested,
    Skipped,
    #[strum(to_string = "no capacity")]
    NoCapacity,
    Quota,
    Denied,
    #[strum(to_string = "not reservable")]
    Unsupported,
    Error,
    #[strum(to_string = "not offered")]
    NotOffered,
}

impl Status {
    pub fn speaks_of_capacity(self) -> bool {
        matches!(self, Self::Available | Self::NoCapacity)
    }

    pub fn is_no(self) -> bool {
        matches!(self, Self::NoCapacity | Self::Quota | Self::NotOffered)
    }

    /// What a call that failed, and was no refusal, leaves us with.
    pub(crate) fn after(error: &CloudError) -> Self {
        if matches!(error.fault, Fault::Denied | Fault::RegionClosed) { Self::Denied } else { Self::Error }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Reservation,
    CapacityReport,
    Quota,
    Offerings,
}

/// Users' scripts read this as JSON, and the cache stores it so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cloud: CloudName,
    pub region: String,
    /// None when the region's zones could not be listed.
    pub zone: Option<String>,
    /// None when nothing could be listed, and the catalog has no type that matches.
    pub instance_type: Option<String>,
    pub node_count: u32,
    pub status: Status,
    pub evidence: Evidence,
    pub detail: String,
    pub checked_at: Timestamp,
}

impl Finding {
    /// An answer from the future is never fresh: it would stay so for too long.
    pub fn is_fresh(&self, now: Timestamp, max_age: Duration) -> bool {
        let age = now.duration_since(self.checked_at);
        if age.is_negative() {
            !max_age.is_zero() && age.unsigned_abs() <= CLOCK_SKEW
        } else {
            age.unsigned_abs() < max_age
        }
    }

    pub(crate) fn subject(&self) -> (CloudName, &str, Option<&str>, Option<&str>) {
        (self.cloud, &self.region, self.instance_type.as_deref(), self.zone.as_deref())
    }

    /// Room for four is room for two, and no room for two is none for four.
    pub(crate) fn settles(&self, node_count: u32) -> bool {
        match self.status {
            Status::Available => node_count <= self.node_count,
            Status::NoCapacity => node_count >= self.node_count,
            _ => false,
        }
    }

    /// The same subject, with another answer.
    pub(crate) fn saying(&self, status: Status, evidence: Evidence, detail: impl Into<String>) -> Self {
        Self { status, evidence, detail: detail.into(), ..self.clone() }
    }

    pub(crate) fn at(self, now: Timestamp) -> Self {
        Self { checked_at: Timestamp::from_second(now.as_second()).unwrap_or(now), ..self }
    }
}
