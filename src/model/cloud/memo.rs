//! Look-ups that are shared for a while, however many fleets ask and whether or not they ask at the same time.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{CloudResult, Fault};
use crate::clock::Moment;

/// Prices, quotas and images change under a dashboard or a long wait.
const ANSWER_LIFETIME: Duration = Duration::from_mins(5);
/// Someone may be mending the policy right now.
const REFUSAL_LIFETIME: Duration = Duration::from_mins(1);

struct Answer<V> {
    outcome: CloudResult<V>,
    heard: Moment,
    lifetime: Duration,
}

pub struct Memo<K, V> {
    answers: Mutex<HashMap<K, Arc<OnceCell<Answer<V>>>>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { answers: Mutex::default() }
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// A failure that may pass, or that a new sign-in mends, is shared by those who wait and then forgotten.
    pub async fn get(&self, key: K, look_up: impl Future<Output = CloudResult<V>>) -> CloudResult<V> {
        let lifetime = |outcome: &CloudResult<V>| match outcome {
            Ok(_) => ANSWER_LIFETIME,
            Err(error) if error.fault.is_transient() || error.fault == Fault::Credentials => Duration::ZERO,
            Err(_) => REFUSAL_LIFETIME,
        };
        self.keeping(key, look_up, lifetime).await
    }

    /// Shares a look-up only while it is in flight, for what may change at any moment.
    pub async fn coalesce(&self, key: K, look_up: impl Future<Output = CloudResult<V>>) -> CloudResult<V> {
        self.keeping(key, look_up, |_| Duration::ZERO).await
    }

    async fn keeping(
        &self,
        key: K,
        look_up: impl Future<Output = CloudResult<V>>,
        lifetime: fn(&CloudResult<V>) -> Duration,
    ) -> CloudResult<V> {
        let cell = {
            let mut answers = self.answers.lock();
            let cell = answers.entry(key).or_default();
            if cell.get().is_some_and(|answer| answer.heard.age() >= answer.lifetime) {
                *cell = Arc::default();
            }
            Arc::clone(cell)
        };
        let ask = || async {
            let outcome = look_up.await;
            Answer { lifetime: lifetime(&outcome), heard: Moment::now(), outcome }
        };
        cell.get_or_init(ask).await.outcome.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::CloudError;

    #[tokio::test]
    async fn keeps_answers_and_refusals_but_not_passing_failures() {
        let memo = Memo::<u8, u8>::default();
        let failing = |fault| async move { Err(CloudError::new(fault, "", "", "")) };
        assert!(memo.get(1, failing(Fault::Throttled)).await.is_err());
        assert_eq!(memo.get(1, async { Ok(5) }).await, Ok(5));
        assert_eq!(memo.get(1, async { Ok(6) }).await, Ok(5));
        assert!(memo.get(2, failing(Fault::Denied)).await.is_err());
        assert!(memo.get(2, async { Ok(7) }).await.is_err());
        assert_eq!(memo.coalesce(3, async { Ok(8) }).await, Ok(8));
        assert_eq!(memo.coalesce(3, async { Ok(9) }).await, Ok(9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_denial_lasts_a_minute_and_an_answer_five() {
        let memo = Memo::<(), u8>::default();
        assert!(memo.get((), async { Err(CloudError::new(Fault::Denied, "", "", "")) }).await.is_err());
        for (minutes, answer, expected) in [(1, 1, 1), (4, 2, 1), (1, 3, 3)] {
            tokio::time::advance(Duration::from_mins(minutes)).await;
            assert_eq!(memo.get((), async { Ok(answer) }).await, Ok(expected));
        }
    }
}
