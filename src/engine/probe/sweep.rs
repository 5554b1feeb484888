//! Cancels the trial reservations that a killed probe left behind, and no others.

use std::fmt;

use futures::future::join_all;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use model::cloud::probe::{Hold, Prober, Trials};
use model::cloud::{CloudError, CloudResult, Site};
use model::text::printable;

use super::release::release;
use crate::survey::Clouds;

/// Longer than a probe keeps trying to cancel a reservation.
const LEAK_AGE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default)]
pub struct Swept {
    pub leaks: Vec<Leak>,
    /// The regions whose reservations could not be listed.
    pub unread: Vec<(Site, CloudError)>,
}

/// A trial reservation that was found alive.
#[derive(Clone, Debug)]
pub struct Leak {
    pub site: Site,
    pub hold: Hold,
    pub fate: Fate,
    cancel_command: String,
}

impl Leak {
    pub(super) fn new(trials: &dyn Trials, site: &Site, hold: Hold, fate: Fate) -> Self {
        Self {
            site: site.clone(),
            cancel_command: trials.cancel_command(site, &printable(&hold.id)),
            hold,
            fate,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Cancelled,
    /// A running probe may still own it, until this time.
    TooYoung(Option<Timestamp>),
    Stuck(CloudError),
}

impl fmt::Display for Leak {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [id, name, zone] =
            [&self.hold.id, &self.hold.instance_type, &self.hold.zone].map(|it| printable(it));
        write!(out, "Trial reservation {id} ({name} in {zone}) ")?;
        match &self.fate {
            Fate::Cancelled => write!(out, "was left by an earlier probe, and is now cancelled."),
            Fate::TooYoung(None) => write!(out, "may belong to a running probe, and is left alone."),
            Fate::TooYoung(Some(until)) => {
                write!(out, "may belong to a running probe, and is left alone until {until}.")
            }
            Fate::Stuck(error) => write!(
                out,
                "could not be cancelled, and is billed until it ends: {}\nTo cancel it, run:\n  {}",
                error.with_remedy(),
                self.cancel_command
            ),
        }
    }
}

/// Sites on a cloud without trial reservations are passed over.
pub async fn sweep(clouds: &Clouds, sites: &[Site]) -> Swept {
    let regions = sites.iter().unique_by(|site| (site.cloud, &site.region));
    let sweeps = regions.filter_map(|site| match clouds.cloud(site.cloud).ok()?.prober()? {
        Prober::Trials(trials) => {
            Some(async move { (site, sweep_region(trials, site, clouds.clock.now()).await) })
        }
        Prober::Reports(_) => None,
    });
    let mut swept = Swept::default();
    for (site, outcome) in join_all(sweeps.collect::<Vec<_>>()).await {
        match outcome {
            Ok(leaks) => swept.leaks.extend(leaks),
            Err(error) => swept.unread.push((site.clone(), error)),
        }
    }
    swept
}

async fn sweep_region(trials: &dyn Trials, site: &Site, now: Timestamp) -> CloudResult<Vec<Leak>> {
    let mut holds = trials.holds(site).await?;
    holds.retain(|hold| hold.state.is_live());
    let swept = holds.into_iter().map(|mut hold| async move {
        let fate = match hold.created_at.and_then(|created| created.checked_add(LEAK_AGE).ok()) {
            Some(due) if due <= now => {
                release(trials, site, &mut hold).await.map_or_else(Fate::Stuck, |()| Fate::Cancelled)
            }
            due => Fate::TooYoung(due),
        };
        Leak::new(trials, site, hold, fate)
    });
    Ok(join_all(swept).await)
}
