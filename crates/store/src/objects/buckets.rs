//! Objects in S3. Each is known by its URL, as a path.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::client::SpawnedReqwestConnector;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::fleet::{Fleet, Prefix, causes, runtime};

const AT_ONCE: usize = 16;
const CACHE_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Bucket {
    /// `s3://NAME`.
    pub url: String,
    pub client: Arc<dyn ObjectStore>,
}

impl Bucket {
    /// The one that has the hot tables.
    pub fn of_tables(fleet: &Fleet) -> Result<Self> {
        Self::new(fleet, &fleet.objects.bucket)
    }

    fn new(fleet: &Fleet, name: &str) -> Result<Self> {
        // A sender waits for a write, and tries again by itself.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        let mut s3 = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_retry(retry)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "120s")
            .with_http_connector(SpawnedReqwestConnector::new(runtime().handle().clone()));
        // A bucket with Object Lock refuses an object that comes without one.
        if fleet.checksums.unwrap_or(true) {
            s3 = s3.with_checksum_algorithm(Checksum::SHA256);
        }
        if let Some(region) = &fleet.region {
            s3 = s3.with_region(region);
        }
        if let Some(endpoint) = &fleet.endpoint {
            if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
                return Err(Error::Refused(
                    "`endpoint` under [fleet] must begin with http:// or https://".into(),
                ));
            } else if s3
                .get_config_value(&AmazonS3ConfigKey::AccessKeyId)
                .is_none()
            {
                // The client would ask Amazon's metadata address for some.
                return Err(Error::Refused(format!(
                    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for {endpoint}"
                )));
            }
            // Of the client's two settings for an endpoint, this one wins, so no variable of the environment can.
            s3 = s3
                .with_config(
                    AmazonS3ConfigKey::S3Endpoint,
                    endpoint.trim_end_matches('/'),
                )
                .with_allow_http(endpoint.starts_with("http://"));
        }
        let url = format!("s3://{name}");
        let client = s3
            .build()
            .map_err(|error| Error::Refused(format!("{url} cannot be used: {error}")))?;
        Ok(Self {
            url,
            client: Arc::new(client),
        })
    }

    fn explain(&self, path: &Path, error: object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let why = causes(&error);
        let refusal = |why: String| Error::Service {
            place: self.url.clone(),
            why,
            is_refusal: true,
        };
        let outage = |why: String| Error::Service {
            place: self.url.clone(),
            why,
            is_refusal: false,
        };
        // The client gives S3's own code only as text.
        let element = |tag| {
            why.split_once(tag)
                .and_then(|(_, rest)| rest.split_once('<'))
                .map_or("", |(text, _)| text)
        };
        let code = element("<Code>");
        match (error, code) {
            (_, "NoSuchBucket") => refusal("there is no such bucket; make it first".into()),
            (PermissionDenied { .. } | Unauthenticated { .. }, _) | (_, "AccessDenied") => {
                refusal(format!(
                    "it refused the credentials ({code}); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may \
                 list, read, write and delete there"
                ))
            }
            (_, "InvalidRange") => Error::damaged(path, "it is cut short"),
            (NotFound { .. }, _) => Error::damaged(
                path,
                "it is missing, unless it was replaced during this read",
            ),
            (error, "") => outage(root_cause(&error).to_string()),
            (_, code) => outage(format!("it answered {code}: {}", element("<Message>"))),
        }
    }
}

/// What is wrapped around it holds the object's key and the client's settings, which are of no use to a sender.
fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    error.source().map_or(error, root_cause)
}

/// Where one part of the store is.
pub(super) struct Root {
    pub(super) path: PathBuf,
    folder: Key,
    pub(super) bucket: Bucket,
}

pub(crate) struct Buckets {
    pub(super) tables: Root,
    pub(super) payloads: Root,
    pub(super) cold: Root,
    /// Whole objects, and their size in all.
    cache: Mutex<(LruCache<PathBuf, Bytes>, usize)>,
}

impl Buckets {
    pub(super) fn new(fleet: &Fleet) -> Result<Self> {
        let tables = Bucket::of_tables(fleet)?;
        let root = |prefix: &Option<Prefix>| {
            let Prefix { bucket, folder } = prefix.as_ref().unwrap_or(&fleet.objects);
            let bucket = if *bucket == fleet.objects.bucket {
                tables.clone()
            } else {
                Bucket::new(fleet, bucket)?
            };
            Ok::<_, Error>(Root {
                path: format!("{}/{folder}", bucket.url).into(),
                folder: folder.clone(),
                bucket,
            })
        };
        let cache = Mutex::new((LruCache::unbounded(), 0));
        Ok(Self {
            tables: root(&None)?,
            payloads: root(&fleet.payloads)?,
            cold: root(&fleet.cold)?,
            cache,
        })
    }

