//! Keeps spending within a limit. A trial counts from before it is sent until it is refused.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use model::clock::Moment;

/// Far below a cent, and far above the error of adding prices up.
const ROUNDING: f64 = 1e-9;

#[derive(Debug)]
pub struct Allowance {
    limit: f64,
    window: Option<Duration>,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    next_id: u64,
    /// Each amount, and when it was settled.
    entries: BTreeMap<u64, (f64, Option<Moment>)>,
}

/// Money set aside. Dropping it counts it as spent.
pub(super) struct Claim<'a> {
    budget: &'a Allowance,
    id: u64,
    amount: f64,
}

impl Allowance {
    /// At most `limit` dollars in all.
    pub fn new(limit: f64) -> Self {
        Self { limit, window: None, ledger: Mutex::default() }
    }

    /// At most `limit` dollars in any span of `window`.
    pub fn per(limit: f64, window: Duration) -> Self {
        Self { window: Some(window), ..Self::new(limit) }
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// With what is in flight.
    pub fn spent(&self) -> f64 {
        self.ledger().total()
    }

    pub fn left(&self) -> f64 {
        (self.limit - self.spent()).max(0.0)
    }

    pub(super) fn claim(&self, amount: f64) -> Option<Claim<'_>> {
        let mut ledger = self.ledger();
        (ledger.total() + amount <= self.limit + ROUNDING).then(|| {
            let id = ledger.next_id;
            ledger.next_id += 1;
            ledger.entries.insert(id, (amount, None));
            Claim { budget: self, id, amount }
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let has_lapsed = |settled: Moment| self.window.is_some_and(|window| settled.age() >= window);
        ledger.entries.retain(|_, (amount, settled)| *amount > 0.0 && !settled.is_some_and(has_lapsed));
        ledger
    }
}

impl Ledger {
    fn total(&self) -> f64 {
        self.entries.values().fold(0.0, |total, (amount, _)| total + amount)
    }
}

impl Claim<'_> {
    pub fn settle(mut self, spent: f64) {
        self.amount = spent;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.budget.ledger().entries.insert(self.id, (self.amount, Some(Moment::now())));
    }
}
