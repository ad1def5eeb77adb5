//! Inspects the thread whose system call is suspended, through `/proc`.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::syscalls::FileOperand;

/// A suspended thread, and the raw arguments of its system call.
pub(super) struct Caller {
    pub(super) thread_id: u32,
    pub(super) arguments: [u64; 6],
}

impl Caller {
    /// Reads up to `max_length` bytes of the caller's memory. There are fewer if the mapping ends.
    pub(super) fn read_memory(&self, address: u64, max_length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; max_length];
        let memory = File::open(format!("/proc/{}/mem", self.thread_id))?;
        let length = memory.read_at(&mut bytes, address)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    pub(super) fn read_u64(&self, address: u64) -> io::Result<u64> {
        let bytes = self.read_memory(address, size_of::<u64>())?;
        let Ok(word) = bytes.try_into() else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        Ok(u64::from_ne_bytes(word))
    }

    /// The absolute path of the file that `operand` names. Symbolic links in it are not resolved.
    ///
    /// A descriptor of something that has no path gives the kernel's name for it, such as
    /// `pipe:[123]`, which looks like a relative path.
    pub(super) fn path_of(&self, operand: FileOperand) -> io::Result<PathBuf> {
        match operand {
            FileOperand::Path(path_position) => {
                self.read_path(&self.working_folder_link(), path_position)
            }
            FileOperand::At(folder_position, path_position) => {
                self.read_path(&self.descriptor_link(folder_position), path_position)
            }
            FileOperand::Descriptor(position) => self.descriptor_link(position).read_link(),
        }
    }

    /// Reads the path argument at `position`. A relative one starts from the target of `base_link`.
    fn read_path(&self, base_link: &Path, position: usize) -> io::Result<PathBuf> {
        let address = self.arguments[position];
        // A null path stands for the descriptor itself, as in `utimensat`.
        if address == 0 {
            return base_link.read_link();
        }

        let bytes = self.read_memory(address, libc::PATH_MAX as usize)?;
        let before_nul = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let path = Path::new(OsStr::from_bytes(before_nul));
        if path.is_absolute() {
            return Ok(path.into());
        }
        Ok(base_link.read_link()?.join(path))
    }

    /// The path through which the engine sees what the caller sees at the absolute `path`. In the
    /// engine, `path` itself leads to the real file.
    pub(super) fn path_in_view(&self, path: &Path) -> PathBuf {
        let root_link = format!("/proc/{}/root", self.thread_id);
        let relative_path = path.strip_prefix("/").unwrap_or(path);
        Path::new(&root_link).join(relative_path)
    }

    /// The inode of the descriptor in the argument at `position`, if that is a socket.
    pub(super) fn socket_inode(&self, position: usize) -> Option<u64> {
        let link_target = self.descriptor_link(position).read_link().ok()?;
        let inode = link_target
            .to_str()?
            .strip_prefix("socket:[")?
            .strip_suffix(']')?;
        inode.parse().ok()
    }

    /// True if the descriptor in the argument at `position` is a UDP socket, over IPv4 or IPv6.
    pub(super) fn is_udp_socket(&self, position: usize) -> bool {
        const MAX_PROTOCOL_NAME_BYTES: usize = 32;
        let mut protocol_name = [0; MAX_PROTOCOL_NAME_BYTES];
        let link = self.descriptor_link(position);
        let result = rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol_name);
        result.is_ok() && protocol_name.starts_with(b"UDP")
    }

    /// The link in `/proc` for the descriptor in the argument at `position`.
    fn descriptor_link(&self, position: usize) -> PathBuf {
        match self.arguments[position] as i32 {
            libc::AT_FDCWD => self.working_folder_link(),
            descriptor => format!("/proc/{}/fd/{descriptor}", self.thread_id).into(),
        }
    }

    fn working_folder_link(&self) -> PathBuf {
        format!("/proc/{}/cwd", self.thread_id).into()
    }
}
