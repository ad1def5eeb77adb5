//! A log's folder. The checkpoint is replaced last, and whatever lies past it has not happened yet.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tlog_tiles::{self as tlog, HashReader};

use crate::{Checkpoint, Error, Hash, Proof, PublicKey, Result, Signer};

pub(crate) const ENTRIES: &str = "entries.jsonl";
pub(crate) const HASHES: &str = "hashes";
pub(crate) const CHECKPOINT: &str = "checkpoint";
const PUBLIC_KEY: &str = "public-key";
const LOCK: &str = "lock";
const HASH_BYTES: u64 = 32;
/// No entry is near this. It bounds what a damaged file can cost.
const MAX_LINE: u64 = 1 << 20;

/// Nobody else opens the log while this lives.
pub struct Log {
    pub(crate) folder: PathBuf,
    head: Checkpoint,
    note: Option<String>,
    _lock: Option<File>,
}

/// The file of hashes, and after it those that are yet to be written.
pub(crate) struct Hashes {
    file: Option<File>,
    written: u64,
    unwritten: Vec<tlog::Hash>,
}

impl HashReader for Hashes {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog::Hash>, tlog::Error> {
        let read = |&index: &u64| match index.checked_sub(self.written) {
            Some(at) => self.unwritten.get(at as usize).copied(),
            None => {
                let (mut file, mut hash) = (self.file.as_ref()?, tlog::Hash::default());
                file.seek(SeekFrom::Start(index * HASH_BYTES))
                    .and_then(|_| file.read_exact(&mut hash.0))
                    .ok()
                    .map(|()| hash)
            }
        };
        indexes.iter().map(read).collect::<Option<_>>().ok_or(tlog::Error::IndexesNotInTree)
    }
}

/// Lines of the file of entries, each without its line feed.
pub struct Entries {
    path: PathBuf,
    reader: Option<io::Take<BufReader<File>>>,
}

impl Iterator for Entries {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = Vec::new();
        match self.reader.as_mut()?.take(MAX_LINE).read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(_) => Some(Ok(line.strip_suffix(b"\n").map_or_else(|| [&line[..], b"\n"].concat(), Vec::from))),
            Err(error) => Some(Err(Error::at(&self.path)(error))),
        }
    }
}

impl Log {
    /// A folder with no checkpoint is an empty log.
    pub fn open(folder: &Path, key: &PublicKey) -> Result<Self> {
        let (lock, path) = (Self::hold(folder)?, folder.join(CHECKPOINT));
        let note = path.exists().then(|| fs::read(&path)).transpose().map_err(Error::at(&path))?;
        let note = note.map(|note| String::from_utf8_lossy(&note).into_owned());
        let signed = |note| Checkpoint::open(note, key).ok_or_else(|| Error::altered(&path, "the key did not sign it"));
        let head = note.as_deref().map(signed).transpose()?.unwrap_or_default();
        Ok(Self { folder: folder.into(), head, note, _lock: lock })
    }

    /// Nobody opens or writes the log while the file stays open.
    pub fn hold(folder: &Path) -> Result<Option<File>> {
        let path = folder.join(LOCK);
        // On a medium that cannot be written there is no writer to wait for.
        let lock = fs::create_dir_all(folder).and_then(|()| File::options().create(true).append(true).open(&path)).ok();
        lock.iter().try_for_each(File::lock).map_err(Error::at(&path)).map(|()| lock)
    }

    /// The key that the folder names. Whoever can change the log can change this too.
    pub fn claimed_key(folder: &Path) -> Result<PublicKey> {
        let path = folder.join(PUBLIC_KEY);
        fs::read_to_string(&path).map_err(Error::at(&path))?.parse().map_err(|why| Error::altered(&path, why))
    }

    pub fn head(&self) -> Checkpoint {
        self.head
    }

