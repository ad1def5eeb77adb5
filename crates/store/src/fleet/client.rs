//! Runs the asynchronous clients of PostgreSQL and S3 for the store's methods, which block.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// The clients have threads of their own, so that they make progress even if all of the caller's
/// threads are blocked.
pub(crate) fn runtime() -> &'static Runtime {
    #[expect(
        clippy::expect_used,
        reason = "it fails only in a process that can start no thread"
    )]
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("fleet")
            .enable_all()
            .build()
            .expect("a runtime")
    });
    &RUNTIME
}

/// Fails if `service` takes longer than `timeout` over the request.
pub(crate) async fn with_timeout<T>(
    timeout: Duration,
    service: &str,
    request: impl Future<Output = T>,
) -> Result<T> {
    let answer = tokio::time::timeout(timeout, request).await;
    answer.map_err(|_elapsed| Error::Service {
        service: service.into(),
        reason: format!("it did not answer in {} s", timeout.as_secs()),
        is_permanent: false,
    })
}

/// An error's message followed by its causes, since a client's own message seldom says enough.
pub(crate) fn describe_with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut description = error.to_string();
    let mut next = error.source();
    while let Some(cause) = next {
        let message = cause.to_string();
        if !description.contains(&message) {
            description = format!("{description}: {message}");
        }
        next = cause.source();
    }
    description
}
