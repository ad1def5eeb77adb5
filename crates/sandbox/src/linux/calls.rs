//! The system calls that the engine is shown, and the seccomp filter that picks them. A number is an argument's place.

use std::io;

use libc::*;

use self::FileCall::*;
use self::NetworkCall::*;
use self::Place::*;

/// How a call names a file.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Path(usize),
    /// A folder's descriptor, and a path from it.
    At(usize, usize),
    Descriptor(usize),
}

#[derive(Clone, Copy)]
pub(super) enum FileCall {
    /// With the place of its flags.
    Open(Place, usize),
    Create(Place),
    Remove(Place),
    Rename(Place, Place),
    /// Changes a mode, an owner, a time or a length, which Landlock does not guard on every kernel.
    Alter(Place),
}

#[derive(Clone, Copy)]
pub(super) enum NetworkCall {
    Connect,
    Listen,
    /// Writes to this descriptor, which may be a socket.
    Write(usize),
    SendTo,
    SendMessage,
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    File(FileCall),
    Network(NetworkCall),
}

/// Newer than some C libraries, and the same on every processor.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

const FILE_CALLS: &[(c_long, FileCall)] = &[
    (SYS_openat, Open(At(0, 1), 2)),
    (SYS_mkdirat, Create(At(0, 1))),
    (SYS_mknodat, Create(At(0, 1))),
    (SYS_linkat, Create(At(2, 3))),
    (SYS_symlinkat, Create(At(1, 2))),
    (SYS_unlinkat, Remove(At(0, 1))),
    (SYS_renameat2, Rename(At(0, 1), At(2, 3))),
    (SYS_truncate, Alter(Path(0))),
    (SYS_fchmod, Alter(Descriptor(0))),
    (SYS_fchmodat, Alter(At(0, 1))),
    (FCHMODAT2, Alter(At(0, 1))),
    (SYS_fchown, Alter(Descriptor(0))),
    (SYS_fchownat, Alter(At(0, 1))),
    (SYS_utimensat, Alter(At(0, 1))),
    (SYS_setxattr, Alter(Path(0))),
    (SYS_lsetxattr, Alter(Path(0))),
    (SYS_fsetxattr, Alter(Descriptor(0))),
    (SYS_removexattr, Alter(Path(0))),
    (SYS_lremovexattr, Alter(Path(0))),
    (SYS_fremovexattr, Alter(Descriptor(0))),
];

#[cfg(target_arch = "x86_64")]
const OLDER_FILE_CALLS: &[(c_long, FileCall)] = &[
    (SYS_open, Open(Path(0), 1)),
    (SYS_creat, Alter(Path(0))),
    (SYS_mkdir, Create(Path(0))),
    (SYS_mknod, Create(Path(0))),
    (SYS_link, Create(Path(1))),
    (SYS_symlink, Create(Path(1))),
    (SYS_unlink, Remove(Path(0))),
    (SYS_rmdir, Remove(Path(0))),
    (SYS_rename, Rename(Path(0), Path(1))),
    (SYS_renameat, Rename(At(0, 1), At(2, 3))),
    (SYS_chmod, Alter(Path(0))),
    (SYS_chown, Alter(Path(0))),
    (SYS_lchown, Alter(Path(0))),
    (SYS_utime, Alter(Path(0))),
    (SYS_utimes, Alter(Path(0))),
    (SYS_futimesat, Alter(At(0, 1))),
];
/// Of the older calls, Arm has only `renameat`.
#[cfg(not(target_arch = "x86_64"))]
const OLDER_FILE_CALLS: &[(c_long, FileCall)] = &[(38, Rename(At(0, 1), At(2, 3)))];

const NETWORK_CALLS: &[(c_long, NetworkCall)] = &[
    (SYS_connect, Connect),
    (SYS_listen, Listen),
    (SYS_sendto, SendTo),
    (SYS_sendmsg, SendMessage),
    (SYS_sendmmsg, SendMessage),
    (SYS_write, Write(0)),
    (SYS_writev, Write(0)),
    (SYS_pwritev2, Write(0)),
    (SYS_sendfile, Write(0)),
    (SYS_splice, Write(2)),
];

/// These would go round the others. They fail as on an older kernel, so programs fall back.
const WITHHELD: [c_long; 5] = [
    SYS_io_uring_setup,
    SYS_openat2,
    SETXATTRAT,
    REMOVEXATTRAT,
    FILE_SETATTR,
];

fn all() -> impl Iterator<Item = (c_long, Call)> {
    let files = FILE_CALLS
        .iter()
        .chain(OLDER_FILE_CALLS)
        .map(|&(number, call)| (number, Call::File(call)));
    NETWORK_CALLS
        .iter()
        .map(|&(number, call)| (number, Call::Network(call)))
        .chain(files)
}

pub(super) fn find(number: c_int) -> Option<Call> {
    all()
        .find(|&(known, _)| known == c_long::from(number))
        .map(|(_, call)| call)
}

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;
/// The calls of x86-64's 32-bit interface are numbered from here.
const X32: u32 = 0x4000_0000;

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

fn give(action: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}

/// Runs `then` if what was loaded passes the test, and otherwise skips it.
fn when(test: u32, value: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    let jump = sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt: 0,
        jf: then.len() as u8,
        k: value,
    };
    [&[jump], then].concat()
}

pub(super) fn filter() -> io::Result<Vec<sock_filter>> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => 0xC000_003E,
        "aarch64" => 0xC000_00B7,
        other => return Err(io::Error::other(format!("there is no filter for {other}"))),
    };
    let allow = give(SECCOMP_RET_ALLOW);
    let show = give(SECCOMP_RET_USER_NOTIF);
    let withhold = give(SECCOMP_RET_ERRNO | ENOSYS as u32);

    let mut native = vec![load(NUMBER)];
    native.extend(when(BPF_JGE, X32, &[withhold]));
    for number in WITHHELD {
        native.extend(when(BPF_JEQ, number as u32, &[withhold]));
    }
    for (number, call) in all() {
        let then = match call {
            Call::File(Open(_, flags)) => {
                let if_writing = when(
                    BPF_JSET,
                    (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) as u32,
                    &[show],
                );
                [
                    vec![load(ARGUMENTS + 8 * flags as u32)],
                    if_writing,
                    vec![allow],
                ]
                .concat()
            }
            // Standard output and error are the engine's pipe.
            Call::Network(Write(0)) => [
                vec![load(ARGUMENTS)],
                when(BPF_JGT, 2, &[show]),
                vec![allow],
            ]
            .concat(),
            _ => vec![show],
        };
        native.extend(when(BPF_JEQ, number as u32, &then));
    }
    native.push(allow);
    Ok([
        vec![load(ARCHITECTURE)],
        when(BPF_JEQ, architecture, &native),
        vec![withhold],
    ]
    .concat())
}
