//! The path of every cloud call: the log, latency and faults around the cloud's own answer.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use futures::stream;

use super::calls::Call;
use super::clock::{self, Millis};
use super::faults::{self, Doom, Effect, InjectedError, Transport};
use super::world::{Shared, World};

const OVERSIZE_MIB: usize = 256;

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// `ok`, or the error code.
    pub outcome: String,
    /// How long the cloud takes to send it.
    pub delay: Millis,
}

/// One request, as its cloud understands it.
pub trait Exchange: Send + Sync + 'static {
    fn perform(&self, world: &mut World, doom: Option<&Doom>) -> Reply;
    /// An injected error in this cloud's wire format.
    fn refuse(&self, error: &InjectedError) -> Reply;
}

pub async fn handle(shared: Arc<Shared>, call: Call, latency: Millis, exchange: impl Exchange) -> Response {
    let (id, effect) = {
        let mut world = shared.world();
        let effect = faults::strike(&mut world.faults, &call);
        (world.calls.begin(call, effect.name), effect)
    };
    // In a task of its own, the call goes on when its client dies, as it would in a real cloud.
    let task = tokio::spawn(async move {
        let answer = answer(&shared, id, latency, &effect, &exchange);
        let response = shared.stopped.run_until_cancelled(answer).await.flatten();
        shared.world().calls.end(id);
        response
    });
    task.await.ok().flatten().unwrap_or_else(broken_connection)
}

/// `None` closes the connection without an answer.
async fn answer(
    shared: &Shared,
    id: u64,
    latency: Millis,
    effect: &Effect,
    exchange: &impl Exchange,
) -> Option<Response> {
    clock::sleep(latency + effect.delay).await;
    let dropped = || shared.world().calls.decide(id, "dropped");
    let hold = || shared.world().calls.hold(id);
    let mut settled = None;
    match effect.transport {
        Some(Transport::Hang) => std::future::pending().await,
        Some(Transport::DropRequest) => {
            dropped();
            return None;
        }
        Some(Transport::Html) => {
            dropped();
            let page = "<!DOCTYPE html><html><body><h1>502 Bad Gateway</h1><hr></body></html>";
            return Some((StatusCode::BAD_GATEWAY, Html(page)).into_response());
        }
        Some(Transport::HtmlOk) => {
            dropped();
            let page = "<!DOCTYPE html><html><body><h1>Sign in to continue</h1><hr></body></html>";
            return Some(Html(page).into_response());
        }
        Some(Transport::HoldBefore) => {
            let release = hold().await.ok()?;
            if !release.proceed {
                dropped();
                return None;
            }
            settled = Some(release.settled);
        }
        _ => {}
    }
    let reply = decide(&mut shared.world(), id, effect, exchange);
    drop(settled);
    clock::sleep(reply.delay).await;
    let Reply { status, headers, mut body, .. } = reply;
    let body = match effect.transport {
        Some(Transport::DropReply) => return None,
        Some(Transport::HoldAfter) => hold().await.ok()?.proceed.then(|| Body::from(body))?,
        Some(Transport::Truncate) => {
            body.truncate(body.len() / 2);
            Body::from(body)
        }
        Some(Transport::Oversize) => {
            let padding = std::iter::repeat_n(Bytes::from(vec![b' '; 1 << 20]), OVERSIZE_MIB);
            let chunks = std::iter::once(Bytes::from(body)).chain(padding);
            Body::from_stream(stream::iter(chunks.map(Ok::<_, io::Error>)))
        }
        _ => Body::from(body),
    };
    Some((StatusCode::from_u16(status).ok()?, headers, body).into_response())
}

fn decide(world: &mut World, id: u64, effect: &Effect, exchange: &impl Exchange) -> Reply {
    let reply = match &effect.error {
        None if effect.transport == Some(Transport::EmptyOk) => {
            Reply { outcome: "dropped".into(), ..world.rehearse(|world| exchange.perform(world, None)) }
        }
        None => exchange.perform(world, effect.doom.as_ref()),
        Some(error) => {
            if error.after_effect {
                exchange.perform(world, effect.doom.as_ref());
            }
            exchange.refuse(error)
        }
    };
    world.calls.decide(id, &reply.outcome);
    reply
}

/// A body that fails at once makes the server close the connection before it sends the head.
fn broken_connection() -> Response {
    let failure = stream::iter([Err::<Bytes, _>(io::Error::other("dropped by the sandbox"))]);
    ([(header::CONNECTION, "close")], Body::from_stream(failure)).into_response()
}
