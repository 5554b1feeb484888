//! The executor: takes a fleet from what state holds to what was declared.
//!
//! A [`goal`] says where to get to, and the [`ledger`] holds what is known. From those two, [`next`] picks an action
//! without making a call. The [`driver`] performs it, and [`record`] writes down how it went.

mod action;
mod attempts;
mod bids;
mod driver;
mod goal;
mod ledger;
mod next;
mod record;
mod report;
mod rolling;
mod round;
mod seating;
#[cfg(test)]
mod tests;

use tokio_util::sync::CancellationToken;

use self::driver::run;
use super::{Fleet, FleetError, ID_PREFIX, Notice, Renewals, Spec};
use crate::survey::Clouds;

/// What an apply is given from outside.
pub struct Context<'a> {
    pub clouds: &'a Clouds,
    pub cancel: &'a CancellationToken,
    /// Random, and never used by another apply. The fleet's ID and every token derive from it.
    pub nonce: String,
    /// False to ask the cloud even where its quota figures say no.
    pub reads_quotas: bool,
    /// Told what exists whenever that changes, in case an update does not get to return it.
    pub checkpoint: &'a (dyn Fn(&Fleet) + Sync),
}

impl Context<'_> {
    fn fleet_id(&self) -> String {
        format!("{ID_PREFIX}{:.16}", self.nonce)
    }
}

#[derive(Debug)]
pub struct Applied {
    /// What state must hold. None after a destroy or a failed create, and for an update that changed nothing.
    pub fleet: Option<Fleet>,
    pub warnings: Vec<Notice>,
    pub errors: Vec<FleetError>,
}

/// An error would taint whatever is returned, and the next apply would terminate it. So a create that fails
/// returns nothing: it undoes itself, or leaves its nodes for the next one, as a kill does.
pub async fn create(context: &Context<'_>, spec: &Spec) -> Applied {
    let (name, tags) = (spec.name.clone(), spec.request.tags.clone());
    let fleet = Fleet { id: context.fleet_id(), name, tags, ..Fleet::default() };
    run(context, None, spec, fleet, Renewals::new()).await
}

/// `before` is the configuration that state holds, and `fleet` its nodes. Whatever happens, it returns its progress.
/// It renews the nodes that the plan's `renewals` name, and no others.
pub async fn update(
    context: &Context<'_>,
    before: &Spec,
    spec: &Spec,
    fleet: Fleet,
    renewals: Renewals,
) -> Applied {
    let id = if fleet.has_id() { fleet.id.clone() } else { context.fleet_id() };
    let needs_labels = fleet.needs_labels || fleet.tags != spec.request.tags;
    run(context, Some(before), spec, Fleet { id, needs_labels, is_as_imported: false, ..fleet }, renewals)
        .await
}
