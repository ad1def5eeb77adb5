//! Works out which threads may be working for a live step.
//!
//! A live step must not open the network to the whole program, because other threads may be doing
//! work of their own, such as sending a mail. The kernel does not say what a thread is for, so this
//! goes by which threads talk to the engine, and by which started after the step began.

use std::collections::HashSet;

use super::table::read_table;
use crate::live::LiveWindow;

/// Whether a program of this sandbox has been denied a connection to a peer. If so, the peer is
/// probably used by background work, and fewer threads get the benefit of the doubt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PeerHistory {
    NeverDenied,
    DeniedBefore,
}

/// The threads and processes that talk to the engine.
#[derive(Default)]
pub(super) struct EngineClients {
    /// The sockets that are connected to the engine.
    socket_inodes: HashSet<u64>,
    /// The threads that have written to one of those sockets.
    thread_ids: HashSet<u32>,
    /// The processes that have connected one of those sockets.
    process_ids: HashSet<u32>,
}

impl EngineClients {
    /// Records that a thread is connecting a socket to the engine.
    pub(super) fn record_connection(&mut self, thread_id: u32, socket_inode: u64) {
        self.socket_inodes.insert(socket_inode);
        if let Some(process) = Process::of_thread(thread_id) {
            self.process_ids.insert(process.id);
        }
    }

    /// Records that a thread is writing to a socket, which may or may not lead to the engine.
    pub(super) fn record_write(&mut self, thread_id: u32, socket_inode: u64) {
        if self.socket_inodes.contains(&socket_inode) {
            self.thread_ids.insert(thread_id);
        }
    }

    /// True if the thread talks to the engine.
    ///
    /// The main thread of a client process, whose id is that of the process, counts too. It may
    /// send its messages through a worker thread of the SDK.
    pub(super) fn has_thread(&self, thread_id: u32) -> bool {
        self.thread_ids.contains(&thread_id) || self.process_ids.contains(&thread_id)
    }

    /// True if the thread may be reaching a peer with this `history` on behalf of a live step.
    pub(super) fn may_work_for(
        &self,
        thread_id: u32,
        live_window: LiveWindow,
        history: PeerHistory,
    ) -> bool {
        if self.has_thread(thread_id) {
            return true;
        }
        let Some(process) = Process::of_thread(thread_id) else {
            return false;
        };
        let was_never_denied = history == PeerHistory::NeverDenied;

        // Another thread of a client process may have been started for the step. An older one may
        // belong to a pool that the step uses.
        if self.process_ids.contains(&process.id) {
            let started_during_step = thread_id > live_window.last_pid_at_start;
            return started_during_step || was_never_denied;
        }

        if self.was_started_by_client_during(process.id, live_window) {
            return true;
        }
        // Any other process may be a long-running helper that a read goes through.
        live_window.includes_read && was_never_denied
    }

    /// True if the process descends from a client process, and if it and every process in between
    /// started after the live steps began.
    fn was_started_by_client_during(&self, mut process_id: u32, live_window: LiveWindow) -> bool {
        while process_id > live_window.last_pid_at_start {
            let Some(process) = Process::of_thread(process_id) else {
                return false;
            };
            if self.process_ids.contains(&process.parent_id) {
                return true;
            }
            process_id = process.parent_id;
        }
        false
    }
}

struct Process {
    id: u32,
    parent_id: u32,
}

impl Process {
    /// Looks up the process that a thread belongs to. Returns `None` if the thread has ended.
    fn of_thread(thread_id: u32) -> Option<Self> {
        let status = read_table(&format!("/proc/{thread_id}/status"));
        Some(Self {
            id: parse_status_field(&status, "Tgid:")?,
            parent_id: parse_status_field(&status, "PPid:")?,
        })
    }
}

fn parse_status_field(status: &[Vec<String>], label: &str) -> Option<u32> {
    let row = status
        .iter()
        .find(|row| row.first().is_some_and(|field| field == label))?;
    row.get(1)?.parse().ok()
}
