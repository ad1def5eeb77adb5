//! The settings of a store that many nodes share, and the threads on which it reaches its two services.

use std::num::NonZeroU16;
use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;
use tokio::runtime::Runtime;

use crate::error::{Error, Result};

/// How often a node must call [`Store::catch_up`](crate::Store::catch_up).
pub const CATCH_UP: Duration = Duration::from_millis(250);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fleet {
    /// PostgreSQL's URL.
    pub catalog: String,
    pub objects: Prefix,
    pub payloads: Option<Prefix>,
    pub cold: Option<Prefix>,
    /// Of an S3 other than Amazon's.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// `false` for a service that refuses S3's SHA-256 checksums.
    pub checksums: Option<bool>,
    /// A Ballista scheduler's host and port.
    pub ballista: Option<String>,
    lease_seconds: Option<NonZeroU16>,
    grace_seconds: Option<NonZeroU16>,
}

impl Fleet {
    /// How long a dead or paused node holds up the work that it had claimed.
    pub(crate) fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.map_or(30, NonZeroU16::get).into())
    }

    /// How long an object outlives its place in the catalog, for the reads that are under way on any node.
    pub(crate) fn grace(&self) -> Duration {
        Duration::from_secs(self.grace_seconds.map_or(600, NonZeroU16::get).into())
    }
}

/// `s3://BUCKET` or `s3://BUCKET/FOLDER`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix {
    pub(crate) bucket: String,
    pub(crate) folder: object_store::path::Path,
}

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORM: &str = "give a bucket, such as s3://telemetry or s3://telemetry/untaken";
        let place = text.strip_prefix("s3://").ok_or(FORM)?;
        let (bucket, folder) = place.split_once('/').unwrap_or((place, ""));
        let is_name = !bucket.is_empty()
            && bucket
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it));
        let folder = object_store::path::Path::parse(folder)
            .ok()
            .filter(|_| is_name)
            .ok_or(FORM)?;
        Ok(Self {
            bucket: bucket.into(),
            folder,
        })
    }
}

/// The store's methods block. Its clients have threads of their own, so that they work whatever the caller's do.
pub(crate) fn runtime() -> &'static Runtime {
    #[expect(
        clippy::expect_used,
        reason = "it fails only in a process that can start no thread"
    )]
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads(2)
            .thread_name("fleet")
            .enable_all()
            .build()
            .expect("a runtime")
    });
    &RUNTIME
}

pub(crate) fn within<T>(
    patience: Duration,
    place: &str,
    work: impl Future<Output = T>,
) -> Result<T> {
    runtime()
        .block_on(async { tokio::time::timeout(patience, work).await })
        .map_err(|_| Error::Service {
            place: place.into(),
            why: format!("it did not answer in {} s", patience.as_secs()),
            is_refusal: false,
        })
}

/// An error with what lay behind it, since a client's own message seldom says.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let messages = std::iter::successors(Some(error), |it| it.source()).map(ToString::to_string);
    messages
        .reduce(|all, next| {
            if all.contains(&next) {
                all
            } else {
                format!("{all}: {next}")
            }
        })
        .unwrap_or_default()
}