    /// The signed checkpoint. `None` while the log is empty.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    pub(crate) fn hashes(&self) -> Result<Hashes> {
        let path = self.folder.join(HASHES);
        let file = (self.head.size > 0).then(|| File::open(&path)).transpose().map_err(Error::at(&path))?;
        Ok(Hashes { file, written: tlog::stored_hash_count(self.head.size), unwritten: Vec::new() })
    }

    pub(crate) fn cut_short<T>(&self, _: T) -> Error {
        Error::altered(&self.folder.join(HASHES), "it is cut short")
    }

    /// Whether the log only grew since then.
    pub fn extends(&self, earlier: &Checkpoint) -> Result<bool> {
        let root = || tlog::tree_hash(earlier.size, &self.hashes()?).map_err(|it| self.cut_short(it));
        Ok(earlier.size == 0 || earlier.size <= self.head.size && root()?.0 == earlier.root.0)
    }

    /// The entries after a checkpoint of this log. They can be read after the log is dropped.
    pub fn entries_after(&self, earlier: &Checkpoint) -> Result<Entries> {
        self.lines(earlier.bytes..self.head.bytes)
    }

    pub(crate) fn lines(&self, bytes: std::ops::Range<u64>) -> Result<Entries> {
        let path = self.folder.join(ENTRIES);
        let open = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::Start(bytes.start)).map(|_| BufReader::new(file).take(bytes.end - bytes.start))
        };
        Ok(Entries { reader: (!bytes.is_empty()).then(open).transpose().map_err(Error::at(&path))?, path })
    }

    pub fn prove(&self, index: u64) -> Result<Proof> {
        Proof::of(index, self.head.size, &self.hashes()?).map_err(|it| self.cut_short(it))
    }

    /// Durable when it returns. After a crash, the entries that were being appended must come first again.
    pub fn append(&mut self, entries: &[String], signer: &Signer) -> Result<()> {
        if !self.extends(&self.head)? {
            return Err(Error::altered(&self.folder.join(HASHES), "it does not give the checkpoint's hash"));
        }
        let (mut hashes, mut text, mut size) = (self.hashes()?, Vec::new(), self.head.size);
        for entry in entries {
            let more = tlog::stored_hashes(size, entry.as_bytes(), &hashes).map_err(|it| self.cut_short(it))?;
            hashes.unwritten.extend(more);
            text.extend(entry.bytes().chain([b'\n']));
            size += 1;
        }
        let root = Hash(tlog::tree_hash(size, &hashes).map_err(|it| self.cut_short(it))?.0);
        let head = Checkpoint { size, root, bytes: self.head.bytes + text.len() as u64 };
        extend(&self.folder.join(ENTRIES), self.head.bytes, &text)?;
        extend(
            &self.folder.join(HASHES),
            hashes.written * HASH_BYTES,
            &Vec::from_iter(hashes.unwritten.iter().flat_map(|it| it.0)),
        )?;
        if self.note.is_none() {
            self.replace(PUBLIC_KEY, &format!("{}\n", signer.public_key()))?;
        }
        let note = head.sign(signer);
        self.replace(CHECKPOINT, &note)?;
        (self.head, self.note) = (head, Some(note));
        Ok(())
    }

    fn replace(&self, name: &str, text: &str) -> Result<()> {
        let (path, draft) = (self.folder.join(name), self.folder.join("draft"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, &path))?;
            let mut folders =
                self.folder.ancestors().take(if self.note.is_none() { 2 } else { 1 }).filter(|_| cfg!(unix));
            folders.try_for_each(|folder| File::open(folder)?.sync_all())
        };
        write().map_err(Error::at(&path))
    }
}

/// Writes at `offset`, over nothing but an earlier try at the same bytes, of which a loss of power may have left zeros.
fn extend(path: &Path, offset: u64, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let Some(past) = file.metadata()?.len().checked_sub(offset) else { return Ok(Some("it is cut short")) };
        let mut found = vec![0; bytes.len().min(past as usize)];
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut found))?;
        if found.iter().zip(bytes).any(|(&found, &byte)| found != byte && found != 0) {
            return Ok(Some("it holds more than its checkpoint says"));
        }
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.write_all(bytes))
            .and_then(|()| file.sync_all())
            .map(|()| None)
    };
    write().map_err(Error::at(path))?.map_or(Ok(()), |how| Err(Error::altered(path, how)))
}
