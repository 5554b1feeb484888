//! Keeps requests within the rates that AWS documents, so that many fleets do not throttle each other.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// The size of an action's token bucket, and its refill each second.
fn bucket(action: &str) -> (u32, f64) {
    match action {
        "ec2:RunInstances" => (5, 2.0),
        "ec2:TerminateInstances" => (100, 5.0),
        "ec2:CreateTags" | "ec2:DeleteTags" => (100, 10.0),
        "ec2:DescribeCapacityBlockOfferings" => (10, 0.15),
        _ if action.starts_with("ec2:Describe") => (100, 20.0),
        _ if action.starts_with("ec2:") => (50, 5.0),
        _ => (10, 5.0),
    }
}

#[derive(Default)]
pub(super) struct Pacer {
    /// When each bucket will be full again.
    full_at: Mutex<HashMap<(String, &'static str), Instant>>,
}

impl Pacer {
    pub async fn wait(&self, region: &str, action: &'static str) {
        let (size, refill) = bucket(action);
        // A little slower than the limit, because requests do not arrive as evenly as they leave.
        let interval = Duration::from_secs_f64(1.1 / refill);
        let now = Instant::now();
        let turn = {
            let mut buckets = self.full_at.lock();
            let full_at = buckets.entry((region.to_owned(), action)).or_insert(now);
            *full_at = now.max(*full_at) + interval;
            now + (*full_at - now).saturating_sub(interval * size)
        };
        if turn > now {
            sleep_until(turn).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_and_the_rest_follow_the_refill_in_each_region() {
        let (pacer, start) = (Pacer::default(), Instant::now());
        for _ in 0..5 {
            pacer.wait("a", "ec2:RunInstances").await;
            pacer.wait("b", "ec2:RunInstances").await;
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        for _ in 0..4 {
            pacer.wait("a", "ec2:RunInstances").await;
        }
        assert_eq!(start.elapsed().as_millis() / 100, 22);
    }
}
