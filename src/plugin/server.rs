//! Start-up: the handshake with the client, then serving until it leaves.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use futures::{StreamExt, TryStreamExt, future, stream};
use tonic::transport::Server;

use super::handlers::Provider;
use super::lifecycle::{GrpcControllerServer, GrpcStdioServer, Lifecycle};
use super::listener::Listener;
use super::service::Service;
use super::wire::provider_server::ProviderServer;
use super::{failure, logging, tls};

/// Set by every client. It is no secret, and only tells a client from a person.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const PROTOCOL: &str = "6";
/// The most that gRPC's Go client can send.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
const CONCURRENT_HANDSHAKES: usize = 16;

/// Serves `provider` to the client that started this process.
pub fn serve(provider: impl Provider) -> ExitCode {
    if std::env::var("TF_PLUGIN_MAGIC_COOKIE").as_deref() != Ok(COOKIE) {
        eprintln!(
            "This is version {} of a plugin that Terraform and OpenTofu start by themselves.\n\
             Run `gpufleet install` to put it where they find it.",
            env!("CARGO_PKG_VERSION")
        );
        return ExitCode::FAILURE;
    }
    logging::start();
    failure::hide_panic_messages();
    let served = crate::runtime::runtime().context("no threads to run on").and_then(|runtime| {
        let served = runtime.block_on(run(Arc::new(provider)));
        // Dropping the runtime would wait for work whose result nobody can save.
        runtime.shutdown_background();
        served
    });
    let Err(error) = served else { return ExitCode::SUCCESS };
    // The client shows whatever it reads in place of the handshake.
    let _ = writeln!(io::stdout(), "The provider cannot run: {error:#}");
    ExitCode::FAILURE
}

async fn run(provider: Arc<dyn Provider>) -> anyhow::Result<()> {
    let offered = std::env::var("PLUGIN_PROTOCOL_VERSIONS").unwrap_or_else(|_| PROTOCOL.to_owned());
    ensure!(
        offered.split(',').any(|version| version == PROTOCOL),
        "it needs Terraform 1.0 or later, or OpenTofu"
    );

    let lifecycle = Lifecycle::default();
    lifecycle.watch().context("signals cannot be caught")?;
    let service = ProviderServer::new(Service::new(provider, lifecycle.stop.clone()));
    let router = Server::builder()
        .add_service(service.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(GrpcControllerServer::new(lifecycle.clone()))
        .add_service(GrpcStdioServer::new(lifecycle.clone()));

    let listener =
        Listener::bind().await.context("no socket can be made; set TMPDIR to a short, writable folder")?;
    let connections = Box::pin(stream::repeat(()).then(|()| listener.accept()));
    let serving = async {
        let Some(client) = std::env::var("PLUGIN_CLIENT_CERT").ok().filter(|pem| !pem.is_empty()) else {
            ensure!(Listener::IS_PRIVATE, "it needs TLS on this system; unset TF_DISABLE_PLUGIN_TLS");
            announce(&listener, &[])?;
            return Ok(router.serve_with_incoming(connections).await?);
        };
        let (acceptor, certificate) = tls::acceptor(&client)?;
        announce(&listener, &certificate)?;
        let trusted = connections
            .map_ok(|connection| acceptor.accept(connection))
            .try_buffer_unordered(CONCURRENT_HANDSHAKES)
            .inspect_err(|error| tracing::warn!(%error, "refused a connection"))
            .filter(|handshake| future::ready(handshake.is_ok()));
        anyhow::Ok(router.serve_with_incoming(trusted).await?)
    };
    lifecycle.exit.run_until_cancelled(serving).await.unwrap_or(Ok(()))
}

fn announce(listener: &Listener, certificate: &[u8]) -> io::Result<()> {
    let certificate = BASE64_STANDARD_NO_PAD.encode(certificate);
    writeln!(io::stdout(), "1|{PROTOCOL}|{}|grpc|{certificate}", listener.address)
}
