//! A log, wherever its files are.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use tlog_tiles::{self as tlog, HashReader};

use crate::{Checkpoint, Error, Hash, Proof, PublicKey, Result, Signer};

pub(crate) const ENTRIES: &str = "entries.jsonl";
pub(crate) const HASHES: &str = "hashes";
pub(crate) const CHECKPOINT: &str = "checkpoint";
const PUBLIC_KEY: &str = "public-key";
pub const FILES: [&str; 4] = [ENTRIES, HASHES, PUBLIC_KEY, CHECKPOINT];

const HASH_BYTES: u64 = 32;
/// No entry or note is near this. It bounds what a damaged file can cost.
const MAX_LINE: u64 = 1 << 20;

pub trait Readable: Read + Seek {}

impl<T: Read + Seek> Readable for T {}

/// A log's [`FILES`], which stay as they are while this lives, but for what its holder writes.
pub trait Files {
    /// What errors name.
    fn place(&self) -> &Path;

    fn open(&self, name: &str) -> io::Result<Box<dyn Readable>>;
}

/// What some new entries do to each file, in the order in which to do it.
pub struct Growth {
    pub changes: Vec<(&'static str, Change)>,
    pub head: Checkpoint,
    note: String,
}

pub enum Change {
    Extend { at: u64, bytes: Vec<u8> },
    Replace(String),
}

pub struct Log {
    pub(crate) files: Box<dyn Files>,
    head: Checkpoint,
    note: Option<String>,
    /// Why a hash could not be read, which `tlog_tiles` has no way to pass on.
    fault: Cell<Option<io::Error>>,
}

/// The file of hashes, and after it those that are yet to be written.
pub(crate) struct Hashes<'l> {
    log: &'l Log,
    file: RefCell<Option<Box<dyn Readable>>>,
    written: u64,
    unwritten: Vec<tlog::Hash>,
}

impl HashReader for Hashes<'_> {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog::Hash>, tlog::Error> {
        let read = |&index: &u64| match index.checked_sub(self.written) {
            Some(at) => self.unwritten.get(at as usize).copied(),
            None => {
                let (mut file, mut hash) = (self.file.borrow_mut(), tlog::Hash::default());
                let file = file.as_mut()?;
                let read = file
                    .seek(SeekFrom::Start(index * HASH_BYTES))
                    .and_then(|_| file.read_exact(&mut hash.0));
                read.map(|()| hash)
                    .map_err(|fault| self.log.fault.set(Some(fault)))
                    .ok()
            }
        };
        indexes
            .iter()
            .map(read)
            .collect::<Option<_>>()
            .ok_or(tlog::Error::IndexesNotInTree)
    }
}

/// Lines of the file of entries, each without its line feed.
pub struct Entries {
    path: PathBuf,
    reader: Option<io::Take<BufReader<Box<dyn Readable>>>>,
}

impl Iterator for Entries {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = Vec::new();
        match self
            .reader
            .as_mut()?
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
        {
            Ok(0) => None,
            Ok(_) => Some(Ok(line
                .strip_suffix(b"\n")
                .map_or_else(|| [&line[..], b"\n"].concat(), Vec::from))),
            Err(error) => Some(Err(Error::at(&self.path)(error))),
        }
    }
}

/// `None` if the file is missing.
fn short_text(files: &dyn Files, name: &str) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match files
        .open(name)
        .and_then(|file| io::copy(&mut file.take(MAX_LINE), &mut bytes))
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .map(|_| Some(String::from_utf8_lossy(&bytes).into()))
            .map_err(Error::at(&files.place().join(name))),
    }
}

impl Log {
    /// With no checkpoint it is empty.
    pub fn open(files: Box<dyn Files>, key: &PublicKey) -> Result<Self> {
        let (note, path) = (
            short_text(&*files, CHECKPOINT)?,
            files.place().join(CHECKPOINT),
        );
        let signed = |note| {
            Checkpoint::open(note, key)
                .ok_or_else(|| Error::altered(&path, "the key did not sign it"))
        };
        let head = note.as_deref().map(signed).transpose()?.unwrap_or_default();
        Ok(Self {
            files,
            head,
            note,
            fault: Cell::default(),
        })
    }

    /// The key that the files name. Whoever can change the log can change this too.
    pub fn claimed_key(files: &dyn Files) -> Result<PublicKey> {
        let key = short_text(files, PUBLIC_KEY)?
            .ok_or("it is missing")
            .and_then(|text| text.parse());
        key.map_err(|why| Error::altered(&files.place().join(PUBLIC_KEY), why))
    }

