//! Immutable objects, in a folder or in buckets. Each has a random name, which is never used twice and from which its
//! key is derived.

mod buckets;
pub(crate) mod files;
mod opened;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;
use untaken_model::{ClosedSet, Tenant, Time};

pub use self::buckets::Bucket;
use self::buckets::Buckets;
use self::files::{NewFile, sync_folder};
use self::opened::Source;
pub(crate) use self::opened::{Opened, Parts};
use crate::catalog::segments::{SegmentId, Tier};
use crate::error::{At, Result};
use crate::fleet::Fleet;

const BATCHES: &str = "batches";
const COLD: &str = "cold";
const PAYLOADS: [&str; 2] = ["payloads", "pinned/payloads"];
pub(crate) const LEDGER: &str = "ledger";
/// Those that are swept.
pub(crate) const FOLDERS: [&str; 6] = [BATCHES, "hot", PAYLOADS[0], COLD, "pinned", PAYLOADS[1]];

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(io::Error::from)
        .at(Path::new("the system's random numbers"))
        .map(|()| bytes)
}

pub(crate) type Tags = HashMap<object_store::path::Path, String>;

pub(crate) struct Objects {
    root: PathBuf,
    buckets: Option<Buckets>,
}

impl Objects {
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            root: folder.into(),
            buckets: None,
        }
    }

    /// `folder` is the node's own.
    pub(crate) fn of_fleet(folder: &Path, fleet: &Fleet) -> Result<Self> {
        Ok(Self {
            root: folder.into(),
            buckets: Some(Buckets::new(fleet)?),
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn buckets(&self) -> Option<&Buckets> {
        self.buckets.as_ref()
    }

    pub(crate) fn new_name(&self) -> Result<String> {
        random::<16>().map(hex::encode)
    }

    pub(crate) fn folder(&self, name: &str) -> PathBuf {
        let root = match &self.buckets {
            None => &self.root,
            Some(buckets) if name == BATCHES || PAYLOADS.contains(&name) => &buckets.payloads.path,
            Some(buckets) if name == COLD => &buckets.cold.path,
            Some(buckets) => &buckets.tables.path,
        };
        root.join(name)
    }

    pub(crate) fn batch(&self, name: &str) -> PathBuf {
        self.folder(BATCHES).join(name)
    }

    pub(crate) fn payloads(&self, segment: &SegmentId) -> PathBuf {
        self.folder(PAYLOADS[usize::from(segment.tier == Tier::Pinned)])
            .join(&segment.name)
    }

    /// The folder of a segment's tables.
    pub(crate) fn tables(&self, segment: &SegmentId) -> PathBuf {
        self.folder(segment.tier.as_str()).join(&segment.name)
    }

    pub(crate) fn table(&self, segment: &SegmentId, table: &str) -> PathBuf {
        self.tables(segment).join(format!("{table}.parquet"))
    }

    pub(crate) fn ledger(&self, tenant: &Tenant) -> PathBuf {
        self.root.join(LEDGER).join(tenant.as_str())
    }

    /// What DataFusion knows a file by.
    pub(crate) fn key(&self, path: &Path) -> Result<object_store::path::Path> {
        match &self.buckets {
            Some(buckets) => buckets.locate(path).map(|(_, key)| key),
            None => object_store::path::Path::from_filesystem_path(path)
                .map_err(io::Error::other)
                .at(path),
        }
    }

    pub(crate) fn bucket_of_tables(&self) -> Option<&Bucket> {
        self.buckets.as_ref().map(|it| &it.tables.bucket)
    }

    /// Makes the folders of an embedded store.
    pub(crate) fn prepare(&self) -> Result<()> {
        let mut folders = FOLDERS
            .into_iter()
            .chain([LEDGER])
            .map(|name| self.root.join(name));
        folders.try_for_each(|folder| fs::create_dir_all(&folder).at(&folder))?;
        let folder = std::path::absolute(&self.root).at(&self.root)?;
        folder
            .join("pinned")
            .ancestors()
            .take(3)
            .try_for_each(sync_folder)
    }

    /// Whether anything has been stored in the folder, whatever the catalog says.
    pub(crate) fn exist(&self) -> bool {
        let mut entries = FOLDERS
            .iter()
            .flat_map(|name| fs::read_dir(self.root.join(name)))
            .flatten()
            .flatten();
        entries.any(|entry| entry.file_name() != "payloads")
    }

    pub(crate) fn create(&self, path: PathBuf) -> Result<NewObject<'_>> {
        match &self.buckets {
            Some(buckets) => Ok(NewObject::Upload(buckets, path, Vec::new())),
            None => NewFile::create(path).map(NewObject::File),
        }
    }

    /// A segment's tables, durable when it returns.
    pub(crate) fn save_tables(&self, folder: &Path, tables: Vec<(PathBuf, Bytes)>) -> Result<()> {
        if let Some(buckets) = &self.buckets {
            return buckets.put(tables);
        }
        let save = || {
            fs::create_dir(folder).at(folder)?;
            tables
                .into_iter()
                .try_for_each(|(path, bytes)| files::save(path, &bytes))?;
            folder.parent().into_iter().try_for_each(sync_folder)
        };
        save().inspect_err(|_| files::delete(folder))
    }

    /// One that the catalog names. From a bucket it comes whole, since a request costs more than its bytes do.
    pub(crate) fn open(&self, path: &Path) -> Result<Opened> {
        match &self.buckets {
            Some(buckets) => buckets.whole(path).map(Opened::Fetched),
            None => files::open(path).map(Opened::File),
        }
    }

    /// A batch or a payload object, to read parts of.
    pub(crate) fn parts(&self, path: PathBuf) -> Result<Parts<'_>> {
        let source = match &self.buckets {
            // Its other runs are wanted next.
            Some(buckets) if path.starts_with(self.folder(BATCHES)) => {
                Source::Fetched(buckets.whole(&path)?)
            }
            Some(buckets) => Source::Bucket(buckets),
            None => Source::File(files::open(&path)?),
        };
        Ok(Parts { path, source })
    }

    /// Asks for many at once what is about to be opened one by one.
    pub(crate) fn prefetch(&self, paths: impl Iterator<Item = PathBuf>) {
        if let Some(buckets) = &self.buckets {
            buckets.prefetch(BTreeSet::from_iter(paths).into_iter());
        }
    }

    /// So that each is read afresh.
    pub(crate) fn forget(&self) {
        self.buckets.iter().for_each(Buckets::forget);
    }

    pub(crate) fn forget_one(&self, path: &Path) {
        self.buckets
            .iter()
            .for_each(|buckets| buckets.forget_one(path));
    }

    /// The bucket's tag of each file of the hot tables, by its key.
    pub(crate) fn tags(&self) -> Result<Tags> {
        let mut tags = Tags::new();
        for (buckets, tier) in self
            .buckets
            .iter()
            .flat_map(|buckets| [(buckets, Tier::Hot), (buckets, Tier::Pinned)])
        {
            buckets.list(&self.folder(tier.as_str()), |_, object| {
                tags.extend(
                    object
                        .e_tag
                        .clone()
                        .map(|tag| (object.location.clone(), tag)),
                )
            })?;
        }
        Ok(tags)
    }

    /// The objects that are not among `known`. Of those in buckets, only the ones that were written before the time
    /// that `written_by` gives for their folder.
    pub(crate) fn others(
        &self,
        known: &HashSet<PathBuf>,
        written_by: impl Fn(&str) -> Time,
    ) -> Result<BTreeSet<PathBuf>> {
        let (mut others, is_other) = (BTreeSet::new(), |path: &PathBuf| {
            is_object(path) && !known.contains(path)
        });
        for name in FOLDERS {
            let Some(buckets) = &self.buckets else {
                others.extend(
                    files::entries(&self.folder(name))?
                        .iter()
                        .map(|it| it.path())
                        .filter(is_other),
                );
                continue;
            };
            buckets.list(&self.folder(name), |path, object| {
                let is_old = object
                    .last_modified
                    .timestamp_nanos_opt()
                    .is_some_and(|it| Time(it) < written_by(name));
                others.extend(Some(path).filter(|path| is_old && is_other(path)));
            })?;
        }
        Ok(others)
    }

    pub(crate) fn payload_sizes(&self) -> Result<HashMap<PathBuf, u64>> {
        let mut sizes = HashMap::new();
        for folder in PAYLOADS.map(|name| self.folder(name)) {
            match &self.buckets {
                Some(buckets) => {
                    buckets.list(&folder, |path, object| _ = sizes.insert(path, object.size))?
                }
                None => {
                    let entries = files::entries(&folder).unwrap_or_default();
                    sizes.extend(
                        entries
                            .iter()
                            .filter_map(|it| Some((it.path(), it.metadata().ok()?.len()))),
                    );
                }
            }
        }
        Ok(sizes)
    }
}

pub(crate) fn is_object(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.len() == 32 && hex::decode(name.as_encoded_bytes()).is_ok())
}

fn holds_tables(path: &Path) -> bool {
    path.parent()
        .and_then(|folder| Tier::parse(folder.file_name()?.to_str()?))
        .is_some()
}

/// An object that is being written. Dropped before [`NewObject::finish`], it leaves nothing.
pub(crate) enum NewObject<'o> {
    File(NewFile),
    Upload(&'o Buckets, PathBuf, Vec<u8>),
}

impl NewObject<'_> {
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(file) => file.write(bytes)?,
            Self::Upload(_, _, buffer) => buffer.extend_from_slice(bytes),
        }
        Ok(())
    }

    /// When this returns, the object will survive a loss of power.
    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::File(file) => file.finish(),
            Self::Upload(buckets, path, buffer) => buckets.put(vec![(path, buffer.into())]),
        }
    }
}
