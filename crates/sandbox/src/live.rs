//! The steps that are running live, as far as the sandbox needs to know them.

#[derive(Clone, Copy)]
pub struct Live {
    /// The id of the machine's newest process when the first of them began. Later ones may be working for it.
    pub(crate) newest_process: u32,
    /// A read may go through a helper that has long been running, as a tool of an MCP server does.
    pub(crate) has_read: bool,
}

impl Live {
    /// A step that begins now.
    pub fn begin(is_read: bool) -> Self {
        let load = std::fs::read("/proc/loadavg").unwrap_or_default();
        let newest_process = String::from_utf8_lossy(&load)
            .split_whitespace()
            .last()
            .and_then(|id| id.parse().ok());
        Self {
            newest_process: newest_process.unwrap_or(u32::MAX),
            has_read: is_read,
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            newest_process: self.newest_process.min(other.newest_process),
            has_read: self.has_read || other.has_read,
        }
    }
}
