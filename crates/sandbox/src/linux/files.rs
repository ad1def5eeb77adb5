//! Notes each change to a file, and denies those that Landlock does not cover.

use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::caller::Caller;
use super::calls::FileCall;
use super::view::SHARED_MEMORY;
use super::{DEVICES, Verdict};
use crate::{Attempt, Attempts, Kind};

/// Landlock alone decides these. The launcher writes there, and so does a program that names its own streams.
const OWN_FILES: [&str; 4] = ["/proc", "/dev/fd", "/dev/stdout", "/dev/stderr"];
/// What goes into these folders is not worth a report, unless it is denied.
const CACHES: [&str; 3] = [".cache", ".npm", "node-compile-cache"];

pub(super) struct Files {
    overlays: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    working_folder: PathBuf,
    attempts: Arc<Attempts>,
}

impl Files {
    pub(super) fn new(
        overlays: Vec<PathBuf>,
        mut writable: Vec<PathBuf>,
        attempts: Arc<Attempts>,
    ) -> io::Result<Self> {
        writable.extend(DEVICES.map(PathBuf::from));
        if !overlays.is_empty() {
            writable.push(SHARED_MEMORY.into());
        }
        Ok(Self {
            overlays,
            writable,
            working_folder: std::env::current_dir()?,
            attempts,
        })
    }

    pub(super) fn judge(&self, caller: &Caller, call: FileCall) -> io::Result<Verdict> {
        let exists = |path: &Path| caller.view_of(path).symlink_metadata().is_ok();
        match call {
            FileCall::Open(place, flags) => {
                let path = caller.path(place)?;
                let flags = caller.arguments[flags] as i32;
                // In the view a named pipe has no reader, so opening it would never return.
                if path.metadata().is_ok_and(|file| file.file_type().is_fifo())
                    && !self.is_writable(&path)
                {
                    self.attempts.add(Attempt {
                        kind: Kind::File,
                        target: self.target(&resolved(&path)),
                        denied: true,
                    });
                    return Ok(Verdict::Deny);
                }
                // SQLite opens a database for writing even to read it. Its journal shows a real write.
                let may_only_read = is_sqlite(&caller.view_of(&path))
                    && self.is_thrown_away(caller, &resolved(&path));
                if flags & libc::O_TRUNC != 0
                    || !may_only_read && (flags & libc::O_CREAT != 0 || exists(&path))
                {
                    self.note(caller, &path);
                }
            }
            FileCall::Create(place) | FileCall::Remove(place) => {
                let path = caller.path(place)?;
                // Otherwise the call fails whatever the sandbox does.
                if exists(&path) == matches!(call, FileCall::Remove(_)) {
                    self.note(caller, &path);
                }
            }
            FileCall::Rename(from, to) => {
                let from = caller.path(from)?;
                self.note(caller, &from);
                if !from.exists() {
                    self.attempts.forget(&self.target(&resolved(&from)));
                }
                self.note(caller, &caller.path(to)?);
            }
            FileCall::Alter(place) => return Ok(self.note(caller, &caller.path(place)?)),
        }
        Ok(Verdict::Proceed)
    }

    /// Whether an overlay was really mounted over it.
    fn is_thrown_away(&self, caller: &Caller, path: &Path) -> bool {
        let Some(folder) = self.overlays.iter().find(|folder| path.starts_with(folder)) else {
            return false;
        };
        match (folder.metadata(), caller.view_of(folder).metadata()) {
            (Ok(real), Ok(seen)) => real.dev() != seen.dev(),
            _ => false,
        }
    }

    fn is_writable(&self, path: &Path) -> bool {
        // A pipe's or a socket's name is no absolute path.
        if path.is_relative() || OWN_FILES.iter().any(|own| path.starts_with(own)) {
            return true;
        }
        let path = resolved(path);
        self.writable
            .iter()
            .any(|writable| path.starts_with(writable))
    }

    fn target(&self, path: &Path) -> String {
        database_or_file(path.strip_prefix(&self.working_folder).unwrap_or(path))
    }

    /// Notes a change, and returns whether it may go on.
    fn note(&self, caller: &Caller, path: &Path) -> Verdict {
        if self.is_writable(path) {
            return Verdict::Proceed;
        }
        let path = resolved(path);
        let denied = !self.is_thrown_away(caller, &path);
        let target = self.target(&path);
        let is_in = |name: &str| target.split('/').any(|part| part == name);
        // Python goes on in silence if it cannot cache its bytecode.
        if !is_in("__pycache__") && (denied || !CACHES.into_iter().any(is_in)) {
            self.attempts.add(Attempt {
                kind: Kind::File,
                target,
                denied,
            });
        }
        if denied {
            Verdict::Deny
        } else {
            Verdict::Proceed
        }
    }
}

/// With the links followed in as much of it as exists.
fn resolved(path: &Path) -> PathBuf {
    for start in path.ancestors() {
        if let (Ok(mut resolved), Ok(rest)) = (start.canonicalize(), path.strip_prefix(start)) {
            resolved.extend(rest);
            return resolved;
        }
    }
    path.into()
}

fn is_sqlite(path: &Path) -> bool {
    let mut header = [0; 16];
    path.is_file()
        && std::fs::File::open(path)
            .and_then(|mut file| file.read_exact(&mut header))
            .is_ok()
        && header == *b"SQLite format 3\0"
}

/// A SQLite journal stands for its database.
fn database_or_file(path: &Path) -> String {
    let name = if path.as_os_str().is_empty() {
        ".".into()
    } else {
        path.to_string_lossy()
    };
    ["-journal", "-wal", "-shm"]
        .into_iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(&name)
        .into()
}
