//! Opens a log, reads from it and appends to it.

use std::io::{self, Cursor, Read};
use std::path::Path;

use crate::audit::audit_entries;
use crate::checkpoint::Checkpoint;
use crate::entries::Entries;
use crate::error::{Alteration, Error, Result};
use crate::files::{
    CHECKPOINT_FILE, ENTRIES_FILE, FileChange, HASHES_FILE, LogFiles, PUBLIC_KEY_FILE,
    read_small_file,
};
use crate::folder::write_changes;
use crate::signing::{PublicKey, Signer};
use crate::stored_hashes::StoredHashes;
use crate::tree::Proof;

/// A log whose checkpoint has a valid signature. Only [`Log::audit`] checks the other files fully.
pub struct Log {
    files: Box<dyn LogFiles>,
    head: Checkpoint,
    signed_checkpoint: Option<String>,
}

/// The writes that append some entries to a log.
pub struct AppendPlan {
    /// Each file's name and its change, in the order in which they must be written.
    pub changes: Vec<(&'static str, FileChange)>,
    /// The log's checkpoint once the changes are written.
    pub head: Checkpoint,
    signed_checkpoint: String,
}

impl Log {
    /// Opens a log and checks that `key` signed its checkpoint. A log with no checkpoint is empty.
    pub fn open(files: Box<dyn LogFiles>, key: &PublicKey) -> Result<Self> {
        let signed_checkpoint = read_small_file(&*files, CHECKPOINT_FILE)?;
        let head = check_note(&*files, signed_checkpoint.as_deref(), key)?;
        Ok(Self {
            files,
            head,
            signed_checkpoint,
        })
    }

    /// Returns the checkpoint that [`Log::open`] would find.
    pub fn read_head(files: &dyn LogFiles, key: &PublicKey) -> Result<Checkpoint> {
        let signed_checkpoint = read_small_file(files, CHECKPOINT_FILE)?;
        check_note(files, signed_checkpoint.as_deref(), key)
    }

    /// Reads the public key that is stored with a log. It proves nothing by itself, because anyone
    /// who can change the log can change the key too.
    pub fn claimed_key(files: &dyn LogFiles) -> Result<PublicKey> {
        let path = files.location().join(PUBLIC_KEY_FILE);
        let Some(text) = read_small_file(files, PUBLIC_KEY_FILE)? else {
            return Err(Error::altered(&path, Alteration::Missing));
        };
        text.parse()
            .map_err(|error| Error::altered(&path, Alteration::InvalidPublicKey(error)))
    }

    /// Lets others append. This value goes on reading the log as it is now, and must not append.
    pub fn release_lock(&mut self) -> Result<()> {
        if let Some(files) = self.files.without_lock()? {
            self.files = files;
        }
        Ok(())
    }

    /// Opens one of the files as it was at `earlier`, which this log must [extend](Self::extends).
    pub fn open_file_at(
        &self,
        name: &str,
        earlier: &Checkpoint,
        signer: &Signer,
    ) -> io::Result<Box<dyn Read>> {
        let length = match name {
            // Signing is deterministic, so this is the note that the log had then.
            CHECKPOINT_FILE => return Ok(Box::new(Cursor::new(earlier.sign(signer)))),
            ENTRIES_FILE => earlier.bytes,
            HASHES_FILE => StoredHashes::file_length(earlier.size),
            _ => u64::MAX,
        };
        Ok(Box::new(self.files.open(name)?.take(length)))
    }

    /// Returns the location of the log's files, for use in error messages.
    pub fn location(&self) -> &Path {
        self.files.location()
    }

    /// Returns the latest checkpoint.
    pub fn head(&self) -> Checkpoint {
        self.head
    }

    /// Returns the latest checkpoint as a signed note. An empty log has none.
    pub fn signed_checkpoint(&self) -> Option<&str> {
        self.signed_checkpoint.as_deref()
    }

    /// Returns true if `earlier` describes a prefix of this log, according to the stored hashes.
    pub fn extends(&self, earlier: &Checkpoint) -> Result<bool> {
        if earlier.size == 0 {
            return Ok(true);
        }
        if earlier.size > self.head.size {
            return Ok(false);
        }
        let root = self.open_hashes()?.root(earlier.size)?;
        Ok(root == earlier.root)
    }

