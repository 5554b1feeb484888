//! Making the instances in `adopt` the fleet's own.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::{Instance, Note};

use super::Driver;
use crate::fleet::adoption::{appraise, labels};
use crate::fleet::discover::in_parallel;
use crate::fleet::entry::{Entry, Origin, Standing};
use crate::fleet::waiting::Grace;
use crate::fleet::{Fleet, FleetError, to_adopt};
use crate::survey::resolved;

impl Driver<'_> {
    /// Chooses the instances' ranks among the vacant ones of `survivors`, and puts them there. Changes nothing.
    pub(super) async fn appraise(&mut self, survivors: &mut Fleet) -> Result<(), FleetError> {
        let ids = to_adopt(self.goal.spec, self.ledger.ranked().map(|entry| &entry.node.id));
        let earlier = self.goal.before.map_or(&[][..], |before| &before.adopt);
        let appraisal = appraise(self.clouds, self.goal.spec, &self.places, survivors, &ids, earlier).await?;
        self.ledger.base.hardware.clone_from(&survivors.hardware);
        self.ledger.warnings.extend(appraisal.notice);
        for (rank, instance, node) in appraisal.adoptees {
            // The apply that began to adopt it may have had other settings.
            self.ledger.base.has_belongings |= instance.notes.contains_key(&Note::Adopted);
            self.ledger.invitations.push((rank, node.id.clone()));
            let entry = Entry { node, ..Entry::found(instance, Origin::Invited, Standing::Noted) };
            self.ledger.entries.insert(entry.node.id.clone(), entry);
        }
        Ok(())
    }

    pub(super) async fn adopt(&mut self) -> Result<(), FleetError> {
        let request = resolved(&self.goal.spec.request, &self.places);
        let invited =
            self.ledger.ranked().filter(|entry| entry.origin == Origin::Invited).cloned().collect_vec();
        let wanted = invited
            .iter()
            .filter_map(|it| Some((&it.node.id, labels(&request, &self.ledger.base, it.rank()?, &it.node))));
        let wanted: HashMap<_, _> = wanted.collect();
        let changes = |it: &Instance| {
            Vec::from_iter(wanted.get(&it.id).filter(|change| !change.is_shown_on(it)).cloned())
        };
        let (nodes, limits) =
            (invited.iter().map(|entry| entry.node.clone()).collect_vec(), self.limits.clone());
        limits.within(Grace::Tidying, self.relabel(&nodes, "tag the instances in `adopt`", changes)).await?;
        let (clouds, name, tags) = (self.clouds, &self.goal.spec.name, &self.marked_tags());
        let on_fabric = nodes
            .iter()
            .filter_map(|node| self.ledger.seen(&node.id))
            .filter(|it| request.settings.rdma && it.phase.is_alive());
        let mut joins = on_fabric
            .map(|it| async move { clouds.cloud(it.site.cloud)?.join_fabric(it, name, tags).await })
            .collect_vec();
        // The first makes what the others use.
        let others = joins.split_off(joins.len().min(1));
        let joining = async {
            let failure = || FleetError::while_doing("add the fleet's EFA group to the instances in `adopt`");
            in_parallel(joins).await.map_err(failure())?;
            in_parallel(others).await.map_err(failure())
        };
        limits.within(Grace::Tidying, joining).await?;
        nodes.iter().for_each(|node| self.ledger.amend(&node.id, |entry| entry.origin = Origin::Adopted));
        self.checkpoint();
        Ok(())
    }
}
