//! Immutable objects, in a folder or in S3 buckets.
//!
//! An object is identified by a path: a file's path, or an `s3://` URL held as a path. [`Objects`]
//! knows which path each thing has, and a [`Backend`] does the reading and writing.

mod backend;
mod bucket;
mod buckets;
pub(crate) mod files;

use std::fs;
use std::path::{Path, PathBuf};

use untaken_model::{ClosedSet, Tenant};
use untaken_vocabulary::closed_set;

pub(crate) use self::backend::{
    Backend, ByteRange, ContentVersion, ObjectKeyVersions, ObjectWriter, OpenedObject, RangeReader,
    ReadPattern,
};
pub use self::bucket::Bucket;
use self::buckets::Buckets;
use self::files::{LocalFiles, sync_folder};
use crate::error::{Result, WithPath};
use crate::fleet::Fleet;

pub(crate) const BATCHES: &str = "batches";
pub(crate) const HOT: &str = "hot";
pub(crate) const PAYLOADS: &str = "payloads";
pub(crate) const COLD: &str = "cold";
pub(crate) const PINNED: &str = "pinned";
pub(crate) const PINNED_PAYLOADS: &str = "pinned/payloads";
pub(crate) const LEDGER: &str = "ledger";
/// The folders that hold objects. An object in them that the catalog does not list gets deleted.
pub(crate) const OBJECT_FOLDERS: [&str; 6] =
    [BATCHES, HOT, PAYLOADS, COLD, PINNED, PINNED_PAYLOADS];

closed_set! {
    /// Each tier's name is also the name of the folder that holds its tables.
    #[derive(Default)]
    Tier {
        #[default]
        Hot = "hot",
        /// Pinned runs that have outlived the hot tier. They are queried like hot runs, and
        /// compressed harder.
        Pinned = "pinned",
        Cold = "cold",
    }
}

#[derive(Clone, Default)]
pub(crate) struct SegmentId {
    /// The catalog's number for the segment. Zero until the catalog lists it.
    pub(crate) number: i64,
    pub(crate) tier: Tier,
    /// The random name of the segment's objects.
    pub(crate) name: String,
}

/// The layout of a store's objects. A fleet may keep each of three groups in a different bucket.
pub(crate) struct Objects {
    tables_root: PathBuf,
    payloads_root: PathBuf,
    cold_root: PathBuf,
    pub(crate) backend: Box<dyn Backend>,
}

impl Objects {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self {
            tables_root: folder.into(),
            payloads_root: folder.into(),
            cold_root: folder.into(),
            backend: Box::new(LocalFiles),
        }
    }

    pub(crate) fn in_buckets(fleet: &Fleet) -> Result<Self> {
        let buckets = Buckets::connect(fleet)?;
        let [tables_root, payloads_root, cold_root] = buckets.root_paths();
        Ok(Self {
            tables_root,
            payloads_root,
            cold_root,
            backend: Box::new(buckets),
        })
    }

    /// The path of one of [`OBJECT_FOLDERS`].
    pub(crate) fn folder(&self, name: &str) -> PathBuf {
        let root = match name {
            BATCHES | PAYLOADS | PINNED_PAYLOADS => &self.payloads_root,
            COLD => &self.cold_root,
            _ => &self.tables_root,
        };
        root.join(name)
    }

    pub(crate) fn batch_path(&self, name: &str) -> PathBuf {
        self.folder(BATCHES).join(name)
    }

    pub(crate) fn payloads_path(&self, segment: &SegmentId) -> PathBuf {
        let folder = if segment.tier == Tier::Pinned {
            PINNED_PAYLOADS
        } else {
            PAYLOADS
        };
        self.folder(folder).join(&segment.name)
    }

    /// The folder that holds a segment's Parquet files.
    pub(crate) fn tables_path(&self, segment: &SegmentId) -> PathBuf {
        self.folder(segment.tier.as_str()).join(&segment.name)
    }

    pub(crate) fn table_path(&self, segment: &SegmentId, table: &str) -> PathBuf {
        self.tables_path(segment).join(format!("{table}.parquet"))
    }
}

/// Where an embedded store keeps a tenant's ledger.
pub(crate) fn ledger_path(data_folder: &Path, tenant: &Tenant) -> PathBuf {
    data_folder.join(LEDGER).join(tenant.as_str())
}

/// Creates the subfolders of an embedded store, durably.
pub(crate) fn create_folders(data_folder: &Path) -> Result<()> {
    for name in OBJECT_FOLDERS.into_iter().chain([LEDGER]) {
        let path = data_folder.join(name);
        fs::create_dir_all(&path).with_path(&path)?;
    }
    let absolute = std::path::absolute(data_folder).with_path(data_folder)?;
    sync_folder(&absolute.join(PINNED))?;
    sync_folder(&absolute)?;
    if let Some(parent) = absolute.parent() {
        sync_folder(parent)?;
    }
    Ok(())
}

/// True if any object is stored in the data folder, whatever its catalog says.
pub(crate) fn folder_has_objects(data_folder: &Path) -> bool {
    for name in OBJECT_FOLDERS {
        let Ok(entries) = fs::read_dir(data_folder.join(name)) else {
            continue;
        };
        // `pinned/payloads` is one of the store's folders, and not an object in `pinned`.
        if entries.flatten().any(|entry| entry.file_name() != PAYLOADS) {
            return true;
        }
    }
    false
}
