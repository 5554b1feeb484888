//! One pass over the offers, in which each is asked at most once for each size.

use std::collections::{HashMap, VecDeque};

use itertools::{Itertools, iproduct};

use crate::fleet::Spec;
use crate::offers::{Offer, Placement, Ranking, opening_order};

/// Offers go by their position in the ranking.
pub(super) struct Round {
    pub ranking: Ranking,
    /// For an empty fleet: the offers that may decide where it lands, each with the size that would do there.
    openings: VecDeque<(u32, usize)>,
    /// The size that the fleet's present place was chosen for. None if it had that place before this round.
    pub sought: Option<u32>,
    /// The offers that may join the fleet.
    beside: Vec<usize>,
    /// How many of those have nothing more.
    emptied: usize,
    /// For each offer, the first in its group.
    groups: Vec<usize>,
}

impl Round {
    pub fn new(spec: &Spec, ranking: Ranking) -> Self {
        let (placement, least) = (spec.request.placement, spec.min_node_count.max(1));
        // Every zone is asked for all the nodes before any is asked for the fewest that will do.
        let sizes =
            (placement == Placement::Zone).then_some(spec.node_count).into_iter().chain([least]).dedup();
        let order = opening_order(&spec.request, &ranking.offers);
        let order = order.into_iter().filter_map(|offer| ranking.offers.element_offset(offer)).collect_vec();
        let mut firsts = HashMap::new();
        let groups = (ranking.offers.iter().enumerate())
            .map(|(position, offer)| *firsts.entry(offer.group(placement)).or_insert(position))
            .collect();
        let (openings, beside) = (iproduct!(sizes, order).collect(), (0..ranking.offers.len()).collect());
        Self { ranking, openings, sought: None, beside, emptied: 0, groups }
    }

    fn offers(&self, positions: &[usize]) -> Vec<&Offer> {
        positions.iter().filter_map(|position| self.ranking.offers.get(*position)).collect()
    }

    fn group_of(&self, position: usize) -> Vec<usize> {
        self.groups.iter().positions(|group| Some(group) == self.groups.get(position)).collect()
    }

    /// The next offer for an empty fleet, the size that would do, and the offers that could add to it.
    pub fn opening(&self) -> Option<(&Offer, u32, Vec<&Offer>)> {
        let &(size, position) = self.openings.front()?;
        Some((self.ranking.offers.get(position)?, size, self.offers(&self.group_of(position))))
    }

    pub fn beside(&self) -> Vec<&Offer> {
        self.offers(&self.beside)
    }

    /// The next offer for a fleet that has nodes.
    pub fn top_up(&self) -> Option<&Offer> {
        self.ranking.offers.get(*self.beside.get(self.emptied)?)
    }

    /// Whether another place could still be asked for as many as the present one was.
    pub fn has_other_places(&self) -> bool {
        self.openings.front().is_some_and(|(size, _)| Some(*size) == self.sought)
    }

    /// Ends a turn, in which the fleet went from `before` nodes to `after`.
    pub fn pass(&mut self, before: u32, after: u32) {
        if before > 0 {
            // A launch that comes up short does not say why, so only one that gives nothing ends an offer's turn.
            self.emptied += usize::from(after <= before);
        } else if let Some((size, position)) = self.openings.pop_front().filter(|_| after > 0) {
            (self.sought, self.beside, self.emptied) = (Some(size), self.group_of(position), 0);
            self.openings.retain(|(other, position)| *other != size || !self.beside.contains(position));
        }
    }
}
