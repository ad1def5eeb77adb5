//! The `[fleet]` section of the configuration: a store that many nodes share.

pub(crate) mod client;

use std::num::NonZeroU16;
use std::time::Duration;

use serde::Deserialize;

/// How often each node must call [`Store::catch_up`](crate::Store::catch_up).
pub const CATCH_UP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fleet {
    /// PostgreSQL's URL.
    pub catalog: String,
    /// Where the hot tables go, and by default everything else.
    pub objects: BucketPrefix,
    pub payloads: Option<BucketPrefix>,
    pub cold: Option<BucketPrefix>,
    /// The URL of an S3 service other than Amazon's.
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
    /// How long a dead or paused node can hold up a job that it had claimed.
    pub(crate) fn lease_duration(&self) -> Duration {
        let seconds = self.lease_seconds.map_or(30, NonZeroU16::get);
        Duration::from_secs(seconds.into())
    }

    /// How long an object is kept after the catalog stops listing it, so that reads which are under
    /// way on any node can finish.
    pub(crate) fn grace_period(&self) -> Duration {
        let seconds = self.grace_seconds.map_or(600, NonZeroU16::get);
        Duration::from_secs(seconds.into())
    }
}

/// `s3://BUCKET` or `s3://BUCKET/FOLDER`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct BucketPrefix {
    pub(crate) bucket: String,
    pub(crate) folder: object_store::path::Path,
}

impl TryFrom<String> for BucketPrefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "give a bucket, such as s3://telemetry or s3://telemetry/untaken";
        let location = text.strip_prefix("s3://").ok_or(EXPECTED)?;
        let (bucket, folder) = location.split_once('/').unwrap_or((location, ""));
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if bucket.is_empty() || !bucket.bytes().all(is_allowed) {
            return Err(EXPECTED);
        }
        let folder = object_store::path::Path::parse(folder).map_err(|_| EXPECTED)?;
        Ok(Self {
            bucket: bucket.into(),
            folder,
        })
    }
}
