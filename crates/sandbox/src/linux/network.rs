//! Decides each connection, and each write to one that is open only for live steps.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Verdict;
use super::askers::Askers;
use super::caller::Caller;
use super::calls::NetworkCall;
use super::names::{Names, table};
use crate::attempts::Peers;
use crate::{Attempt, Engine, Host, Kind};

/// Offsets in `msghdr`.
const NAME_LENGTH: u64 = 8;
const PARTS: u64 = 16;
const LONGEST_ADDRESS: u64 = 128;
const LONGEST_QUERY: usize = 300;

#[derive(Clone, Debug)]
enum Peer {
    Internet(SocketAddr),
    /// A path, or `@` and an abstract name.
    Socket(String),
    /// Netlink, or no address at all.
    Kernel,
    OtherFamily(u16),
}

impl Peer {
    /// The same in every process, as a name from a lookup is not.
    fn key(&self) -> String {
        format!("{self:?}")
    }

    fn parse(address: &[u8]) -> Option<Self> {
        let (&family, rest) = address.split_first_chunk()?;
        let family = u16::from_ne_bytes(family);
        let internet = |ip: IpAddr| {
            let ip = if ip.is_unspecified() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                ip.to_canonical()
            };
            Some(Self::Internet(SocketAddr::new(
                ip,
                u16::from_be_bytes(*rest.first_chunk()?),
            )))
        };
        match i32::from(family) {
            libc::AF_INET => internet((*rest.get(2..)?.first_chunk::<4>()?).into()),
            libc::AF_INET6 => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
            libc::AF_UNIX if rest.first() == Some(&0) => Some(Self::Socket(
                String::from_utf8_lossy(rest).replace('\0', "@"),
            )),
            libc::AF_UNIX => Some(Self::Socket(
                String::from_utf8_lossy(rest).split('\0').next()?.into(),
            )),
            libc::AF_NETLINK | libc::AF_UNSPEC => Some(Self::Kernel),
            _ => Some(Self::OtherFamily(family)),
        }
    }
}

pub(super) struct Network {
    hosts: Vec<Host>,
    engine: Engine,
    names: Names,
    askers: Askers,
    peers: Arc<Mutex<Peers>>,
    /// By inode, the sockets whose writes are looked at. A pool keeps a connection long after the live step that
    /// opened it.
    watched: HashMap<u64, Peer>,
    /// The inodes of the sockets on which the program itself listens.
    listeners: HashSet<u64>,
}

/// The inode of the socket that this argument names, if it is one.
fn socket(caller: &Caller, argument: usize) -> Option<u64> {
    let link = caller.descriptor(argument).read_link().ok()?;
    link.to_str()?
        .strip_prefix("socket:[")?
        .strip_suffix(']')?
        .parse()
        .ok()
}

fn is_udp(caller: &Caller) -> bool {
    let mut protocol = [0; 32];
    rustix::fs::getxattr(caller.descriptor(0), "system.sockprotoname", &mut protocol).is_ok()
        && protocol.starts_with(b"UDP")
}

fn peer(caller: &Caller, address: u64, length: u64) -> io::Result<Option<Peer>> {
    // The length is a 32-bit field.
    let length = u64::from(length as u32).min(LONGEST_ADDRESS);
    if address == 0 || length == 0 {
        return Ok(None);
    }
    Peer::parse(&caller.read(address, length as usize)?)
        .map(Some)
        .ok_or(io::ErrorKind::InvalidInput.into())
}

impl Network {
    pub(super) fn new(hosts: Vec<Host>, engine: Engine, peers: Arc<Mutex<Peers>>) -> Self {
        Self {
            hosts,
            engine,
            peers,
            askers: Askers::default(),
            names: Names::new(),
            watched: HashMap::new(),
            listeners: HashSet::new(),
        }
    }

    pub(super) fn judge(&mut self, caller: &Caller, call: NetworkCall) -> io::Result<Verdict> {
        let [_, data, length, _, address, address_length] = caller.arguments;
        match call {
            NetworkCall::Listen => {
                self.listeners.extend(socket(caller, 0));
                Ok(Verdict::Proceed)
            }
            NetworkCall::Connect => {
                let peer = peer(caller, data, length)?.unwrap_or(Peer::Kernel);
                // The call fails whatever the sandbox does, and some tools try such a path at every start.
                if matches!(&peer, Peer::Socket(path) if path.starts_with('/') && !caller.view_of(path.as_ref()).exists())
                {
                    return Ok(Verdict::Missing);
                }
                Ok(socket(caller, 0)
                    .map_or(Verdict::Proceed, |inode| self.connect(caller, inode, peer)))
            }
            NetworkCall::Write(descriptor) => Ok(self.send(caller, descriptor, None, || Ok(data))),
            NetworkCall::SendTo => Ok(self.send(
                caller,
                0,
                peer(caller, address, address_length)?,
                || Ok(data),
            )),
            NetworkCall::SendMessage => {
                let named = peer(
                    caller,
                    caller.read_word(data)?,
                    caller.read_word(data + NAME_LENGTH)?,
                )?;
                Ok(self.send(caller, 0, named, || {
                    caller.read_word(caller.read_word(data + PARTS)?)
                }))
            }
        }
    }

