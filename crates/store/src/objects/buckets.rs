//! Objects in S3, with a cache of those that have been fetched whole.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use object_store::path::Path as ObjectKey;
use object_store::{ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;
use untaken_model::{ClosedSet, Time};

use super::Tier;
use super::backend::{
    Backend, ByteRange, ContentVersion, ObjectKeyVersions, ObjectWriter, OpenedObject, RangeReader,
    ReadPattern,
};
use super::bucket::Bucket;
use crate::error::{Error, Refusal, Result};
use crate::fleet::client::runtime;
use crate::fleet::{BucketPrefix, Fleet};

const CONCURRENT_REQUESTS: usize = 16;
const CACHE_BYTES: usize = 256 << 20;

/// A folder in a bucket, which holds one group of the store's objects.
struct Root {
    /// `s3://BUCKET/FOLDER`.
    path: PathBuf,
    folder: ObjectKey,
    bucket: Bucket,
}

pub(super) struct Buckets {
    tables: Root,
    payloads: Root,
    cold: Root,
    cache: Mutex<Cache>,
}

impl Buckets {
    pub(super) fn connect(fleet: &Fleet) -> Result<Self> {
        let main_bucket = Bucket::for_tables(fleet)?;
        let root = |prefix: &BucketPrefix| -> Result<Root> {
            let bucket = if prefix.bucket == fleet.objects.bucket {
                main_bucket.clone()
            } else {
                Bucket::new(fleet, &prefix.bucket)?
            };
            Ok(Root {
                path: format!("{}/{}", bucket.url, prefix.folder).into(),
                folder: prefix.folder.clone(),
                bucket,
            })
        };
        Ok(Self {
            tables: root(&fleet.objects)?,
            payloads: root(fleet.payloads.as_ref().unwrap_or(&fleet.objects))?,
            cold: root(fleet.cold.as_ref().unwrap_or(&fleet.objects))?,
            cache: Mutex::new(Cache::new()),
        })
    }

    /// The roots of the hot tables, the payloads and the cold tier.
    pub(super) fn root_paths(&self) -> [PathBuf; 3] {
        [&self.tables, &self.payloads, &self.cold].map(|root| root.path.clone())
    }

    /// Splits a path into its bucket and the key within that bucket.
    fn locate(&self, path: &Path) -> Result<(&Bucket, ObjectKey)> {
        for root in [&self.tables, &self.payloads, &self.cold] {
            let Ok(relative) = path.strip_prefix(&root.path) else {
                continue;
            };
            let mut key = root.folder.clone();
            for name in relative {
                key = key.join(name.to_string_lossy().into_owned());
            }
            return Ok((&root.bucket, key));
        }
        Err(Refusal::OutsideBuckets(path.into()).into())
    }

    async fn put_one(&self, path: PathBuf, bytes: Bytes) -> Result<()> {
        let (bucket, key) = self.locate(&path)?;
        bucket
            .client
            .put(&key, bytes.into())
            .await
            .map_err(|error| bucket.convert_error(&path, error))?;
        Ok(())
    }

    async fn fetch(&self, path: &Path) -> Result<Bytes> {
        if let Some(bytes) = self.cache.lock().get(path) {
            return Ok(bytes);
        }
        let (bucket, key) = self.locate(path)?;
        let convert = |error| bucket.convert_error(path, error);
        let response = bucket.client.get(&key).await.map_err(convert)?;
        let bytes = response.bytes().await.map_err(convert)?;
        self.cache.lock().insert(path, bytes.clone());
        Ok(bytes)
    }

    async fn delete_one(&self, path: &Path) -> Result<()> {
        let (bucket, key) = self.locate(path)?;
        let keys = if is_tables_folder(path) {
            bucket
                .client
                .list(Some(&key))
                .map_ok(|object| object.location)
                .boxed()
        } else {
            stream::iter([Ok(key)]).boxed()
        };
        let mut deletions = bucket.client.delete_stream(keys);
        while let Some(deleted) = deletions.next().await {
            deleted.map_err(|error| bucket.convert_error(path, error))?;
        }
        Ok(())
    }

    async fn list_versions_in(&self, folder: &Path) -> Result<ObjectKeyVersions> {
        let (bucket, prefix) = self.locate(folder)?;
        let mut versions = HashMap::new();
        let mut listing = bucket.client.list(Some(&prefix));
        while let Some(object) = listing.next().await {
            let object = object.map_err(|error| bucket.convert_error(folder, error))?;
            if let Some(etag) = object.e_tag {
                versions.insert(object.location, ContentVersion::ETag(etag));
            }
        }
        Ok(versions)
    }

    /// Visits every object under a folder, at any depth. With each comes the entry of `folder` that
    /// is the object or contains it.
    fn visit_objects(
        &self,
        folder: &Path,
        mut visit: impl FnMut(PathBuf, ObjectMeta),
    ) -> Result<()> {
        let (bucket, prefix) = self.locate(folder)?;
        runtime().block_on(async {
            let mut listing = bucket.client.list(Some(&prefix));
            while let Some(object) = listing.next().await {
                let object = object.map_err(|error| bucket.convert_error(folder, error))?;
                let name = object
                    .location
                    .prefix_match(&prefix)
                    .and_then(|mut names| names.next());
                if let Some(entry) = name.map(|name| folder.join(name.as_ref())) {
                    visit(entry, object);
                }
            }
            Ok(())
        })
    }
}

/// S3 has no folders, so deleting a segment's tables means listing the objects under their prefix.
fn is_tables_folder(path: &Path) -> bool {
    let parent_name = path
        .parent()
        .and_then(Path::file_name)
        .and_then(|name| name.to_str());
    parent_name.is_some_and(|name| Tier::parse(name).is_some())
}

impl Backend for Buckets {
    fn create(&self, path: PathBuf) -> Result<Box<dyn ObjectWriter + '_>> {
        Ok(Box::new(Upload {
            buckets: self,
            path,
            buffer: Vec::new(),
        }))
    }

    fn put(&self, objects: Vec<(PathBuf, Bytes)>) -> Result<()> {
        let uploads = stream::iter(objects).map(|(path, bytes)| self.put_one(path, bytes));
        runtime().block_on(uploads.buffer_unordered(CONCURRENT_REQUESTS).try_collect())
    }

    fn put_in_new_folder(&self, _folder: &Path, objects: Vec<(PathBuf, Bytes)>) -> Result<()> {
        self.put(objects)
    }

    /// Fetches the object whole, since another request costs more than the extra bytes do.
    fn open(&self, path: &Path) -> Result<OpenedObject> {
        Ok(OpenedObject::InMemory(
            runtime().block_on(self.fetch(path))?,
        ))
    }

    fn open_ranges(&self, path: &Path, pattern: ReadPattern) -> Result<Box<dyn RangeReader + '_>> {
        let whole = match pattern {
            ReadPattern::MostOfIt => Some(runtime().block_on(self.fetch(path))?),
            ReadPattern::AFewRanges => None,
        };
        Ok(Box::new(ObjectRanges {
            buckets: self,
            path: path.into(),
            whole,
        }))
    }

    fn delete(&self, paths: &[PathBuf]) -> Result<()> {
        let deletions = stream::iter(paths).map(|path| self.delete_one(path));
        runtime().block_on(
            deletions
                .buffer_unordered(CONCURRENT_REQUESTS)
                .try_collect(),
        )
    }

    fn list(&self, folder: &Path, written_before: Option<Time>) -> Result<Vec<PathBuf>> {
        let mut entries = BTreeSet::new();
        self.visit_objects(folder, |entry, object| {
            let written_at = Time(
                object
                    .last_modified
                    .timestamp_nanos_opt()
                    .unwrap_or(i64::MAX),
            );
            if written_before.is_none_or(|limit| written_at < limit) {
                entries.insert(entry);
            }
        })?;
        Ok(entries.into_iter().collect())
    }

    fn sizes(&self, folder: &Path) -> Result<HashMap<PathBuf, u64>> {
        let mut sizes = HashMap::new();
        self.visit_objects(folder, |entry, object| {
            sizes.insert(entry, object.size);
        })?;
        Ok(sizes)
    }

    fn object_key(&self, path: &Path) -> Result<ObjectKey> {
        let (_bucket, key) = self.locate(path)?;
        Ok(key)
    }

    fn version(&self, _path: &Path) -> Option<ContentVersion> {
        None
    }

    fn list_versions(&self, folders: &[PathBuf]) -> Result<ObjectKeyVersions> {
        let listings = stream::iter(folders).map(|folder| self.list_versions_in(folder));
        let listings: Vec<ObjectKeyVersions> =
            runtime().block_on(listings.buffer_unordered(CONCURRENT_REQUESTS).try_collect())?;
        Ok(listings.into_iter().flatten().collect())
    }

    fn tables_bucket(&self) -> Option<&Bucket> {
        Some(&self.tables.bucket)
    }

    fn prefetch(&self, paths: &mut dyn Iterator<Item = PathBuf>) {
        let distinct: BTreeSet<PathBuf> = paths.collect();
        // Errors are ignored here. The same fetch fails again when the object is opened.
        let fetch = async |path: PathBuf| _ = self.fetch(&path).await;
        runtime().block_on(stream::iter(distinct).for_each_concurrent(CONCURRENT_REQUESTS, fetch));
    }

    fn evict(&self, path: &Path) {
        self.cache.lock().remove(path);
    }

    fn evict_all(&self) {
        *self.cache.lock() = Cache::new();
    }
}

