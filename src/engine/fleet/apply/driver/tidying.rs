//! A run's last looks: for nodes outside state, and for what the fleet made and no longer uses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use model::cloud::{InstanceQuery, Note, Site};
use tokio::time::timeout;

use super::Driver;
use crate::fleet::belongings::{Estate, Settlement, may_still_have_any, unaddressed};
use crate::fleet::discover::find_around;
use crate::fleet::release::remove_fabric;
use crate::fleet::topology::locate;
use crate::fleet::waiting::Grace;
use crate::fleet::{FleetError, examine};
use crate::survey::{resolved, sites_of};

/// Enough for the topology of the largest fleet, at one call a second.
const EXAMINATION: Duration = Duration::from_mins(3);

impl Driver<'_> {
    /// Listings lag, so an update that launched looks once more. A create has just done so.
    pub(super) async fn tell_of_strays(&mut self) {
        let ledger = &mut self.ledger;
        let has_doubts = self.goal.may_launch() || ledger.base.may_have_strays;
        if self.goal.is_all_or_nothing() {
            ledger.tell_of_strays(ledger.loose().cloned().collect());
        } else {
            let mut listed: BTreeMap<_, _> = ledger
                .entries
                .iter()
                .filter_map(|(id, entry)| Some((id.clone(), entry.seen.clone()?)))
                .collect();
            ledger.base.may_have_strays = false;
            if has_doubts || ledger.held_count() == 0 {
                let (sites, name) = (ledger.base.sites.iter().cloned().collect_vec(), &self.goal.spec.name);
                let look =
                    find_around(self.clouds, &sites, InstanceQuery::FleetName(name), &mut self.outages);
                let look =
                    self.context.cancel.run_until_cancelled(self.limits.within(Grace::Tidying, look)).await;
                let found = look.and_then(Result::ok).map(|search| search.instances);
                ledger.base.may_have_strays = found.is_none() || !self.outages.0.is_empty();
                listed.extend(found.into_iter().flatten().map(|it| (it.id.clone(), it)));
            }
            ledger.tell_of_strays(listed.into_values().collect());
            self.is_clear = !ledger.base.may_have_strays;
        }
        ledger.base.may_have_strays |= has_doubts && ledger.fleet().is_unsettled();
    }

    pub(super) async fn examine(&mut self) {
        let (spec, mut fleet) = (self.goal.spec, self.ledger.fleet());
        let has_moved = spec.request.settings.rdma && self.ledger.gained().next().is_some();
        let look = async {
            if has_moved {
                locate(self.clouds, &mut fleet).await;
            }
            Ok::<_, FleetError>(if spec.health.is_some() {
                examine(self.clouds, &mut fleet).await
            } else {
                None
            })
        };
        // A create's mark is still to come, and matters more.
        let look = self
            .context
            .cancel
            .run_until_cancelled(timeout(EXAMINATION, self.limits.within(Grace::LastLook, look)))
            .await;
        self.ledger.warnings.extend(look.and_then(|it| it.ok()?.ok()?));
        for node in fleet.nodes.into_values().flatten() {
            self.ledger.amend(&node.id.clone(), |entry| entry.node = node);
        }
    }

    pub(super) async fn settle_belongings(&mut self) {
        let (fleet, request) = (self.ledger.fleet_ahead(), resolved(&self.goal.spec.request, &self.places));
        // The nodes of a create that has failed are owed nothing.
        let seen =
            self.ledger.seated().filter(|_| self.ledger.is_stored).filter_map(|entry| entry.seen.clone());
        let (seen, dismissed) = (seen.map(|it| (it.id.clone(), it)).collect(), self.ledger.dismissed());
        let own = self.goal.is_all_or_nothing().then(|| self.ledger.entries.keys().cloned().collect());
        let estate = Estate {
            clouds: self.clouds,
            request: &request,
            fleet: &fleet,
            seen: &seen,
            dismissed: &dismissed,
            own: own.as_ref(),
        };
        let (sites, tags) = (self.outages.others(fleet.sites.iter().cloned()), self.marked_tags());
        let settling = async { Ok(estate.settle(&sites, &tags, self.context.cancel).await) };
        let settlement = self.limits.within(Grace::Tidying, settling).await;
        let Settlement { given, in_use, failure } =
            settlement.unwrap_or_else(|error| Settlement { failure: Some(error), ..Settlement::default() });
        let ledger = &mut self.ledger;
        given.into_iter().for_each(|(id, address)| ledger.amend(&id, |entry| entry.node.public_ip = address));
        ledger.base.unaddressed = unaddressed(self.clouds, &request, &ledger.fleet());
        ledger.base.idle_belongings.clear();
        ledger.base.needs_belongings = failure.is_some();
        ledger.base.has_belongings = failure.is_some()
            || !in_use.is_empty()
            || may_still_have_any(&request, &fleet, !self.outages.0.is_empty());
        match failure {
            // An error would keep a new fleet out of state.
            Some(error) if self.goal.is_all_or_nothing() => ledger.warn(
                "its addresses or data volumes are not in order",
                format!("{error}\n\nThe next apply tries again. Until then a node may lack its public address, or an idle one be billed."),
            ),
            failure => ledger.errors.extend(failure),
        }
    }

    /// A site is forgotten only once nothing of the fleet's is left there.
    pub(super) async fn prune(&mut self) {
        let sites: BTreeSet<Site> =
            sites_of(&self.places).into_iter().chain(self.ledger.fleet().node_sites()).collect();
        let may_leave_groups = self.goal.spec.request.settings.rdma
            && (self.goal.may_launch()
                || !self.goal.steps.terminate.is_empty()
                || sites != self.ledger.base.sites);
        let is_pruned = !may_leave_groups || self.prune_fabric().await;
        if is_pruned
            && self.is_clear
            && !self.ledger.base.needs_belongings
            && self.ledger.errors.is_empty()
            && self.outages.0.is_empty()
        {
            self.ledger.base.accounts.retain(|cloud, _| sites.iter().any(|site| site.cloud == *cloud));
            self.ledger.base.sites = sites;
        }
    }

    /// Removes the groups and clusters that no node uses, such as those of a zone that had no room or of an
    /// interrupted apply. Says whether that is done.
    async fn prune_fabric(&mut self) -> bool {
        let ledger = &self.ledger;
        let seen =
            ledger.ranked().sorted_by_key(|entry| entry.standing).filter_map(|entry| entry.seen.as_ref());
        // An adopted node is in no placement group of the fleet's.
        let keep = seen.min_by_key(|instance| instance.notes.contains_key(&Note::Adopted));
        // Without a sight of any node that is held, there is no telling which group it needs.
        if keep.is_none() && ledger.held_count() > 0 {
            return false;
        }
        let sites = self.outages.others(ledger.base.sites.iter().cloned());
        let dismissed = ledger.dismissed();
        let removal = remove_fabric(self.clouds, &ledger.base, &sites, keep, &dismissed, self.context.cancel);
        let error = match self.limits.within(Grace::Release, removal).await {
            Ok(true) => return true,
            Ok(false) => "Nodes that no state holds are using them.".to_owned(),
            Err(error) => error.to_string(),
        };
        let remedy = "They cost nothing, carry the tag gpu-fleet:name, and are reused or removed by a later apply or destroy.";
        self.ledger.warn("unused RDMA groups remain", format!("{error}\n\n{remedy}"));
        false
    }
}