    fn connect(&mut self, caller: &Caller, inode: u64, peer: Peer) -> Verdict {
        if matches!(peer, Peer::Internet(address) if address == self.engine.address) {
            self.askers.note_connection(caller.thread, inode);
        }
        if self.is_allowed(&peer) {
            self.watched.remove(&inode);
            return Verdict::Proceed;
        }
        // Connecting a UDP socket sends nothing, and the C library does it to rank a name's addresses.
        if is_udp(caller) || self.is_name_server(&peer) {
            self.watched.insert(inode, peer);
            return Verdict::Proceed;
        }
        let verdict = self.only_if_live(caller, &peer);
        match verdict {
            Verdict::Proceed => {
                let target = self.describe(&peer);
                self.peers.lock().reached.insert(target);
                self.watched.insert(inode, peer);
            }
            Verdict::Deny | Verdict::Missing => {
                self.peers.lock().denied.insert(peer.key());
            }
        }
        verdict
    }

    /// `data` finds the start of what is sent.
    fn send(
        &mut self,
        caller: &Caller,
        descriptor: usize,
        named: Option<Peer>,
        data: impl FnOnce() -> io::Result<u64>,
    ) -> Verdict {
        // Most writes are messages to the engine, and finding the socket is most of their cost.
        if named.is_none() && self.watched.is_empty() && self.askers.knows(caller.thread) {
            return Verdict::Proceed;
        }
        let inode = socket(caller, descriptor);
        if let Some(inode) = inode {
            self.askers.note_write(caller.thread, inode);
        }
        let peer = match named {
            Some(peer) => Some(peer).filter(|peer| !self.is_allowed(peer)),
            None => inode.and_then(|inode| self.watched.get(&inode)).cloned(),
        };
        let Some(peer) = peer else {
            return Verdict::Proceed;
        };
        if self.is_name_server(&peer) {
            let query = data().and_then(|start| caller.read(start, LONGEST_QUERY));
            self.names.note_query(&query.unwrap_or_default());
            return Verdict::Proceed;
        }
        self.only_if_live(caller, &peer)
    }

    fn only_if_live(&mut self, caller: &Caller, peer: &Peer) -> Verdict {
        let is_suspect = self.peers.lock().denied.contains(&peer.key());
        if (self.engine.live)()
            .is_some_and(|live| self.askers.may_connect(caller.thread, live, is_suspect))
        {
            return Verdict::Proceed;
        }
        let target = self.describe(peer);
        self.engine.attempts.add(Attempt {
            kind: Kind::Connection,
            target,
            denied: true,
        });
        Verdict::Deny
    }

    fn describe(&mut self, peer: &Peer) -> String {
        match peer {
            Peer::Internet(address) => self.names.describe(*address),
            Peer::Socket(path) => path.clone(),
            Peer::Kernel => "the kernel".into(),
            Peer::OtherFamily(family) => format!("address family {family}"),
        }
    }

    fn is_name_server(&self, peer: &Peer) -> bool {
        matches!(peer, Peer::Internet(address) if self.names.is_server(*address))
    }

    fn is_allowed(&mut self, peer: &Peer) -> bool {
        match peer {
            Peer::Kernel => true,
            Peer::OtherFamily(_) => false,
            Peer::Socket(path) => {
                Names::is_service(path)
                    || self.hosts.contains(&Host::Socket(path.clone()))
                    || self.listens_at(path)
            }
            Peer::Internet(address) if *address == self.engine.address => true,
            Peer::Internet(address)
                if address.ip().is_loopback() && self.listens_on(address.port()) =>
            {
                true
            }
            Peer::Internet(address) => self.hosts.iter().any(|host| match host {
                Host::Internet { name, port } => {
                    port.is_none_or(|port| port == address.port())
                        && self.names.has_address(name, address.ip())
                }
                Host::Socket(_) => false,
            }),
        }
    }

    /// The rows of one of the kernel's tables of sockets that are the program's own listeners.
    fn own_rows(&self, path: &str, inode_column: usize) -> Vec<Vec<String>> {
        let mut rows = if self.listeners.is_empty() {
            Vec::new()
        } else {
            table(path)
        };
        rows.retain(|row| {
            row.get(inode_column)
                .and_then(|inode| inode.parse().ok())
                .is_some_and(|inode| self.listeners.contains(&inode))
        });
        rows
    }

    fn listens_on(&self, port: u16) -> bool {
        let rows = [
            self.own_rows("/proc/net/tcp", 9),
            self.own_rows("/proc/net/tcp6", 9),
        ]
        .concat();
        rows.iter()
            .any(|row| row[1].ends_with(&format!(":{port:04X}")))
    }

    fn listens_at(&self, path: &str) -> bool {
        self.own_rows("/proc/net/unix", 6)
            .iter()
            .any(|row| row[7..].join(" ") == path)
    }
}
