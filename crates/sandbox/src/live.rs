//! What the sandbox needs to know about the steps that are running live.

/// What a live step does, which decides how widely it opens the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiveStepKind {
    /// A tool or an observation.
    Read,
    /// A model call or a chooser.
    ModelOrChooser,
}

/// The period in which one or more steps are running live. It helps to tell the threads and
/// processes that work for those steps from the ones that were already busy with something else.
#[derive(Clone, Copy)]
pub struct LiveWindow {
    /// The newest process or thread id on the machine when the first of the steps began. One with a
    /// higher id started later, so it may be working for them.
    pub(crate) last_pid_at_start: u32,
    /// True if one of the steps is a read. A read may go through a helper process that has been
    /// running for a long time, as a tool of an MCP server does.
    pub(crate) includes_read: bool,
}

impl LiveWindow {
    /// The window of a step that begins at this moment.
    pub fn begin(kind: LiveStepKind) -> Self {
        Self {
            // If the id is unknown, nothing counts as having started later.
            last_pid_at_start: read_last_pid().unwrap_or(u32::MAX),
            includes_read: kind == LiveStepKind::Read,
        }
    }

    /// Combines the windows of steps that are running at the same time.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        Self {
            last_pid_at_start: self.last_pid_at_start.min(other.last_pid_at_start),
            includes_read: self.includes_read || other.includes_read,
        }
    }
}

/// The id that the kernel gave out most recently, which is the last field of `/proc/loadavg`.
fn read_last_pid() -> Option<u32> {
    let bytes = std::fs::read("/proc/loadavg").ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.split_whitespace().last()?.parse().ok()
}