/// An object is gathered in memory and uploaded in one request.
struct Upload<'a> {
    buckets: &'a Buckets,
    path: PathBuf,
    buffer: Vec<u8>,
}

impl ObjectWriter for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.buckets.put(vec![(self.path, self.buffer.into())])
    }
}

struct ObjectRanges<'a> {
    buckets: &'a Buckets,
    path: PathBuf,
    /// If this is `None`, each range is a request of its own.
    whole: Option<Bytes>,
}

impl RangeReader for ObjectRanges<'_> {
    fn read(&mut self, range: ByteRange) -> Result<Vec<u8>> {
        let end = range.offset + range.length;
        let bytes: Vec<u8> = match &self.whole {
            Some(whole) => whole
                .get(range.offset as usize..end as usize)
                .unwrap_or_default()
                .into(),
            None => {
                let (bucket, key) = self.buckets.locate(&self.path)?;
                let fetched = runtime().block_on(bucket.client.get_range(&key, range.offset..end));
                fetched
                    .map_err(|error| bucket.convert_error(&self.path, error))?
                    .into()
            }
        };
        if bytes.len() as u64 != range.length {
            return Err(Error::damaged(&self.path, "it is cut short"));
        }
        Ok(bytes)
    }
}

/// The objects that were used most recently, up to [`CACHE_BYTES`] in all.
struct Cache {
    objects: LruCache<PathBuf, Bytes>,
    total_bytes: usize,
}

impl Cache {
    fn new() -> Self {
        Self {
            objects: LruCache::unbounded(),
            total_bytes: 0,
        }
    }

    fn get(&mut self, path: &Path) -> Option<Bytes> {
        self.objects.get(path).cloned()
    }

    fn insert(&mut self, path: &Path, bytes: Bytes) {
        self.remove(path);
        self.total_bytes += bytes.len();
        self.objects.put(path.into(), bytes);
        while self.total_bytes > CACHE_BYTES {
            let Some((_, oldest)) = self.objects.pop_lru() else {
                break;
            };
            self.total_bytes -= oldest.len();
        }
    }

    fn remove(&mut self, path: &Path) {
        if let Some(bytes) = self.objects.pop(path) {
            self.total_bytes -= bytes.len();
        }
    }
}
