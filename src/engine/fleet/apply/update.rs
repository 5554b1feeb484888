//! Updating a fleet in place. Whatever happens, it returns its progress.

use std::collections::BTreeSet;

use itertools::Itertools;
use model::cloud::{Instance, InstanceQuery, Phase, Site};

use super::{Applied, Context, Halt, Run};
use crate::fleet::discover::{find_around, observe_widely, strays};
use crate::fleet::waiting::Grace;
use crate::fleet::{Fleet, FleetError, Node, Spec, Steps};
use crate::offers::Placement;
use crate::survey::sites_of;

/// `before` is the configuration that state holds, and `fleet` its nodes.
pub async fn update(context: &Context<'_>, before: &Spec, spec: &Spec, fleet: Fleet) -> Applied {
    let steps = Steps::between(&fleet, spec);
    let id = if fleet.has_id() { fleet.id.clone() } else { context.fleet_id() };
    let fleet = Fleet { id, is_as_imported: false, ..fleet };
    let mut run = Run::new(context, spec, fleet, false, spec.timeouts.update);
    if let Err(halt) = run.limits.clone().within(Grace::Work, run.prepare(before, &steps)).await {
        return Applied { fleet: None, warnings: Vec::new(), errors: vec![run.cut_short(halt)] };
    }
    let errors = run.carry_out(before, &steps).await;
    run.warnings.extend(run.outages.notice(&spec.name));
    Applied { fleet: Some(run.fleet), warnings: run.warnings, errors }
}

impl Run<'_> {
    /// Looks everywhere that the fleet is or was allowed, and checks the plan against that. Changes nothing.
    async fn prepare(&mut self, before: &Spec, steps: &Steps) -> Result<(), Halt> {
        self.locate().await?;
        let old_places = self.clouds.places(&before.request.locations).await.unwrap_or_default();
        self.fleet.sites.extend(sites_of(&old_places));
        let sites = self.fleet.sites.iter().cloned().collect_vec();
        self.seen = observe_widely(self.clouds, &self.fleet, &sites, &mut self.outages).await?;
        let leaving = self.seen.values().filter(|instance| instance.phase == Phase::Leaving);
        self.leaving.extend(leaving.map(|instance| Node::new(instance, None)));
        let mut survivors = self.fleet.clone();
        steps.clear(&mut survivors);
        // An interrupted apply may have filled these ranks already, wherever `placement` let it.
        if steps.launches
            && (survivors.held_count() == 0 || self.spec.request.placement == Placement::Anywhere)
        {
            self.outages.forbid()?;
        }
        self.check_freshness(steps)?;
        if steps.terminate.is_empty() {
            return Ok(());
        }
        if steps.evicts_to_refill() && (steps.launches || survivors.held_count() < self.spec.min_node_count) {
            self.rehearse(&survivors, steps).await?;
        }
        self.may_continue()
    }

    /// Removes what the plan named. A node that does not go keeps its rank.
    async fn make_way(&mut self, steps: &Steps) -> Result<(), FleetError> {
        let outcome = self.dismiss(steps.terminate.values().cloned().collect()).await;
        let spared = steps.terminate.iter().filter(|(_, node)| !self.dismissed.contains(&node.id));
        steps.clear(&mut self.fleet);
        self.fleet.accept_newcomers();
        self.fleet.nodes.extend(spared.map(|(rank, node)| (*rank, Some(node.clone()))));
        self.checkpoint();
        outcome
    }

    async fn carry_out(&mut self, before: &Spec, steps: &Steps) -> Vec<FleetError> {
        let (limits, cleared) = (self.limits.clone(), self.make_way(steps).await);
        if cleared.is_err() && steps.terminate.values().all(|node| !self.dismissed.contains(&node.id)) {
            return Vec::from_iter(cleared.err());
        }
        let grown = match steps.launches {
            true => {
                let halt = limits.within(Grace::Work, self.grow()).await.err();
                self.conclude(halt)
            }
            false => limits.within(Grace::Work, self.stand_still(steps)).await,
        };
        let unwanted = before.request.tags.keys().chain(self.fleet.tags.keys()).cloned().collect_vec();
        let labelled = self.label(&unwanted).await;
        let is_clear = self.look_for_strays(steps).await;
        let sites: BTreeSet<Site> =
            sites_of(&self.places).into_iter().chain(self.fleet.node_sites()).collect();
        let may_leave_groups = steps.launches || !steps.terminate.is_empty() || sites != self.fleet.sites;
        let is_pruned = !may_leave_groups || self.prune_fabric().await;
        let errors: Vec<_> = [cleared, grown, labelled].into_iter().filter_map(Result::err).collect();
        // A site is forgotten only once nothing of the fleet's is left there.
        if errors.is_empty() && is_clear && is_pruned && self.outages.0.is_empty() {
            self.fleet.sites = sites;
            let cloud_names: BTreeSet<_> = self.fleet.sites.iter().map(|site| site.cloud).collect();
            self.fleet.accounts.retain(|cloud, _| cloud_names.contains(cloud));
        }
        errors
    }

    async fn grow(&mut self) -> Result<(), Halt> {
        // A slot in a full reservation comes back only once its node is gone.
        self.await_departures(|_| true).await?;
        let own: Vec<Instance> = strays(&self.fleet, &self.seen).into_iter().cloned().collect();
        self.take_up(own).await?;
        if self.fleet.held().next().is_none() {
            self.adopt_namesakes().await?;
        }
        self.search().await
    }

    async fn stand_still(&mut self, steps: &Steps) -> Result<(), FleetError> {
        self.look_up_reservations().await;
        if !steps.terminate.is_empty() {
            self.await_departures(|_| true).await?;
        }
        Ok(())
    }

    /// Listings lag, so an update that launched looks once more. Says whether state holds all that runs.
    async fn look_for_strays(&mut self, steps: &Steps) -> bool {
        let has_doubts = std::mem::take(&mut self.fleet.may_have_strays) || steps.launches;
        let mut listed = self.seen.clone();
        if has_doubts || self.fleet.held().next().is_none() {
            let sites = self.fleet.sites.iter().cloned().collect_vec();
            let look = find_around(
                self.clouds,
                &sites,
                InstanceQuery::FleetName(&self.spec.name),
                &mut self.outages,
            );
            match self.context.cancel.run_until_cancelled(self.limits.within(Grace::Tidying, look)).await {
                Some(Ok(search)) => listed.extend(search.instances.into_iter().map(|it| (it.id.clone(), it))),
                _ => self.fleet.may_have_strays = true,
            }
            self.fleet.may_have_strays |= !self.outages.0.is_empty();
        }
        self.report_strays(listed.into_values().sorted_by(|a, b| a.id.cmp(&b.id)).collect());
        let is_clear = !self.fleet.may_have_strays;
        self.fleet.may_have_strays |= has_doubts && self.fleet.is_unsettled();
        is_clear
    }

    fn cut_short(&self, halt: Halt) -> FleetError {
        let cause = match halt {
            Halt::Failed(error) => return error,
            Halt::Interrupted => "The apply was interrupted",
            Halt::TimedOut | Halt::Refused => "Time was up",
        };
        FleetError::Short {
            held: self.fleet.held_count(),
            wanted: self.spec.node_count,
            needed: self.spec.node_count,
            cause: format!("{cause} before anything was terminated."),
            tried: Vec::new(),
        }
    }
}
