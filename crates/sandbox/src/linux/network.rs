//! Decides each connection, and each write to a socket that may be used only during live steps.
//!
//! A peer falls in one of three classes:
//!
//! - It is always allowed if it is the engine, the kernel, a local name service, one of the
//!   program's own servers, or a host that the user allows.
//! - A DNS server is allowed too, and the queries to it are read to learn host names.
//! - Any other peer is allowed only for a thread that works for a live step. This is checked again
//!   at each write, because a pool keeps a connection long after the step that opened it.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::caller::Caller;
use super::engine_clients::{EngineClients, PeerHistory};
use super::host_names::{HostNames, is_name_service_socket};
use super::own_servers::OwnServers;
use super::peer::Peer;
use super::syscalls::NetworkCall;
use super::verdict::Verdict;
use crate::attempts::{Attempt, AttemptKind};
use crate::connection_log::ConnectionLog;
use crate::engine::EngineHandle;
use crate::host::AllowedHost;

/// The socket is the first argument of every socket call.
const SOCKET_POSITION: usize = 0;

// The offsets of fields in `struct msghdr`. Its first field is `msg_name`.
const MSG_NAMELEN_OFFSET: u64 = 8;
const MSG_IOV_OFFSET: u64 = 16;

/// This is enough for the header of a DNS query and the longest name.
const MAX_DNS_QUERY_BYTES: usize = 300;

/// Where the data of a send is in the caller's memory. It is read only if it is a DNS query.
#[derive(Clone, Copy)]
enum Payload {
    /// The address of the data.
    Buffer(u64),
    /// The address of a `msghdr`, whose first `iovec` points to the data.
    Message(u64),
}

impl Payload {
    fn read(self, caller: &Caller, max_length: usize) -> io::Result<Vec<u8>> {
        let data_pointer = match self {
            Self::Buffer(data_pointer) => data_pointer,
            Self::Message(header_pointer) => {
                let iovec_pointer = caller.read_u64(header_pointer + MSG_IOV_OFFSET)?;
                caller.read_u64(iovec_pointer)?
            }
        };
        caller.read_memory(data_pointer, max_length)
    }
}

/// Decides the network calls of one program.
pub(super) struct NetworkPolicy {
    allowed_hosts: Vec<AllowedHost>,
    engine: EngineHandle,
    host_names: HostNames,
    engine_clients: EngineClients,
    connection_log: Arc<Mutex<ConnectionLog>>,
    /// The sockets whose writes must be checked, by inode, with the peer that each is connected to.
    watched_sockets: HashMap<u64, Peer>,
    own_servers: OwnServers,
}

impl NetworkPolicy {
    pub(super) fn new(
        allowed_hosts: Vec<AllowedHost>,
        engine: EngineHandle,
        connection_log: Arc<Mutex<ConnectionLog>>,
    ) -> Self {
        Self {
            allowed_hosts,
            engine,
            connection_log,
            engine_clients: EngineClients::default(),
            host_names: HostNames::new(),
            watched_sockets: HashMap::new(),
            own_servers: OwnServers::default(),
        }
    }

    pub(super) fn decide(&mut self, caller: &Caller, call: NetworkCall) -> io::Result<Verdict> {
        match call {
            NetworkCall::Listen => {
                if let Some(inode) = caller.socket_inode(SOCKET_POSITION) {
                    self.own_servers.add(inode);
                }
                Ok(Verdict::Continue)
            }
            NetworkCall::Connect => {
                let [_socket, sockaddr, sockaddr_length, ..] = caller.arguments;
                let peer = Peer::read(caller, sockaddr, sockaddr_length)?.unwrap_or(Peer::Kernel);
                Ok(self.decide_connect(caller, peer))
            }
            NetworkCall::Write(descriptor_position) => {
                // The second argument is the data only for `write` itself. A DNS query that is sent
                // with one of the other calls goes through, but its name is not learned.
                let [_, buffer, ..] = caller.arguments;
                Ok(self.decide_send(caller, descriptor_position, None, Payload::Buffer(buffer)))
            }
            NetworkCall::SendTo => {
                let [_socket, buffer, _length, _flags, sockaddr, sockaddr_length] =
                    caller.arguments;
                let destination = Peer::read(caller, sockaddr, sockaddr_length)?;
                let payload = Payload::Buffer(buffer);
                Ok(self.decide_send(caller, SOCKET_POSITION, destination, payload))
            }
            NetworkCall::SendMessage => {
                let [_socket, header, ..] = caller.arguments;
                let sockaddr = caller.read_u64(header)?;
                let sockaddr_length = caller.read_u64(header + MSG_NAMELEN_OFFSET)?;
                let destination = Peer::read(caller, sockaddr, sockaddr_length)?;
                let payload = Payload::Message(header);
                Ok(self.decide_send(caller, SOCKET_POSITION, destination, payload))
            }
        }
    }

