//! The checks before anything is launched or terminated. A plan may be saved for days.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::{CloudResult, Fault, Instance, InstanceQuery, Launch, Phase, Scope};
use model::text::{bullets, some_of};

use super::Driver;
use super::launch::{Propagation, subnets_to_ask};
use crate::fleet::apply::action::Halt;
use crate::fleet::discover::{observe_widely, verify_accounts};
use crate::fleet::entry::Entry;
use crate::fleet::preflight::{preflight, unconfirmed};
use crate::fleet::{Fleet, FleetError, Node, RenewalReason, Steps, examine};
use crate::offers::{Offer, Placement, Problem};
use crate::survey::sites_of;

impl Driver<'_> {
    /// Looks everywhere that the fleet is or was allowed, and checks the plan against that. Changes nothing.
    pub(super) async fn inspect(&mut self) -> Result<(), Halt> {
        let (spec, steps, mut fleet) = (self.goal.spec, &self.goal.steps, self.ledger.fleet());
        let places = self.clouds.places(&spec.request.locations).await;
        self.places = places.map_err(FleetError::while_doing("work out the fleet's locations"))?;
        // They are recorded, with their accounts, before anything is launched there.
        let sites = sites_of(&self.places);
        self.ledger.base.accounts = verify_accounts(self.clouds, &fleet, &sites, &mut self.outages).await?;
        self.ledger.base.sites.extend(sites);
        self.ledger.base.target_groups.extend(self.configured_groups());
        let Some(before) = self.goal.before else {
            steps.clear(&mut fleet);
            self.outages.forbid()?;
            return Ok(self.appraise(&mut fleet).await?);
        };
        let old_places = self.clouds.places(&before.request.locations).await.unwrap_or_default();
        self.ledger.base.sites.extend(sites_of(&old_places));
        let sites = self.ledger.base.sites.iter().cloned().collect_vec();
        // State is about to lose the settings that say so.
        let mut clouds = sites.iter().filter_map(|site| self.clouds.cloud(site.cloud).ok());
        self.ledger.base.has_belongings |=
            clouds.any(|it| it.belongings().come_with(&before.request.settings));
        let query = InstanceQuery::FleetId(&fleet.id);
        let seen = observe_widely(self.clouds, &fleet, query, &sites, &mut self.outages).await?;
        for instance in seen.values() {
            self.ledger.see(self.goal, instance.clone()).is_leaving = instance.phase == Phase::Leaving;
        }
        steps.clear(&mut fleet);
        // An interrupted apply may have filled these ranks already, wherever `placement` let it.
        if steps.launches && (fleet.held_count() == 0 || spec.request.placement == Placement::Anywhere) {
            self.outages.forbid()?;
        }
        self.check_freshness(steps, &seen).await?;
        if steps.launches {
            self.appraise(&mut fleet).await?;
        }
        fleet.successors.retain(|(_, node)| self.ledger.entries.get(&node.id).is_some_and(Entry::is_gained));
        let must_launch = if steps.launches {
            fleet.missing().next().is_some()
        } else {
            fleet.held_count() < spec.min_node_count
        };
        if steps.evicts_to_refill() && must_launch {
            self.rehearse(&fleet, spec.min_node_count, &steps.terminate.values().collect_vec()).await?;
        }
        if steps.terminate.is_empty() { Ok(()) } else { self.now().may_continue() }
    }

    /// Fails if a plan made now would keep a node that `steps` terminate.
    async fn check_freshness(
        &mut self,
        steps: &Steps,
        seen: &HashMap<String, Instance>,
    ) -> Result<(), FleetError> {
        let (fleet, mut current) = (self.ledger.fleet(), self.ledger.fleet());
        current.vacate(|node| !node.may_be_alive(seen.get(&node.id), self.clouds.clock.now()));
        let repairs = fleet.repairs(self.goal.spec);
        if !repairs.is_empty() {
            examine(self.clouds, &mut current).await;
        }
        let is_alive = |rank: &u32| matches!(current.nodes.get(rank), Some(Some(_)));
        let lost = fleet.held().filter(|(rank, _)| !is_alive(rank) && !steps.terminate.contains_key(rank));
        let lost = lost.map(|(_, node)| node.id.clone()).collect_vec();
        let fresh = Steps::between(&current, self.goal.spec);
        // A repair that only a new plan would make is no ground for this one, which launches nothing for it.
        let fresh_repairs = current.repairs(self.goal.spec);
        let is_new_repair = |rank: &u32| fresh_repairs.contains(rank) && !repairs.contains(rank);
        let is_kept = |rank: &u32| !fresh.terminate.contains_key(rank) || is_new_repair(rank);
        let needed = steps.terminate.iter().filter(|(rank, _)| is_alive(rank) && is_kept(rank));
        let healed = self.goal.renewals.iter().filter(|(rank, it)| {
            it.reason == RenewalReason::Impaired && is_alive(rank) && !fresh.renew.contains(rank)
        });
        let heirs = fleet.successors.iter().filter(|(rank, node)| {
            !is_alive(rank)
                && !steps.drop.contains(rank)
                && self.ledger.entries.get(&node.id).is_some_and(|it| !it.is_gained())
        });
        let needed = needed.map(|(_, node)| node.id.clone()).chain(healed.map(|(_, it)| it.id.clone()));
        let needed = needed.chain(heirs.map(|(_, node)| node.id.clone())).collect_vec();
        if !needed.is_empty() {
            let change = match lost.is_empty() {
                true => "its nodes' health has changed, or cannot be read".to_owned(),
                false => format!("it has lost {}, which were to stay", some_of(lost)),
            };
            return Err(FleetError::StalePlan { change, spared: needed });
        }
        let named = fleet
            .held()
            .filter(|(rank, _)| steps.terminate.contains_key(rank) || self.goal.renewals.contains_key(rank));
        let disowned = named.map(|(_, node)| node).filter(|node| fleet.is_disowned(node, seen));
        let spared = disowned.map(|node| node.id.clone()).collect_vec();
        if !spared.is_empty() {
            let change = "its tags were taken off instances".to_owned();
            return Err(FleetError::StalePlan { change, spared });
        }
        if !lost.is_empty() {
            let detail = format!("State lists {} until the next refresh. Plan again.", some_of(lost));
            self.ledger.warn("has lost nodes since the plan", detail);
        }
        Ok(())
    }

    /// Fails unless the launch that is to fill the ranks of `survivors` is known to be sound.
    pub(super) async fn rehearse(
        &mut self,
        survivors: &Fleet,
        fewest: u32,
        leaving: &[&Node],
    ) -> Result<(), Halt> {
        let refuse = |problem: Problem| Halt::from(FleetError::Mistake(problem));
        let need = survivors.need(fewest);
        let ranking = self.survey(need.clone()).await?;
        let cheapest = ranking.offers.iter().filter_map(Offer::hourly).min();
        let is_affordable = need.budget(&self.goal.spec.request).after(need.at_least, cheapest).is_kept();
        if self.ledger.rolling.method().is_some() && !ranking.offers.is_empty() && !is_affordable {
            return Err(refuse(unconfirmed(
                "`max_hourly_cost` would not allow as many new nodes as go. Raise it.",
            )));
        }
        let mut closed = Vec::new();
        if need.held.is_empty() {
            let found = self.find_namesakes().await?;
            found.conflict.map_or(Ok(()), Err)?;
            closed = found.closed;
        }
        let checked = preflight(self.clouds, self.goal.spec, &need, &ranking, &closed, leaving).await;
        checked.problems.into_iter().next().map(refuse).map_or(Ok(()), Err)?;
        if !checked.unchecked.is_empty() {
            self.ledger.warn(
                "gave nodes back without knowing all",
                format!("Could not check:\n{}", bullets(checked.unchecked)),
            );
        }
        // A reservation that has yet to begin refuses any launch.
        let offers = checked.offers.into_iter().filter(|_| !ranking.offers.is_empty());
        let mut refusals = Vec::new();
        for offer in offers {
            let Err(error) = self.dry_run(offer).await else { return Ok(()) };
            refusals.push(format!("{offer}: {}", error.with_remedy()));
            match error.fault {
                // The nodes that are about to go may be what is in the way.
                fault if fault.is_about_size() => return Ok(()),
                Fault::Denied | Fault::Unsupported | Fault::RuledOut(_) | Fault::RegionClosed => {}
                _ => break,
            }
        }
        match refusals.is_empty() {
            true => Ok(()),
            false => Err(refuse(unconfirmed(format_args!("A dry run of it failed:\n{}", bullets(refusals))))),
        }
    }

    async fn dry_run(&self, offer: &Offer) -> CloudResult<()> {
        let cloud = self.clouds.cloud(offer.site.cloud)?;
        let (subnets, is_guessing) = subnets_to_ask(offer);
        let (mut next, mut propagation, mut outcome) = (0, Propagation::default(), Ok(()));
        while let Some(subnet) = subnets.get(next) {
            let token = format!("{}-dry-run", self.context.nonce);
            let launch = Launch {
                token,
                name: self.goal.spec.name.clone(),
                ..self.template(cloud, offer, subnet.clone())
            };
            outcome = cloud.dry_run(&launch).await;
            let Err(error) = &outcome else { break };
            match error.fault {
                fault if fault.scope() == Scope::Subnet => next += 1,
                Fault::Mistake if is_guessing => next += 1,
                Fault::Settling
                    if let Some(pause) = propagation.next_pause(error)
                        && self.limits.pause(pause).await => {}
                _ => break,
            }
        }
        outcome
    }
}