    /// Returns the entries that follow an earlier checkpoint of this log. The iterator stays valid
    /// after the log is dropped.
    pub fn entries_after(&self, earlier: &Checkpoint) -> Result<Entries> {
        Entries::open(&*self.files, earlier.bytes..self.head.bytes)
    }

    /// Proves that the entry at `index`, counting from 0, is included in the latest checkpoint.
    pub fn prove(&self, index: u64) -> Result<Proof> {
        self.open_hashes()?.prove(index, self.head.size)
    }

    /// Checks every entry and every stored hash against the checkpoint, in constant memory.
    ///
    /// `visit` is called with each entry up to the first altered one, whose line the error names.
    pub fn audit(&self, visit: impl FnMut(&[u8])) -> Result<()> {
        audit_entries(&*self.files, &self.head, visit)?;
        // The entries agree with the stored hashes. The hashes must also give the signed root.
        if !self.extends(&self.head)? {
            let path = self.location().join(CHECKPOINT_FILE);
            return Err(Error::altered(
                &path,
                Alteration::CheckpointDoesNotMatchEntries,
            ));
        }
        Ok(())
    }

    /// Works out the writes that would append `entries`, without writing anything.
    pub fn plan_append(&self, entries: &[String], signer: &Signer) -> Result<AppendPlan> {
        // Signing a new root over altered hashes would hide the alteration.
        if !self.extends(&self.head)? {
            let path = self.location().join(HASHES_FILE);
            return Err(Error::altered(
                &path,
                Alteration::HashesDoNotMatchCheckpoint,
            ));
        }

        let mut hashes = self.open_hashes()?;
        let mut new_lines = Vec::new();
        let mut size = self.head.size;
        for entry in entries {
            hashes.add_entry(size, entry.as_bytes())?;
            new_lines.extend_from_slice(entry.as_bytes());
            new_lines.push(b'\n');
            size += 1;
        }
        let head = Checkpoint {
            size,
            root: hashes.root(size)?,
            bytes: self.head.bytes + new_lines.len() as u64,
        };
        let signed_checkpoint = head.sign(signer);

        let entries_change = FileChange::Extend {
            offset: self.head.bytes,
            bytes: new_lines,
        };
        let mut changes = vec![
            (ENTRIES_FILE, entries_change),
            (HASHES_FILE, hashes.into_file_change()),
        ];
        let is_first_append = self.signed_checkpoint.is_none();
        if is_first_append {
            let key_line = format!("{}\n", signer.public_key());
            changes.push((PUBLIC_KEY_FILE, FileChange::Replace(key_line)));
        }
        // The checkpoint comes last, because writing it is what commits the append.
        changes.push((
            CHECKPOINT_FILE,
            FileChange::Replace(signed_checkpoint.clone()),
        ));
        Ok(AppendPlan {
            changes,
            head,
            signed_checkpoint,
        })
    }

    /// Appends to a log that was opened from a [`LockedFolder`](crate::LockedFolder).
    ///
    /// The entries are durable when this returns. If a crash interrupts it, the next append must
    /// start with the same entries.
    pub fn append(&mut self, entries: &[String], signer: &Signer) -> Result<()> {
        let plan = self.plan_append(entries, signer)?;
        write_changes(self.location(), &plan.changes)?;
        self.head = plan.head;
        self.signed_checkpoint = Some(plan.signed_checkpoint);
        Ok(())
    }

    fn open_hashes(&self) -> Result<StoredHashes> {
        StoredHashes::open(&*self.files, self.head.size)
    }
}

fn check_note(files: &dyn LogFiles, note: Option<&str>, key: &PublicKey) -> Result<Checkpoint> {
    let Some(note) = note else {
        return Ok(Checkpoint::default());
    };
    Checkpoint::from_signed_note(note, key).ok_or_else(|| {
        let path = files.location().join(CHECKPOINT_FILE);
        Error::altered(&path, Alteration::InvalidSignature)
    })
}
