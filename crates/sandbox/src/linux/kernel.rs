//! The system calls for which no safe binding is at hand.
#![expect(unsafe_code, reason = "each block makes one system call")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{c_int, c_long, c_ulong, seccomp_notif, seccomp_notif_resp, sock_filter};

use super::Verdict;

/// Runs the supervisor on the core of the thread that waits for it, which makes a round trip several times faster.
const SYNC_WAKE_UP: c_ulong = 1;

fn checked(returned: impl Into<c_long>) -> io::Result<c_long> {
    match returned.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

pub(super) fn unshare(namespaces: c_int) -> io::Result<()> {
    // SAFETY: it takes no pointer, and the callers do not unshare the table of open files.
    checked(unsafe { libc::unshare(namespaces) }).map(drop)
}

pub(super) fn mount(
    source: &Path,
    target: &Path,
    kind: &str,
    flags: c_ulong,
    options: &str,
) -> io::Result<()> {
    let source = CString::new(source.as_os_str().as_bytes())?;
    let target = CString::new(target.as_os_str().as_bytes())?;
    let kind = CString::new(kind)?;
    let options = CString::new(options)?;
    // SAFETY: each pointer is to a C string that outlives the call.
    checked(unsafe {
        libc::mount(
            source.as_ptr(),
            target.as_ptr(),
            kind.as_ptr(),
            flags,
            options.as_ptr().cast(),
        )
    })
    .map(drop)
}

/// Where the calls that a seccomp filter holds up wait for an answer.
pub(super) struct Listener(OwnedFd);

impl Listener {
    /// Puts the calling thread under the filter, for good.
    pub(super) fn install(filter: &[sock_filter]) -> io::Result<Self> {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_ptr().cast_mut(),
        };
        let install = |flags: c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: the kernel only reads the program, whose length is that of the slice.
            checked(unsafe {
                libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &program,
                )
            })
        };
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) })?;
        // Before Linux 5.19 a signal can interrupt a call that is being judged.
        let descriptor =
            install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let listener = unsafe { OwnedFd::from_raw_fd(descriptor as c_int) };
        // SAFETY: it takes no pointer. Before Linux 6.6 it fails, which costs only speed.
        unsafe {
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        Ok(Self(listener))
    }

    /// `None` once no process is left under the filter.
    pub(super) fn next(&self) -> Option<seccomp_notif> {
        loop {
            let mut waited = libc::pollfd {
                fd: self.0.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            };
            // SAFETY: the pointer is to one `pollfd`.
            match checked(unsafe { libc::poll(&mut waited, 1, -1) }) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(_) if waited.revents & libc::POLLIN != 0 => {}
                _ => return None,
            }
            let data = libc::seccomp_data {
                nr: 0,
                arch: 0,
                instruction_pointer: 0,
                args: [0; 6],
            };
            let mut notice = seccomp_notif {
                id: 0,
                pid: 0,
                flags: 0,
                data,
            };
            // SAFETY: the request fills in one `seccomp_notif`. It fails if the caller has died meanwhile.
            if unsafe {
                libc::ioctl(
                    self.0.as_raw_fd(),
                    libc::SECCOMP_IOCTL_NOTIF_RECV,
                    &mut notice,
                )
            } == 0
            {
                return Some(notice);
            }
        }
    }

    pub(super) fn answer(&self, notice: &seccomp_notif, verdict: Verdict) {
        let (error, flags) = match verdict {
            Verdict::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Verdict::Deny => (-libc::EACCES, 0),
            Verdict::Missing => (-libc::ENOENT, 0),
        };
        let answer = seccomp_notif_resp {
            id: notice.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: the request reads one `seccomp_notif_resp`. It fails if the caller has died meanwhile.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}
