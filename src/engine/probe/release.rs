//! Cancels a trial reservation, and sees it gone.

use std::time::Duration;

use model::cloud::probe::{Hold, HoldState, Trials};
use model::cloud::{Backoff, CloudError, CloudResult, Fault, Site};
use tokio::time::{Instant, sleep};

/// A reservation may be impossible to cancel for as long as it is pending.
const PATIENCE: Duration = Duration::from_mins(5);

pub(super) fn pauses() -> Backoff {
    Backoff::new(Duration::from_millis(200), Duration::from_secs(5))
}

/// Keeps the state in `hold` up to date. The error says why the reservation may live on.
pub(super) async fn release(trials: &dyn Trials, site: &Site, hold: &mut Hold) -> CloudResult<()> {
    let (started, mut pauses) = (Instant::now(), pauses());
    let mut was_accepted = false;
    while hold.state.is_live() {
        let refusal = trials.cancel(site, &hold.id).await.err();
        was_accepted |= refusal.is_none();
        match trials.hold(site, &hold.id).await {
            Ok(Some(current)) => hold.state = current.state,
            // With no way to look, the cloud's word for the cancellation has to do.
            Ok(None) if was_accepted => hold.state = HoldState::Released,
            Err(error) if was_accepted && !error.fault.is_transient() => hold.state = HoldState::Released,
            Ok(None) | Err(_) => {}
        }
        if !hold.state.is_live() {
            break;
        }
        let is_final = |error: &CloudError| matches!(error.fault, Fault::Denied | Fault::Credentials);
        if refusal.as_ref().is_some_and(is_final) || started.elapsed() >= PATIENCE {
            let unconfirmed = "The cancellation was accepted, but was not seen to take effect.";
            return Err(
                refusal.unwrap_or_else(|| CloudError::new(Fault::Settling, "cancel", "", unconfirmed))
            );
        }
        sleep(pauses.next_pause()).await;
    }
    Ok(())
}
