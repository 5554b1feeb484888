//! How often a cloud is polled, and when a run stops waiting for it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use model::cloud::Backoff;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::FleetError;

/// How long a cloud may say that a node is unknown or busy, or that what a fleet made is still in use.
pub(super) const SETTLING_PATIENCE: Duration = Duration::from_mins(6);

/// Credentials are renewed, and policies spread, within a few polls.
const REFUSED_POLLS: u32 = 5;

/// The pace of every wait for a cloud to catch up.
pub(super) fn polling() -> Backoff {
    Backoff::new(Duration::from_millis(100), Duration::from_secs(5))
}

/// Sleeps, unless cancelled or past `deadline`. Says whether there is time to look again.
pub(super) async fn pause(length: Duration, deadline: Instant, cancel: &CancellationToken) -> bool {
    let now = Instant::now();
    now < deadline && cancel.run_until_cancelled(sleep_until(deadline.min(now + length))).await.is_some()
}

/// Bears with polls that fail.
#[derive(Default)]
pub(super) struct Lookout {
    refused_in_a_row: u32,
    /// Why the last poll showed nothing.
    pub blindness: Option<FleetError>,
}

impl Lookout {
    /// None when the poll failed, and is worth repeating.
    pub fn sight<T>(&mut self, poll: Result<T, FleetError>) -> Result<Option<T>, FleetError> {
        self.blindness = poll.as_ref().err().cloned();
        match &poll {
            Ok(_) => self.refused_in_a_row = 0,
            Err(FleetError::Cloud { error, .. }) if error.fault.is_transient() => return Ok(None),
            Err(FleetError::Cloud { .. }) if self.refused_in_a_row < REFUSED_POLLS => {
                self.refused_in_a_row += 1;
                return Ok(None);
            }
            Err(_) => {}
        }
        poll.map(Some)
    }
}

/// The seconds after Ctrl-C in which a kind of work may still finish. After a timeout it has twice as many.
/// Later kinds have more, so that one that hangs leaves time for the rest.
#[derive(Clone, Copy)]
pub(super) enum Grace {
    Launch = 12,
    Work = 15,
    LastLook = 17,
    Release = 22,
    Tidying = 25,
}

impl Grace {
    fn after_interruption(self) -> Duration {
        Duration::from_secs(self as u64)
    }

    fn after_timeout(self) -> Duration {
        2 * self.after_interruption()
    }
}

#[must_use]
pub(super) struct Suspension {
    deadline: Instant,
    began: Instant,
    length: Duration,
}

/// The timeout and Ctrl-C of one run.
#[derive(Clone)]
pub(super) struct Limits {
    pub deadline: Instant,
    pub cancel: CancellationToken,
    interrupted_at: Arc<OnceLock<Instant>>,
}

impl Limits {
    pub fn new(timeout: Duration, cancel: &CancellationToken) -> Self {
        Self { deadline: Instant::now() + timeout, cancel: cancel.clone(), interrupted_at: Arc::default() }
    }

    pub async fn pause(&self, length: Duration) -> bool {
        pause(length, self.deadline, &self.cancel).await
    }

    /// Whether neither Ctrl-C nor the timeout has come.
    pub fn is_open(&self) -> bool {
        !self.cancel.is_cancelled() && Instant::now() < self.deadline
    }

    /// Allows a wait of `length` on top of the timeout, until [`Self::resume`].
    pub fn suspend(&mut self, length: Duration) -> Suspension {
        let suspension = Suspension { deadline: self.deadline, began: Instant::now(), length };
        self.deadline = self.deadline.max(suspension.began) + length;
        suspension
    }

    /// What a call that hung took beyond the wait counts against the timeout.
    pub fn resume(&mut self, Suspension { deadline, began, length }: Suspension) {
        self.deadline = deadline + began.elapsed().min(length + Grace::Work.after_timeout());
    }

    /// Why the run is stopping.
    pub fn cause(&self) -> &'static str {
        if self.cancel.is_cancelled() { "the run was interrupted" } else { "time was up" }
    }

    /// Drops `work` once its grace is over, with whatever call it is waiting for.
    pub async fn within<T, E: From<FleetError>>(
        &self,
        grace: Grace,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let interruption = async {
            self.cancel.cancelled().await;
            sleep_until(*self.interrupted_at.get_or_init(Instant::now) + grace.after_interruption()).await;
        };
        tokio::select! {
            biased;
            () = interruption => {}
            () = sleep_until(self.deadline + grace.after_timeout()) => {}
            outcome = Box::pin(work) => return outcome,
        }
        Err(FleetError::Overdue { cause: self.cause() }.into())
    }
}