    fn decide_connect(&mut self, caller: &Caller, peer: Peer) -> Verdict {
        // Some tools try a missing socket every time they start. That fails with or without the
        // sandbox, so it is not reported.
        if let Peer::UnixSocket(path) = &peer
            && path.starts_with('/')
            && !caller.path_in_view(Path::new(path)).exists()
        {
            return Verdict::NotFound;
        }
        // The kernel rejects a `connect` on anything but a socket.
        let Some(inode) = caller.socket_inode(SOCKET_POSITION) else {
            return Verdict::Continue;
        };

        if matches!(peer, Peer::Internet(address) if address == self.engine.address) {
            self.engine_clients
                .record_connection(caller.thread_id, inode);
        }
        if self.is_always_allowed(&peer) {
            self.watched_sockets.remove(&inode);
            return Verdict::Continue;
        }
        // Connecting a UDP socket sends nothing, and the C library does it to rank the addresses of
        // a name. The writes are checked instead.
        if caller.is_udp_socket(SOCKET_POSITION) || self.is_dns_server(&peer) {
            self.watched_sockets.insert(inode, peer);
            return Verdict::Continue;
        }

        if !self.is_for_live_step(caller, &peer) {
            self.record_denial(&peer);
            self.connection_log.lock().denied.insert(peer.key());
            return Verdict::Deny;
        }
        let description = self.describe(&peer);
        self.connection_log.lock().reached.insert(description);
        self.watched_sockets.insert(inode, peer);
        Verdict::Continue
    }

    /// `destination` is the address in the call, if it has one. Otherwise the data goes to the peer
    /// that the descriptor is connected to, if it is a socket at all.
    fn decide_send(
        &mut self,
        caller: &Caller,
        descriptor_position: usize,
        destination: Option<Peer>,
        payload: Payload,
    ) -> Verdict {
        // Most writes are messages to the engine, and looking up the socket is most of their cost.
        // The lookup is skipped when it can neither lead to a denial nor reveal a new client.
        if destination.is_none()
            && self.watched_sockets.is_empty()
            && self.engine_clients.has_thread(caller.thread_id)
        {
            return Verdict::Continue;
        }

        let inode = caller.socket_inode(descriptor_position);
        if let Some(inode) = inode {
            self.engine_clients.record_write(caller.thread_id, inode);
        }
        let Some(peer) = self.restricted_peer(destination, inode) else {
            return Verdict::Continue;
        };

        if self.is_dns_server(&peer) {
            if let Ok(query) = payload.read(caller, MAX_DNS_QUERY_BYTES) {
                self.host_names.record_query(&query);
            }
            return Verdict::Continue;
        }
        if !self.is_for_live_step(caller, &peer) {
            self.record_denial(&peer);
            return Verdict::Deny;
        }
        Verdict::Continue
    }

    /// Returns the peer that a send goes to, unless the send needs no further check.
    fn restricted_peer(&mut self, destination: Option<Peer>, inode: Option<u64>) -> Option<Peer> {
        let Some(peer) = destination else {
            return self.watched_sockets.get(&inode?).cloned();
        };
        if self.is_always_allowed(&peer) {
            return None;
        }
        Some(peer)
    }

    /// True if a step is running live and the caller may be working for it.
    fn is_for_live_step(&self, caller: &Caller, peer: &Peer) -> bool {
        let was_denied = self.connection_log.lock().denied.contains(&peer.key());
        let history = if was_denied {
            PeerHistory::DeniedBefore
        } else {
            PeerHistory::NeverDenied
        };

        let Some(live_window) = (self.engine.live_window)() else {
            return false;
        };
        self.engine_clients
            .may_work_for(caller.thread_id, live_window, history)
    }

    fn is_always_allowed(&mut self, peer: &Peer) -> bool {
        match peer {
            Peer::Kernel => true,
            Peer::OtherFamily(_) => false,
            Peer::UnixSocket(path) => {
                is_name_service_socket(path)
                    || self
                        .allowed_hosts
                        .contains(&AllowedHost::UnixSocket(path.clone()))
                    || self.own_servers.has_unix_socket(path)
            }
            Peer::Internet(address) => {
                *address == self.engine.address
                    || self.is_own_server(*address)
                    || self.is_allowed_by_user(*address)
            }
        }
    }

    fn is_own_server(&self, address: SocketAddr) -> bool {
        address.ip().is_loopback() && self.own_servers.has_tcp_port(address.port())
    }

    /// This may look up the names of the allowed hosts.
    fn is_allowed_by_user(&mut self, address: SocketAddr) -> bool {
        for host in &self.allowed_hosts {
            let AllowedHost::Internet { name, port } = host else {
                continue;
            };
            let port_matches = port.is_none_or(|port| port == address.port());
            if port_matches && self.host_names.resolves_to(name, address.ip()) {
                return true;
            }
        }
        false
    }

    fn is_dns_server(&self, peer: &Peer) -> bool {
        matches!(peer, Peer::Internet(address) if self.host_names.is_dns_server(*address))
    }

    fn record_denial(&mut self, peer: &Peer) {
        let target = self.describe(peer);
        self.engine.attempts.record(Attempt {
            kind: AttemptKind::Connection,
            target,
            denied: true,
        });
    }

    /// The peer as it is shown to the user.
    fn describe(&mut self, peer: &Peer) -> String {
        match peer {
            Peer::Internet(address) => self.host_names.describe(*address),
            Peer::UnixSocket(path) => path.clone(),
            Peer::Kernel => "the kernel".into(),
            Peer::OtherFamily(family) => format!("address family {family}"),
        }
    }
}
