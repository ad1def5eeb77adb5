//! The loop that answers the system calls that the seccomp filter has suspended.

use super::caller::Caller;
use super::files::FilePolicy;
use super::kernel::SeccompListener;
use super::network::NetworkPolicy;
use super::syscalls::{self, Syscall};
use super::verdict::Verdict;

/// Answers calls, one at a time, until no process is left under the filter.
///
/// If the engine dies first, the listener is closed, and the kernel fails every call that the
/// filter would have suspended.
pub(super) fn supervise(
    listener: &SeccompListener,
    file_policy: &FilePolicy,
    mut network_policy: NetworkPolicy,
) {
    while let Some(notification) = listener.receive() {
        let caller = Caller {
            thread_id: notification.pid,
            arguments: notification.data.args,
        };
        let decision = match syscalls::find(notification.data.nr) {
            Some(Syscall::File(call)) => file_policy.decide(&caller, call),
            Some(Syscall::Network(call)) => network_policy.decide(&caller, call),
            None => Ok(Verdict::Deny),
        };

        // A call whose arguments could not be read is denied.
        let verdict = decision.unwrap_or(Verdict::Deny);
        listener.respond(&notification, verdict);
    }
}
