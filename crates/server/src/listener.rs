//! Accepts connections on a port, with TLS or without, and limits how many are open.

use std::io;
use std::sync::Arc;

use axum::Router;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::connection::{self, Activity};
use crate::tls::Tls;

const MAX_CONNECTIONS: u64 = 4096;

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
}

/// What the connections of all ports share.
#[derive(Clone)]
pub(crate) struct ConnectionContext {
    router: Router,
    /// One permit for each connection that may be open.
    slots: Arc<Semaphore>,
    shutdown: CancellationToken,
}

impl Listener {
    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.socket.local_addr()?))
    }

    /// Returns once the server is shutting down and this port's connections have ended.
    pub(crate) async fn serve(mut self, context: ConnectionContext) {
        let mut connections = JoinSet::new();
        loop {
            let accept = self.accept(&context.slots);
            let Some((stream, slot)) = context.shutdown.run_until_cancelled(accept).await else {
                break;
            };
            let connection = context.clone().serve_until_idle(stream, self.tls.clone());
            connections.spawn(async move {
                connection.await;
                drop(slot);
            });

            // The set keeps each finished task until it is joined.
            while connections.try_join_next().is_some() {}
        }

        drop(self.socket);
        while connections.join_next().await.is_some() {}
    }

    /// Waits for a client, and then for a free slot.
    async fn accept(
        &mut self,
        slots: &Arc<Semaphore>,
    ) -> (TcpStream, Option<OwnedSemaphorePermit>) {
        // Unlike tokio's, axum's `accept` retries after an error.
        let (stream, _client_address) = axum::serve::Listener::accept(&mut self.socket).await;
        _ = stream.set_nodelay(true);
        let slot = slots.clone().acquire_owned().await.ok();
        (stream, slot)
    }
}

impl ConnectionContext {
    pub(crate) fn new(router: Router, shutdown: CancellationToken) -> Self {
        Self {
            router,
            slots: Arc::new(Semaphore::new(connection_limit())),
            shutdown,
        }
    }

    /// The idle timeout covers the TLS handshake too.
    async fn serve_until_idle(self, stream: TcpStream, tls: Option<Tls>) {
        let activity = Activity::new();
        let serve = async {
            let Some(tls) = tls else {
                return connection::serve(stream, self.router, activity.clone(), &self.shutdown)
                    .await;
            };
            let handshake = self.shutdown.run_until_cancelled(tls.accept(stream));
            if let Some(Ok(stream)) = handshake.await {
                connection::serve(stream, self.router, activity.clone(), &self.shutdown).await;
            }
        };
        tokio::select! {
            () = serve => {}
            () = activity.wait_until_idle(&self.slots) => {}
        }
    }
}

/// Raises the process's limit on open files if it can. Clients get at most half of the files, so
/// that the store can always open its own.
fn connection_limit() -> usize {
    let wanted_files = 2 * MAX_CONNECTIONS;
    let allowed_files = rlimit::increase_nofile_limit(wanted_files).unwrap_or(wanted_files);
    (allowed_files / 2).min(MAX_CONNECTIONS) as usize
}
