//! The tables of system calls that the supervisor decides, and of those that are disabled.
//!
//! Both the seccomp filter and the supervisor are driven by these tables. Every `usize` here is the
//! position of an argument in the call, counted from 0.

use libc::{c_int, c_long};

use self::FileCall::{Alter, Create, Open, Remove, Rename};
use self::FileOperand::{At, Descriptor, Path};
use self::NetworkCall::{Connect, Listen, SendMessage, SendTo, Write};

/// Which arguments of a call name a file.
#[derive(Clone, Copy)]
pub(super) enum FileOperand {
    /// A path. If it is relative, it starts from the working folder.
    Path(usize),
    /// The descriptor of a folder, and then a path that is relative to it, as in `openat`.
    At(usize, usize),
    /// The descriptor of an open file.
    Descriptor(usize),
}

#[derive(Clone, Copy)]
pub(super) enum FileCall {
    /// Opens a file. The second field is the position of the flags.
    Open(FileOperand, usize),
    Create(FileOperand),
    Remove(FileOperand),
    /// Renames the first file to the second.
    Rename(FileOperand, FileOperand),
    /// Changes a mode, an owner, a time, an extended attribute or a length. Landlock guards only
    /// the length, and not on every kernel.
    Alter(FileOperand),
}

#[derive(Clone, Copy)]
pub(super) enum NetworkCall {
    Connect,
    Listen,
    /// Writes to the descriptor at this position, which may be a socket.
    Write(usize),
    SendTo,
    /// `sendmsg`, or `sendmmsg`, whose array of messages also starts with a `msghdr`.
    SendMessage,
}

#[derive(Clone, Copy)]
pub(super) enum Syscall {
    File(FileCall),
    Network(NetworkCall),
}

// These calls are newer than some C libraries. Their numbers are the same on every architecture.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

#[cfg(not(target_arch = "x86_64"))]
const SYS_RENAMEAT_ON_ARM: c_long = 38;

const FILE_CALLS: &[(c_long, FileCall)] = &[
    (libc::SYS_openat, Open(At(0, 1), 2)),
    (libc::SYS_mkdirat, Create(At(0, 1))),
    (libc::SYS_mknodat, Create(At(0, 1))),
    (libc::SYS_linkat, Create(At(2, 3))),
    (libc::SYS_symlinkat, Create(At(1, 2))),
    (libc::SYS_unlinkat, Remove(At(0, 1))),
    (libc::SYS_renameat2, Rename(At(0, 1), At(2, 3))),
    (libc::SYS_truncate, Alter(Path(0))),
    (libc::SYS_fchmod, Alter(Descriptor(0))),
    (libc::SYS_fchmodat, Alter(At(0, 1))),
    (SYS_FCHMODAT2, Alter(At(0, 1))),
    (libc::SYS_fchown, Alter(Descriptor(0))),
    (libc::SYS_fchownat, Alter(At(0, 1))),
    (libc::SYS_utimensat, Alter(At(0, 1))),
    (libc::SYS_setxattr, Alter(Path(0))),
    (libc::SYS_lsetxattr, Alter(Path(0))),
    (libc::SYS_fsetxattr, Alter(Descriptor(0))),
    (libc::SYS_removexattr, Alter(Path(0))),
    (libc::SYS_lremovexattr, Alter(Path(0))),
    (libc::SYS_fremovexattr, Alter(Descriptor(0))),
];

/// The older forms of the calls above, which x86-64 still has.
#[cfg(target_arch = "x86_64")]
const LEGACY_FILE_CALLS: &[(c_long, FileCall)] = &[
    (libc::SYS_open, Open(Path(0), 1)),
    (libc::SYS_creat, Alter(Path(0))),
    (libc::SYS_mkdir, Create(Path(0))),
    (libc::SYS_mknod, Create(Path(0))),
    (libc::SYS_link, Create(Path(1))),
    (libc::SYS_symlink, Create(Path(1))),
    (libc::SYS_unlink, Remove(Path(0))),
    (libc::SYS_rmdir, Remove(Path(0))),
    (libc::SYS_rename, Rename(Path(0), Path(1))),
    (libc::SYS_renameat, Rename(At(0, 1), At(2, 3))),
    (libc::SYS_chmod, Alter(Path(0))),
    (libc::SYS_chown, Alter(Path(0))),
    (libc::SYS_lchown, Alter(Path(0))),
    (libc::SYS_utime, Alter(Path(0))),
    (libc::SYS_utimes, Alter(Path(0))),
    (libc::SYS_futimesat, Alter(At(0, 1))),
];

/// Of the older forms, Arm has only `renameat`.
#[cfg(not(target_arch = "x86_64"))]
const LEGACY_FILE_CALLS: &[(c_long, FileCall)] =
    &[(SYS_RENAMEAT_ON_ARM, Rename(At(0, 1), At(2, 3)))];

const NETWORK_CALLS: &[(c_long, NetworkCall)] = &[
    (libc::SYS_connect, Connect),
    (libc::SYS_listen, Listen),
    (libc::SYS_sendto, SendTo),
    (libc::SYS_sendmsg, SendMessage),
    (libc::SYS_sendmmsg, SendMessage),
    (libc::SYS_write, Write(0)),
    (libc::SYS_writev, Write(0)),
    (libc::SYS_pwritev2, Write(0)),
    (libc::SYS_sendfile, Write(0)),
    (libc::SYS_splice, Write(2)),
];

/// These calls could do the work of the ones above without the supervisor seeing it. They fail with
/// `ENOSYS`, as on an older kernel, so that programs fall back to the ones above.
pub(super) const DISABLED_CALLS: [c_long; 5] = [
    libc::SYS_io_uring_setup,
    libc::SYS_openat2,
    SYS_SETXATTRAT,
    SYS_REMOVEXATTRAT,
    SYS_FILE_SETATTR,
];

/// Every call that the supervisor decides, with its number.
pub(super) fn supervised_calls() -> impl Iterator<Item = (c_long, Syscall)> {
    let network_calls = NETWORK_CALLS
        .iter()
        .map(|&(number, call)| (number, Syscall::Network(call)));
    let file_calls = FILE_CALLS
        .iter()
        .chain(LEGACY_FILE_CALLS)
        .map(|&(number, call)| (number, Syscall::File(call)));
    network_calls.chain(file_calls)
}

/// Looks up a supervised call by its number.
pub(super) fn find(number: c_int) -> Option<Syscall> {
    for (known_number, call) in supervised_calls() {
        if known_number == c_long::from(number) {
            return Some(call);
        }
    }
    None
}
