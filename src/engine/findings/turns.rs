//! What the probes of one process know of each other.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use model::cloud::Site;
use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockWriteGuard};
use tokio::time::Instant;

use super::Finding;

/// How long a cancelled reservation is suspected of still counting against quota.
const QUOTA_LAG: Duration = Duration::from_secs(5);

/// Locked while a trial is in flight. Holds the last answer, and when it came.
pub(crate) type Slot = tokio::sync::Mutex<Option<(Instant, Finding)>>;
/// A site, zone, instance type and node count.
type Subject = (Site, String, String, u32);

#[derive(Default)]
pub struct Turns {
    gates: Shelf<(Site, Option<String>), Gate>,
    slots: Shelf<Subject, Slot>,
}

type Shelf<Key, Item> = Mutex<HashMap<Key, Arc<Item>>>;

fn shared<Key: Eq + Hash, Item: Default>(shelf: &Shelf<Key, Item>, key: Key) -> Arc<Item> {
    Arc::clone(shelf.lock().entry(key).or_default())
}

impl Turns {
    pub(crate) fn gate(&self, site: &Site, quota_code: Option<&str>) -> Arc<Gate> {
        shared(&self.gates, (site.clone(), quota_code.map(str::to_owned)))
    }

    pub(crate) fn slot(&self, subject: Subject) -> Arc<Slot> {
        shared(&self.slots, subject)
    }
}

/// The trials that draw on one quota.
#[derive(Default)]
pub(crate) struct Gate {
    lock: RwLock<()>,
    begun: AtomicU64,
    ended: AtomicU64,
    last_release: Mutex<Option<Instant>>,
}

impl Gate {
    /// Runs `trial` beside any others, and says whether there were some.
    pub async fn together<T>(&self, trial: impl Future<Output = T>) -> (T, bool) {
        let _turn = self.lock.read().await;
        let ended_before = self.ended.load(SeqCst);
        self.begun.fetch_add(1, SeqCst);
        let outcome = trial.await;
        let overlapped = self.begun.load(SeqCst) > ended_before + 1;
        self.ended.fetch_add(1, SeqCst);
        (outcome, overlapped)
    }

    pub async fn alone(&self) -> RwLockWriteGuard<'_, ()> {
        self.lock.write().await
    }

    pub fn note_release(&self) {
        *self.last_release.lock() = Some(Instant::now());
    }

    pub fn has_just_released(&self) -> bool {
        let last = *self.last_release.lock();
        last.is_some_and(|release| release.elapsed() < QUOTA_LAG)
    }
}
