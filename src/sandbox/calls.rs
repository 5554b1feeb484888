//! The log of cloud calls, and the calls that a fault holds.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::clock::{self, Millis};

const MAX_CALLS: usize = 200_000;

/// What a call asks for, in terms that every cloud shares.
#[derive(Clone, Default, Serialize)]
pub struct Call {
    pub cloud: &'static str,
    /// Service and operation, such as `ec2:RunInstances`.
    pub action: String,
    pub region: String,
    pub zone: Option<String>,
    pub instance_type: Option<String>,
    pub subnet: Option<String>,
    pub compartment: Option<String>,
    pub writes: bool,
    pub params: Value,
}

#[derive(Serialize)]
pub struct Entry {
    id: u64,
    #[serde(flatten)]
    call: Call,
    /// `ok`, an error code or `dropped`. `None` until the cloud has decided.
    outcome: Option<String>,
    fault: Option<&'static str>,
    started_ms: Millis,
    ended_ms: Option<Millis>,
    held: bool,
}

pub struct Release {
    pub proceed: bool,
    /// Dropped once the call has taken effect or been discarded.
    pub settled: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct CallLog {
    last_id: u64,
    entries: BTreeMap<u64, Entry>,
    held: BTreeMap<u64, oneshot::Sender<Release>>,
}

impl CallLog {
    pub fn begin(&mut self, call: Call, fault: Option<&'static str>) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        let started_ms = clock::now();
        let entry = Entry { id, call, outcome: None, fault, started_ms, ended_ms: None, held: false };
        self.entries.insert(id, entry);
        if self.entries.len() > MAX_CALLS {
            self.entries.pop_first();
        }
        id
    }

    pub fn decide(&mut self, id: u64, outcome: &str) {
        self.entries.entry(id).and_modify(|entry| entry.outcome = Some(outcome.to_owned()));
    }

    pub fn end(&mut self, id: u64) {
        self.entries.entry(id).and_modify(|entry| entry.ended_ms = Some(clock::now()));
    }

    pub fn hold(&mut self, id: u64) -> oneshot::Receiver<Release> {
        let (sender, receiver) = oneshot::channel();
        self.held.insert(id, sender);
        self.entries.entry(id).and_modify(|entry| entry.held = true);
        receiver
    }

    /// Releases one held call, or all. Each receiver completes when its call has settled.
    pub fn release(&mut self, only: Option<u64>, proceed: bool) -> Vec<oneshot::Receiver<()>> {
        let mut waits = Vec::new();
        for (id, sender) in self.held.extract_if(.., |id, _| only.is_none_or(|only| only == *id)) {
            self.entries.entry(id).and_modify(|entry| entry.held = false);
            let (settled, wait) = oneshot::channel();
            if sender.send(Release { proceed, settled }).is_ok() {
                waits.push(wait);
            }
        }
        waits
    }

    pub fn entries(&self) -> Vec<&Entry> {
        self.entries.values().collect()
    }

    /// Held calls stay listed, so that they can still be found and released.
    pub fn clear(&mut self) {
        self.entries.retain(|_, entry| entry.held);
    }
}
