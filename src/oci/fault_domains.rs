//! Shares out the slots of reservations that are tied to fault domains, which a launch has to name.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::Deserialize;

/// The part of a reservation that is for one shape, in one fault domain or in any.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub instance_shape: String,
    fault_domain: Option<String>,
    pub reserved_count: Option<u32>,
    used_count: Option<u32>,
}

impl Part {
    pub fn fault_domain(&self) -> Option<String> {
        self.fault_domain.clone().filter(|name| !name.is_empty())
    }

    pub fn free(&self) -> u32 {
        self.reserved_count.unwrap_or_default().saturating_sub(self.used_count.unwrap_or_default())
    }
}

/// Where a launch goes.
#[derive(Clone)]
pub struct Claim {
    /// None leaves the choice to OCI.
    pub fault_domain: Option<String>,
    /// A launch that has moved is another request, and so has another retry token.
    pub token: String,
}

#[derive(Default)]
pub struct FaultDomains(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    /// By reservation: as last read, less what was claimed since.
    parts: HashMap<String, Vec<Part>>,
    /// By the launch's own token, since a repeat must be the same request.
    claims: HashMap<String, Claim>,
}

impl Ledger {
    fn take_slot(&mut self, reservation: &str, shape: &str) -> Option<String> {
        let parts = self.parts.get_mut(reservation)?.iter_mut().filter(|part| part.instance_shape == shape);
        // Tied slots go first, since OCI might put an untied launch in one of them unseen.
        let part = parts.max_by_key(|part| (part.free() > 0, part.fault_domain().is_some(), part.free()))?;
        part.used_count = Some(part.used_count.unwrap_or_default().saturating_add(1));
        part.fault_domain()
    }
}

impl FaultDomains {
    pub fn note(&self, reservation: &str, parts: Vec<Part>) {
        self.0.lock().parts.insert(reservation.to_owned(), parts);
    }

    pub fn claim(&self, reservation: &str, shape: &str, token: &str) -> Claim {
        let mut ledger = self.0.lock();
        if let Some(claim) = ledger.claims.get(token) {
            return claim.clone();
        }
        let claim = Claim { fault_domain: ledger.take_slot(reservation, shape), token: token.to_owned() };
        ledger.claims.insert(token.to_owned(), claim.clone());
        claim
    }

    /// Sends the next repeat of a refused launch to another slot.
    pub fn move_claim(&self, reservation: &str, shape: &str, token: &str) {
        let mut ledger = self.0.lock();
        let fault_domain = ledger.take_slot(reservation, shape);
        if let Some(claim) = ledger.claims.get_mut(token) {
            *claim = Claim { fault_domain, token: format!("{}m", claim.token) };
        }
    }
}