    pub fn place(&self) -> &Path {
        self.files.place()
    }

    pub fn head(&self) -> Checkpoint {
        self.head
    }

    /// The signed checkpoint. `None` while the log is empty.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    pub(crate) fn hashes(&self) -> Result<Hashes<'_>> {
        let path = self.place().join(HASHES);
        let file = (self.head.size > 0)
            .then(|| self.files.open(HASHES))
            .transpose()
            .map_err(Error::at(&path))?;
        Ok(Hashes {
            log: self,
            file: file.into(),
            written: tlog::stored_hash_count(self.head.size),
            unwritten: Vec::new(),
        })
    }

    pub(crate) fn cut_short<T>(&self, _: T) -> Error {
        let path = self.place().join(HASHES);
        let fault = self
            .fault
            .take()
            .filter(|it| it.kind() != io::ErrorKind::UnexpectedEof);
        fault.map_or_else(
            || Error::altered(&path, "it is cut short"),
            Error::at(&path),
        )
    }

    /// Whether the log only grew since then.
    pub fn extends(&self, earlier: &Checkpoint) -> Result<bool> {
        let root =
            || tlog::tree_hash(earlier.size, &self.hashes()?).map_err(|it| self.cut_short(it));
        Ok(earlier.size == 0 || earlier.size <= self.head.size && root()?.0 == earlier.root.0)
    }

    /// The entries after a checkpoint of this log. They can be read after the log is dropped.
    pub fn entries_after(&self, earlier: &Checkpoint) -> Result<Entries> {
        self.lines(earlier.bytes..self.head.bytes)
    }

    pub(crate) fn lines(&self, bytes: std::ops::Range<u64>) -> Result<Entries> {
        let path = self.place().join(ENTRIES);
        let open = || {
            let mut file = self.files.open(ENTRIES)?;
            file.seek(SeekFrom::Start(bytes.start))
                .map(|_| BufReader::new(file).take(bytes.end - bytes.start))
        };
        Ok(Entries {
            reader: (!bytes.is_empty())
                .then(open)
                .transpose()
                .map_err(Error::at(&path))?,
            path,
        })
    }

    pub fn prove(&self, index: u64) -> Result<Proof> {
        Proof::of(index, self.head.size, &self.hashes()?).map_err(|it| self.cut_short(it))
    }

    /// Works out what appending these would write, and writes nothing.
    pub fn grow(&self, entries: &[String], signer: &Signer) -> Result<Growth> {
        if !self.extends(&self.head)? {
            return Err(Error::altered(
                &self.place().join(HASHES),
                "it does not give the checkpoint's hash",
            ));
        }
        let (mut hashes, mut text, mut size) = (self.hashes()?, Vec::new(), self.head.size);
        for entry in entries {
            let more = tlog::stored_hashes(size, entry.as_bytes(), &hashes)
                .map_err(|it| self.cut_short(it))?;
            hashes.unwritten.extend(more);
            text.extend(entry.bytes().chain([b'\n']));
            size += 1;
        }
        let root = Hash(
            tlog::tree_hash(size, &hashes)
                .map_err(|it| self.cut_short(it))?
                .0,
        );
        let head = Checkpoint {
            size,
            root,
            bytes: self.head.bytes + text.len() as u64,
        };
        let (note, more) = (
            head.sign(signer),
            hashes.unwritten.iter().flat_map(|it| it.0).collect(),
        );
        let mut changes = vec![
            (
                ENTRIES,
                Change::Extend {
                    at: self.head.bytes,
                    bytes: text,
                },
            ),
            (
                HASHES,
                Change::Extend {
                    at: hashes.written * HASH_BYTES,
                    bytes: more,
                },
            ),
        ];
        changes.extend(self.note.is_none().then(|| {
            (
                PUBLIC_KEY,
                Change::Replace(format!("{}\n", signer.public_key())),
            )
        }));
        changes.push((CHECKPOINT, Change::Replace(note.clone())));
        Ok(Growth {
            changes,
            head,
            note,
        })
    }

    /// For a log in a [`Folder`](crate::Folder). Durable when it returns.
    pub fn append(&mut self, entries: &[String], signer: &Signer) -> Result<()> {
        let growth = self.grow(entries, signer)?;
        growth.write_to(self.place())?;
        (self.head, self.note) = (growth.head, Some(growth.note));
        Ok(())
    }
}
