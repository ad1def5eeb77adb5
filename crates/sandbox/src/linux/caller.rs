//! The thread whose system call is being judged, as `/proc` shows it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::calls::Place;

pub(super) struct Caller {
    pub(super) thread: u32,
    pub(super) arguments: [u64; 6],
}

impl Caller {
    /// Up to `length` bytes of its memory. There are fewer where the mapping ends.
    pub(super) fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read =
            File::open(format!("/proc/{}/mem", self.thread))?.read_at(&mut bytes, address)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub(super) fn read_word(&self, address: u64) -> io::Result<u64> {
        let bytes = self
            .read(address, 8)?
            .try_into()
            .map_err(|_| io::ErrorKind::UnexpectedEof)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    /// The link to the open file that this argument names.
    pub(super) fn descriptor(&self, argument: usize) -> PathBuf {
        match self.arguments[argument] as i32 {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            number => format!("/proc/{}/fd/{number}", self.thread).into(),
        }
    }

    /// The absolute path that the call names.
    pub(super) fn path(&self, place: Place) -> io::Result<PathBuf> {
        let (folder, address) = match place {
            Place::Path(path) => (
                format!("/proc/{}/cwd", self.thread).into(),
                self.arguments[path],
            ),
            Place::At(folder, path) => (self.descriptor(folder), self.arguments[path]),
            Place::Descriptor(file) => (self.descriptor(file), 0),
        };
        if address == 0 {
            return folder.read_link();
        }
        let bytes = self.read(address, libc::PATH_MAX as usize)?;
        let path = Path::new(OsStr::from_bytes(
            bytes.split(|&byte| byte == 0).next().unwrap_or_default(),
        ));
        if path.is_absolute() {
            Ok(path.into())
        } else {
            Ok(folder.read_link()?.join(path))
        }
    }

    /// Where the engine finds the caller's view of an absolute path.
    pub(super) fn view_of(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.thread))
            .join(path.strip_prefix("/").unwrap_or(path))
    }
}