    pub(super) fn locate(&self, path: &Path) -> Result<(&Bucket, Key)> {
        let under = |root: &Root| {
            let names = path
                .strip_prefix(&root.path)
                .ok()?
                .iter()
                .map(|it| it.to_string_lossy().into_owned());
            Some(names.fold(root.folder.clone(), |key, name| key.join(name)))
        };
        let found = [&self.tables, &self.payloads, &self.cold]
            .into_iter()
            .find_map(|it| Some((&it.bucket, under(it)?)));
        found.ok_or_else(|| {
            Error::Refused(format!(
                "{} is in none of this fleet's buckets",
                path.display()
            ))
        })
    }

    /// They are durable when it returns.
    pub(crate) fn put(&self, objects: Vec<(PathBuf, Bytes)>) -> Result<()> {
        let put = async |(path, bytes): (PathBuf, Bytes)| {
            let (bucket, key) = self.locate(&path)?;
            bucket
                .client
                .put(&key, bytes.into())
                .await
                .map(drop)
                .map_err(|it| bucket.explain(&path, it))
        };
        runtime().block_on(
            stream::iter(objects)
                .map(put)
                .buffer_unordered(AT_ONCE)
                .try_collect(),
        )
    }

    async fn fetch(&self, path: &Path) -> Result<Bytes> {
        if let Some(bytes) = self.cache.lock().0.get(path) {
            return Ok(bytes.clone());
        }
        let (bucket, key) = self.locate(path)?;
        let bytes = async { bucket.client.get(&key).await?.bytes().await }
            .await
            .map_err(|it| bucket.explain(path, it))?;
        let (cached, size) = &mut *self.cache.lock();
        *size += bytes.len()
            - cached
                .put(path.into(), bytes.clone())
                .map_or(0, |it| it.len())
                .min(bytes.len());
        while *size > CACHE_BYTES
            && let Some((_, oldest)) = cached.pop_lru()
        {
            *size -= oldest.len();
        }
        Ok(bytes)
    }

    pub(super) fn whole(&self, path: &Path) -> Result<Bytes> {
        runtime().block_on(self.fetch(path))
    }

    /// What fails here fails again when it is read.
    pub(super) fn prefetch(&self, paths: impl Iterator<Item = PathBuf>) {
        runtime().block_on(
            stream::iter(paths)
                .for_each_concurrent(AT_ONCE, async |path| _ = self.fetch(&path).await),
        );
    }

    pub(super) fn forget(&self) {
        *self.cache.lock() = (LruCache::unbounded(), 0);
    }

    pub(super) fn forget_one(&self, path: &Path) {
        let (cached, size) = &mut *self.cache.lock();
        *size -= cached.pop(path).map_or(0, |bytes| bytes.len());
    }

    pub(super) fn part(&self, path: &Path, range: Range<u64>) -> Result<Bytes> {
        let (bucket, key) = self.locate(path)?;
        runtime()
            .block_on(bucket.client.get_range(&key, range))
            .map_err(|it| bucket.explain(path, it))
    }

    /// Shows each object under a folder, after the path of the folder's entry that it is or is in.
    pub(super) fn list(
        &self,
        folder: &Path,
        mut visit: impl FnMut(PathBuf, &ObjectMeta),
    ) -> Result<()> {
        let (bucket, key) = self.locate(folder)?;
        let listed = bucket.client.list(Some(&key)).map_ok(|object| {
            let entry = object
                .location
                .prefix_match(&key)
                .and_then(|mut names| names.next());
            entry
                .into_iter()
                .for_each(|name| visit(folder.join(name.as_ref()), &object));
        });
        runtime()
            .block_on(listed.try_collect())
            .map_err(|it| bucket.explain(folder, it))
    }

    /// Objects, and folders of them. One that is not there is no error.
    pub(crate) fn delete(&self, paths: &[PathBuf]) -> Result<()> {
        let delete = async |path: &PathBuf| {
            let (bucket, key) = self.locate(path)?;
            let keys = match super::holds_tables(path) {
                true => bucket
                    .client
                    .list(Some(&key))
                    .map_ok(|it| it.location)
                    .boxed(),
                false => stream::iter([Ok(key)]).boxed(),
            };
            bucket
                .client
                .delete_stream(keys)
                .map_ok(drop)
                .try_collect::<()>()
                .await
                .map_err(|it| bucket.explain(path, it))
        };
        runtime().block_on(
            stream::iter(paths)
                .map(delete)
                .buffer_unordered(AT_ONCE)
                .try_collect(),
        )
    }
}
