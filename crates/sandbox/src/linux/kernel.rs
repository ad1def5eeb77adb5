//! Safe wrappers for the system calls that have no safe binding at hand. This is the only `unsafe`
//! code in the project.
#![expect(unsafe_code, reason = "each block makes one system call")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{c_int, c_long, c_ulong, seccomp_notif, seccomp_notif_resp, sock_filter};

use super::verdict::Verdict;

/// Makes the kernel run the supervisor on the core of the thread that waits for it, which makes a
/// round trip several times faster.
const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: c_ulong = 1;
/// The timeout with which `poll` waits indefinitely.
const NO_TIMEOUT: c_int = -1;

/// Turns a return value of -1 into the error in `errno`. Call it straight after the system call.
fn check_errno(return_value: impl Into<c_long>) -> io::Result<c_long> {
    match return_value.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Calls `unshare(2)`. `namespace_flags` must hold only `CLONE_NEW*` flags.
pub(super) fn unshare(namespace_flags: c_int) -> io::Result<()> {
    // SAFETY: The call takes no pointers. No caller passes `CLONE_FILES`, which would leave threads
    // with different tables of descriptors.
    let return_value = unsafe { libc::unshare(namespace_flags) };
    check_errno(return_value)?;
    Ok(())
}

/// Calls `mount(2)`.
pub(super) fn mount(
    source: &Path,
    target: &Path,
    file_system_type: &str,
    flags: c_ulong,
    options: &str,
) -> io::Result<()> {
    let source = CString::new(source.as_os_str().as_bytes())?;
    let target = CString::new(target.as_os_str().as_bytes())?;
    let file_system_type = CString::new(file_system_type)?;
    let options = CString::new(options)?;

    // SAFETY: Each pointer is to a NUL-terminated string that outlives the call, and the kernel
    // only reads them.
    let return_value = unsafe {
        libc::mount(
            source.as_ptr(),
            target.as_ptr(),
            file_system_type.as_ptr(),
            flags,
            options.as_ptr().cast(),
        )
    };
    check_errno(return_value)?;
    Ok(())
}

/// The descriptor through which the calls that a seccomp filter suspends are received and answered.
/// See `seccomp_unotify(2)`.
pub(super) struct SeccompListener(OwnedFd);

impl SeccompListener {
    /// Puts the calling thread, and everything that it starts, under `filter`. This cannot be
    /// undone.
    pub(super) fn install(filter: &[sock_filter]) -> io::Result<Self> {
        // The kernel requires this before an unprivileged thread installs a filter.
        set_no_new_privileges()?;

        // With this flag, only a fatal signal interrupts a call that the supervisor is deciding.
        // Linux before 5.19 rejects the flag, and there any signal can interrupt such a call.
        let descriptor = match set_filter(filter, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
            Ok(descriptor) => descriptor,
            Err(_) => set_filter(filter, 0)?,
        };

        let listener = Self(descriptor);
        listener.request_synchronous_wake_up();
        Ok(listener)
    }

    /// Linux before 6.6 rejects this request. That costs only speed, so the result is ignored.
    fn request_synchronous_wake_up(&self) {
        // SAFETY: The descriptor is open, and this request takes its flags by value, not through a
        // pointer.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP,
            )
        };
    }

    /// Waits for the next suspended call. Returns `None` once no process is left under the filter,
    /// or if waiting fails.
    pub(super) fn receive(&self) -> Option<seccomp_notif> {
        while self.wait_until_readable() {
            if let Some(notification) = self.read_notification() {
                return Some(notification);
            }
        }
        None
    }

    /// Returns false if `poll` fails, or reports only a hang-up or an error.
    fn wait_until_readable(&self) -> bool {
        loop {
            let mut poll_entry = libc::pollfd {
                fd: self.0.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            };
            // SAFETY: The pointer is to one writable `pollfd`, and the count is 1.
            let return_value = unsafe { libc::poll(&mut poll_entry, 1, NO_TIMEOUT) };
            match check_errno(return_value) {
                Ok(_) => return poll_entry.revents & libc::POLLIN != 0,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(_) => return false,
            }
        }
    }

    /// Returns `None` if the request fails, as it does when the caller has died since the `poll`.
    fn read_notification(&self) -> Option<seccomp_notif> {
        // The kernel rejects a buffer that is not zeroed.
        let mut notification = seccomp_notif {
            id: 0,
            pid: 0,
            flags: 0,
            data: libc::seccomp_data {
                nr: 0,
                arch: 0,
                instruction_pointer: 0,
                args: [0; 6],
            },
        };
        // SAFETY: The descriptor is open. This request writes one `seccomp_notif`, and the pointer
        // is to a writable one.
        let return_value = unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &mut notification,
            )
        };
        if return_value != 0 {
            return None;
        }
        Some(notification)
    }

    /// Resumes the suspended call, or makes it fail. The request fails if the caller has died in the
    /// meantime, so its result is ignored.
    pub(super) fn respond(&self, notification: &seccomp_notif, verdict: Verdict) {
        let mut response = seccomp_notif_resp {
            id: notification.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match verdict {
            Verdict::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Verdict::Deny => response.error = -libc::EACCES,
            Verdict::NotFound => response.error = -libc::ENOENT,
        }

        // SAFETY: The descriptor is open. This request reads one `seccomp_notif_resp`, and the
        // pointer is to one that outlives the call.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            )
        };
    }
}

fn set_no_new_privileges() -> io::Result<()> {
    // SAFETY: This option takes only integers.
    let return_value = unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) };
    check_errno(return_value)?;
    Ok(())
}

/// Installs `filter` on the calling thread, and returns its notification descriptor.
fn set_filter(filter: &[sock_filter], extra_flags: c_ulong) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    let flags = extra_flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;

    // SAFETY: `program` points into `filter`, its length is at most that of `filter`, and both
    // outlive the call. The kernel copies the instructions and does not write to them.
    let return_value = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    };
    let descriptor = check_errno(return_value)?;

    // SAFETY: With `SECCOMP_FILTER_FLAG_NEW_LISTENER`, a successful call returns a new, open
    // descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as c_int) })
}
