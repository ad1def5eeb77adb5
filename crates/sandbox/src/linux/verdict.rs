//! The supervisor's answer to a suspended system call.

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    /// The kernel carries on with the call. Landlock may still deny it.
    Continue,
    /// The call fails with `EACCES`.
    Deny,
    /// The call fails with `ENOENT`.
    NotFound,
}
