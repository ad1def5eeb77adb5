//! Records each attempt to change a file, and denies the changes that Landlock does not guard.
//!
//! Most calls continue even when they are recorded as denied, because Landlock is what stops them.
//! The supervisor itself denies only a [`FileCall::Alter`] and the opening of a named pipe.
//!
//! This runs in the engine, where a path leads to the real file. [`Caller::path_in_view`] leads to
//! the file that the program sees.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::HARMLESS_DEVICES;
use super::caller::Caller;
use super::syscalls::FileCall;
use super::verdict::Verdict;
use super::view::SHARED_MEMORY;
use crate::attempts::{Attempt, AttemptKind, AttemptLog};

/// Landlock alone decides writes under these paths. The launcher writes to `/proc`, and a program
/// may open its own streams by name.
const UNSUPERVISED_PATHS: [&str; 4] = ["/proc", "/dev/fd", "/dev/stdout", "/dev/stderr"];
/// A write in a folder with one of these names is worth reporting only if it is denied.
const CACHE_FOLDERS: [&str; 3] = [".cache", ".npm", "node-compile-cache"];
/// A write in this folder is never reported, because Python carries on silently if it cannot cache
/// its bytecode.
const PYTHON_CACHE_FOLDER: &str = "__pycache__";

const SQLITE_HEADER: [u8; 16] = *b"SQLite format 3\0";
/// SQLite keeps its journals beside a database, under the database's name with these suffixes.
const SQLITE_JOURNAL_SUFFIXES: [&str; 3] = ["-journal", "-wal", "-shm"];

/// Decides the file system calls of one program.
pub(super) struct FilePolicy {
    overlay_folders: Vec<PathBuf>,
    /// Writes under these paths are neither denied nor recorded.
    writable_paths: Vec<PathBuf>,
    working_folder: PathBuf,
    attempts: Arc<AttemptLog>,
}

impl FilePolicy {
    pub(super) fn new(
        overlay_folders: Vec<PathBuf>,
        mut writable_paths: Vec<PathBuf>,
        attempts: Arc<AttemptLog>,
    ) -> io::Result<Self> {
        writable_paths.extend(HARMLESS_DEVICES.map(PathBuf::from));
        if !overlay_folders.is_empty() {
            writable_paths.push(SHARED_MEMORY.into());
        }
        Ok(Self {
            overlay_folders,
            writable_paths,
            working_folder: std::env::current_dir()?,
            attempts,
        })
    }

    pub(super) fn decide(&self, caller: &Caller, call: FileCall) -> io::Result<Verdict> {
        match call {
            FileCall::Open(file, flags_position) => {
                let path = caller.path_of(file)?;
                let flags = caller.arguments[flags_position] as i32;
                Ok(self.decide_open(caller, &path, flags))
            }
            FileCall::Create(file) => {
                let path = caller.path_of(file)?;
                // If the file exists, the call fails with or without the sandbox.
                if !exists_in_view(caller, &path) {
                    self.record_change(caller, &path);
                }
                Ok(Verdict::Continue)
            }
            FileCall::Remove(file) => {
                let path = caller.path_of(file)?;
                // If the file does not exist, the call fails with or without the sandbox.
                if exists_in_view(caller, &path) {
                    self.record_change(caller, &path);
                }
                Ok(Verdict::Continue)
            }
            FileCall::Rename(source, destination) => {
                let source_path = caller.path_of(source)?;
                self.record_change(caller, &source_path);
                // A source that does not really exist was the program's own temporary file.
                if !source_path.exists() {
                    let target = self.report_target(&resolve_links(&source_path));
                    self.attempts.forget_temporary_file(&target);
                }

                let destination_path = caller.path_of(destination)?;
                self.record_change(caller, &destination_path);
                Ok(Verdict::Continue)
            }
            FileCall::Alter(file) => {
                let path = caller.path_of(file)?;
                Ok(self.record_change(caller, &path))
            }
        }
    }

