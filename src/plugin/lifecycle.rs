//! When to stop working, and when to exit.
//!
//! While the client lives, an interruption only cancels: handlers settle what is in flight, and the client
//! saves their answer. Once it is gone nothing can be saved, so the process exits without cancelling, which
//! would set handlers undoing their work.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};
use wire::Nothing;
pub use wire::{grpc_controller_server::GrpcControllerServer, grpc_stdio_server::GrpcStdioServer};

mod wire {
    tonic::include_proto!("plugin");
}

/// A signal to the process group may be killing the client too. This is the time to find out.
const SIGNAL_GRACE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Lifecycle {
    pub stop: CancellationToken,
    pub exit: CancellationToken,
}

impl Lifecycle {
    #[cfg(unix)]
    pub fn watch(&self) -> io::Result<()> {
        use std::os::unix::process::parent_id;
        use tokio::signal::unix::{SignalKind, signal};

        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let mut signal = signal(kind)?;
            self.stop_after(async move { signal.recv().await });
        }
        // On a thread of its own, so that busy handlers cannot delay it.
        let (parent, exit) = (parent_id(), self.exit.clone());
        std::thread::Builder::new().spawn(move || {
            while parent_id() == parent {
                std::thread::sleep(Duration::from_millis(20));
            }
            exit.cancel();
        })?;
        Ok(())
    }

    #[cfg(windows)]
    pub fn watch(&self) -> io::Result<()> {
        use tokio::signal::windows::{ctrl_break, ctrl_c};

        let (mut interrupt, mut terminate) = (ctrl_c()?, ctrl_break()?);
        let this = self.clone();
        // Windows ends the process at the next signal once its listener is dropped.
        tokio::spawn(async move {
            while tokio::select! { got = interrupt.recv() => got, got = terminate.recv() => got }.is_some() {
                this.stop_after(async {});
            }
        });
        Ok(())
    }

    fn stop_after(&self, signal: impl Future + Send + 'static) {
        let Self { stop, exit } = self.clone();
        tokio::spawn(async move {
            signal.await;
            if tokio::time::timeout(SIGNAL_GRACE, exit.cancelled()).await.is_err() {
                tracing::info!("interrupted by a signal");
                stop.cancel();
            }
        });
    }
}

#[async_trait]
impl wire::grpc_controller_server::GrpcController for Lifecycle {
    async fn shutdown(&self, _: Request<Nothing>) -> Result<Response<Nothing>, Status> {
        self.exit.cancel();
        Ok(Response::new(Nothing {}))
    }
}

#[async_trait]
impl wire::grpc_stdio_server::GrpcStdio for Lifecycle {
    type StreamStdioStream = BoxStream<'static, Result<Nothing, Status>>;

    /// The end of this stream is the first sign of the client's death, and on Windows the only one.
    async fn stream_stdio(&self, _: Request<Nothing>) -> Result<Response<Self::StreamStdioStream>, Status> {
        let exit_on_drop = self.exit.clone().drop_guard();
        let silence = stream::once(async move {
            let _held = exit_on_drop;
            std::future::pending().await
        });
        Ok(Response::new(silence.boxed()))
    }
}
