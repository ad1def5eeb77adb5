//! Tracks the sockets on which the program itself listens. It may always connect to those.

use std::collections::HashSet;

use super::table::{read_table, unix_socket_path};

// The columns of `/proc/net/tcp` and `/proc/net/tcp6`.
const TCP_LOCAL_ADDRESS_COLUMN: usize = 1;
const TCP_INODE_COLUMN: usize = 9;
/// The column of the inode in `/proc/net/unix`.
const UNIX_INODE_COLUMN: usize = 6;

/// Only inodes are stored. Their addresses are looked up in the kernel's tables each time, so a
/// socket stops counting once it is closed.
#[derive(Default)]
pub(super) struct OwnServers {
    socket_inodes: HashSet<u64>,
}

impl OwnServers {
    pub(super) fn add(&mut self, socket_inode: u64) {
        self.socket_inodes.insert(socket_inode);
    }

    pub(super) fn has_tcp_port(&self, port: u16) -> bool {
        let mut rows = self.read_own_rows("/proc/net/tcp", TCP_INODE_COLUMN);
        rows.extend(self.read_own_rows("/proc/net/tcp6", TCP_INODE_COLUMN));

        // The tables write an address as `IP:PORT`, in hexadecimal.
        rows.iter()
            .any(|row| row[TCP_LOCAL_ADDRESS_COLUMN].ends_with(&format!(":{port:04X}")))
    }

    pub(super) fn has_unix_socket(&self, path: &str) -> bool {
        let rows = self.read_own_rows("/proc/net/unix", UNIX_INODE_COLUMN);
        rows.iter()
            .any(|row| unix_socket_path(row).as_deref() == Some(path))
    }

    /// Reads one of the kernel's socket tables, and keeps the rows of the program's own servers.
    fn read_own_rows(&self, table_path: &str, inode_column: usize) -> Vec<Vec<String>> {
        if self.socket_inodes.is_empty() {
            return Vec::new();
        }
        let mut rows = read_table(table_path);
        rows.retain(|row| {
            let inode = row.get(inode_column).and_then(|field| field.parse().ok());
            inode.is_some_and(|inode| self.socket_inodes.contains(&inode))
        });
        rows
    }
}