    /// The filter reports an `open` only if its flags allow writing, creating or truncating.
    fn decide_open(&self, caller: &Caller, path: &Path, flags: i32) -> Verdict {
        // In the view a named pipe has no reader, so opening it would never return.
        if is_named_pipe(path) && !self.is_write_allowed(path) {
            self.attempts.record(Attempt {
                kind: AttemptKind::File,
                target: self.report_target(&resolve_links(path)),
                denied: true,
            });
            return Verdict::Deny;
        }

        // SQLite opens a database for writing even to read it. In the view that succeeds, so it is
        // not counted. A real write shows when SQLite opens the journal.
        let may_be_sqlite_read = is_sqlite_database(&caller.path_in_view(path))
            && self.is_covered_by_overlay(caller, &resolve_links(path));

        let is_change = if flags & libc::O_TRUNC != 0 {
            true
        } else if may_be_sqlite_read {
            false
        } else {
            flags & libc::O_CREAT != 0 || exists_in_view(caller, path)
        };
        if is_change {
            self.record_change(caller, path);
        }
        Verdict::Continue
    }

    /// Records a change to `path` if it is worth reporting. Returns `Deny` if the change would
    /// reach a real file that the user has not allowed.
    fn record_change(&self, caller: &Caller, path: &Path) -> Verdict {
        if self.is_write_allowed(path) {
            return Verdict::Continue;
        }

        let resolved_path = resolve_links(path);
        let attempt = Attempt {
            kind: AttemptKind::File,
            denied: !self.is_covered_by_overlay(caller, &resolved_path),
            target: self.report_target(&resolved_path),
        };
        let verdict = if attempt.denied {
            Verdict::Deny
        } else {
            Verdict::Continue
        };
        if is_worth_reporting(&attempt) {
            self.attempts.record(attempt);
        }
        verdict
    }

    fn is_write_allowed(&self, path: &Path) -> bool {
        // A relative path here is the kernel's name for an anonymous pipe or a socket.
        if path.is_relative() {
            return true;
        }
        if UNSUPERVISED_PATHS
            .iter()
            .any(|prefix| path.starts_with(prefix))
        {
            return true;
        }

        let resolved_path = resolve_links(path);
        self.writable_paths
            .iter()
            .any(|writable_path| resolved_path.starts_with(writable_path))
    }

    /// True if an overlay is really mounted over `resolved_path`.
    ///
    /// The launcher skips a folder on which the mount fails. Where the mount succeeded, the caller
    /// sees the folder on another device than the engine does.
    fn is_covered_by_overlay(&self, caller: &Caller, resolved_path: &Path) -> bool {
        let outermost_overlay = self
            .overlay_folders
            .iter()
            .find(|folder| resolved_path.starts_with(folder));
        let Some(folder) = outermost_overlay else {
            return false;
        };
        match (folder.metadata(), caller.path_in_view(folder).metadata()) {
            (Ok(real), Ok(in_view)) => real.dev() != in_view.dev(),
            _ => false,
        }
    }

    /// The name under which a file is reported. It is relative to the working folder if possible,
    /// and a SQLite journal is reported as its database.
    fn report_target(&self, resolved_path: &Path) -> String {
        let path = resolved_path
            .strip_prefix(&self.working_folder)
            .unwrap_or(resolved_path);
        if path.as_os_str().is_empty() {
            return ".".into();
        }

        let name = path.to_string_lossy();
        for suffix in SQLITE_JOURNAL_SUFFIXES {
            if let Some(database_name) = name.strip_suffix(suffix) {
                return database_name.into();
            }
        }
        name.into_owned()
    }
}

fn is_worth_reporting(attempt: &Attempt) -> bool {
    let is_in_folder = |name: &str| attempt.target.split('/').any(|component| component == name);
    if is_in_folder(PYTHON_CACHE_FOLDER) {
        return false;
    }
    attempt.denied || !CACHE_FOLDERS.into_iter().any(is_in_folder)
}

/// Canonicalises the longest prefix of `path` that really exists, and appends the rest unchanged.
fn resolve_links(path: &Path) -> PathBuf {
    for prefix in path.ancestors() {
        if let Ok(mut resolved_path) = prefix.canonicalize()
            && let Ok(rest) = path.strip_prefix(prefix)
        {
            resolved_path.extend(rest);
            return resolved_path;
        }
    }
    path.into()
}

fn exists_in_view(caller: &Caller, path: &Path) -> bool {
    caller.path_in_view(path).symlink_metadata().is_ok()
}

fn is_named_pipe(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.file_type().is_fifo())
}

fn is_sqlite_database(path: &Path) -> bool {
    // Opening or reading a pipe or a device could block the supervisor.
    if !path.is_file() {
        return false;
    }
    let Ok(mut file) = File::open(path) else {
        return false;
    };
    let mut header = [0; SQLITE_HEADER.len()];
    let read_result = file.read_exact(&mut header);
    read_result.is_ok() && header == SQLITE_HEADER
}
