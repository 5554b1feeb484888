//! Denials that are not what they seem.

use std::time::Duration;

use model::cloud::{CloudError, CloudResult, Fault};

const PAUSE: Duration = Duration::from_secs(1);

/// Sends a request that changes tagged things. IAM finds no tags on what EC2 does not know yet, or knows no
/// more, so a policy that goes by tags denies the request where EC2 would have said "not found".
pub(super) async fn doubting_denial<T, F>(
    send: impl Fn() -> F,
    all_are_listed: impl Future<Output = CloudResult<bool>>,
) -> CloudResult<T>
where
    F: Future<Output = CloudResult<T>>,
{
    let denial = match send().await {
        Err(error) if error.fault == Fault::Denied => error,
        outcome => return outcome,
    };
    match all_are_listed.await {
        Ok(false) => Err(CloudError { fault: Fault::NotFound, ..denial }),
        // They may have appeared only since.
        Ok(true) => {
            tokio::time::sleep(PAUSE).await;
            send().await
        }
        Err(_) => Err(denial),
    }
}
