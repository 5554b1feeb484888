//! Pauses between repeats of a request.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{CloudResult, Fault};

const THROTTLED_PATIENCE: Duration = Duration::from_secs(120);
const UNANSWERED_PATIENCE: Duration = Duration::from_secs(45);
const UNANSWERED_ATTEMPTS: u32 = 5;

/// Pauses that double up to a ceiling.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    ceiling: Duration,
}

impl Backoff {
    pub fn new(first: Duration, ceiling: Duration) -> Self {
        Self { next: first, ceiling }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.ceiling);
        pause
    }
}

/// Repeats a request that is safe to repeat while it is throttled or unanswered, for a bounded time.
pub async fn retrying<T, F>(mut request: impl FnMut() -> F) -> CloudResult<T>
where
    F: Future<Output = CloudResult<T>>,
{
    let started = Instant::now();
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(20));
    let mut unanswered = 0;
    loop {
        let error = match request().await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let again = match error.fault {
            Fault::Throttled => started.elapsed() < THROTTLED_PATIENCE,
            Fault::Unanswered => {
                unanswered += 1;
                unanswered < UNANSWERED_ATTEMPTS && started.elapsed() < UNANSWERED_PATIENCE
            }
            _ => false,
        };
        if !again {
            return Err(error);
        }
        tracing::debug!(%error, "retrying");
        // The jitter keeps fleets that were throttled together from returning together.
        sleep(backoff.next_pause().mul_f64(rand::random_range(0.5..1.0))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::CloudError;

    async fn attempts_until_giving_up(fault: Fault) -> u32 {
        let mut attempts = 0;
        let outcome: CloudResult<()> = retrying(|| {
            attempts += 1;
            async move { Err(CloudError::new(fault, "", "", "")) }
        })
        .await;
        assert_eq!(outcome.unwrap_err().fault, fault);
        attempts
    }

    #[tokio::test(start_paused = true)]
    async fn repeats_only_what_may_pass() {
        assert_eq!(attempts_until_giving_up(Fault::Capacity).await, 1);
        assert_eq!(attempts_until_giving_up(Fault::Denied).await, 1);
        assert_eq!(attempts_until_giving_up(Fault::Unanswered).await, 5);
        assert!((10..25).contains(&attempts_until_giving_up(Fault::Throttled).await));
    }
}
