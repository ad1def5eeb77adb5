//! Which threads may be working for a live step. Others may be about business of their own, such as sending a mail.

use std::collections::HashSet;

use super::names::table;
use crate::Live;

/// The threads and processes that talk to the engine.
#[derive(Default)]
pub(super) struct Askers {
    /// The inodes of their connections.
    sockets: HashSet<u64>,
    threads: HashSet<u32>,
    processes: HashSet<u32>,
}

/// The process that a thread is in, and that one's parent.
fn process_and_parent(thread: u32) -> Option<(u32, u32)> {
    let status = table(&format!("/proc/{thread}/status"));
    let field = |name: &str| {
        status
            .iter()
            .find(|row| row.first().is_some_and(|first| first == name))?
            .get(1)?
            .parse()
            .ok()
    };
    field("Tgid:").zip(field("PPid:"))
}

impl Askers {
    pub(super) fn note_connection(&mut self, thread: u32, socket: u64) {
        self.sockets.insert(socket);
        self.processes
            .extend(process_and_parent(thread).map(|(process, _)| process));
    }

    /// A main thread, whose id is its process's, counts too: it may ask through a worker of the SDK's.
    pub(super) fn knows(&self, thread: u32) -> bool {
        self.threads.contains(&thread) || self.processes.contains(&thread)
    }

    pub(super) fn note_write(&mut self, thread: u32, socket: u64) {
        if self.sockets.contains(&socket) {
            self.threads.insert(thread);
        }
    }

    /// `is_suspect` says that the program has also tried this peer outside any live step.
    pub(super) fn may_connect(&self, thread: u32, live: Live, is_suspect: bool) -> bool {
        if self.knows(thread) {
            return true;
        }
        match process_and_parent(thread) {
            Some((process, _)) if self.processes.contains(&process) => {
                !is_suspect || thread > live.newest_process
            }
            Some((process, _)) => {
                self.was_started_for(process, live) || live.has_read && !is_suspect
            }
            None => false,
        }
    }

    /// Whether it descends from an asker through processes that all started after the step began.
    fn was_started_for(&self, mut process: u32, live: Live) -> bool {
        while process > live.newest_process {
            match process_and_parent(process) {
                Some((_, parent)) if self.processes.contains(&parent) => return true,
                Some((_, parent)) => process = parent,
                None => return false,
            }
        }
        false
    }
}
