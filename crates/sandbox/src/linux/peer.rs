//! Parses the `sockaddr` that a program passes to `connect`, `sendto` or `sendmsg`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::caller::Caller;

/// The size of `sockaddr_storage`, which can hold any address.
const MAX_SOCKADDR_BYTES: u32 = 128;

// These offsets count from the end of the family field. In both `sockaddr_in` and `sockaddr_in6`
// the port comes first, and in the latter 4 bytes of flow information follow it.
const IPV4_ADDRESS_OFFSET: usize = 2;
const IPV6_ADDRESS_OFFSET: usize = 6;

/// The other end of a connection, or the destination of a datagram.
#[derive(Clone, Debug)]
pub(super) enum Peer {
    Internet(SocketAddr),
    /// A path, or `@` followed by an abstract name.
    UnixSocket(String),
    /// A netlink address, or no address at all.
    Kernel,
    OtherFamily(u16),
}

impl Peer {
    /// Reads a `sockaddr` from the caller's memory. Returns `None` if the call gives no address, and
    /// an error if the address cannot be read or is too short.
    pub(super) fn read(caller: &Caller, pointer: u64, length: u64) -> io::Result<Option<Self>> {
        // The length is a 32-bit `socklen_t`, so the upper half may hold anything.
        let length = (length as u32).min(MAX_SOCKADDR_BYTES);
        if pointer == 0 || length == 0 {
            return Ok(None);
        }

        let sockaddr = caller.read_memory(pointer, length as usize)?;
        match Self::parse(&sockaddr) {
            Some(peer) => Ok(Some(peer)),
            None => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    /// Identifies the peer across programs. Its description would not do, because that depends on
    /// which host names each program has looked up.
    pub(super) fn key(&self) -> String {
        format!("{self:?}")
    }

    fn parse(sockaddr: &[u8]) -> Option<Self> {
        let (family_bytes, body) = sockaddr.split_first_chunk()?;
        let family = u16::from_ne_bytes(*family_bytes);
        match i32::from(family) {
            libc::AF_INET => {
                let octets: [u8; 4] = *body.get(IPV4_ADDRESS_OFFSET..)?.first_chunk()?;
                Some(Self::internet(octets.into(), parse_port(body)?))
            }
            libc::AF_INET6 => {
                let octets: [u8; 16] = *body.get(IPV6_ADDRESS_OFFSET..)?.first_chunk()?;
                Some(Self::internet(octets.into(), parse_port(body)?))
            }
            libc::AF_UNIX => Some(Self::UnixSocket(parse_unix_name(body)?)),
            libc::AF_NETLINK | libc::AF_UNSPEC => Some(Self::Kernel),
            _ => Some(Self::OtherFamily(family)),
        }
    }

    /// Normalises the address, so that one host compares equal however it is written. Connecting to
    /// `0.0.0.0` or `::` reaches this machine, and an IPv4-mapped IPv6 address is an IPv4 address.
    fn internet(ip: IpAddr, port: u16) -> Self {
        let normalised_ip = if ip.is_unspecified() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            ip.to_canonical()
        };
        Self::Internet(SocketAddr::new(normalised_ip, port))
    }
}

fn parse_port(body: &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(*body.first_chunk()?))
}

/// A path ends at its first NUL. An abstract name starts with a NUL and may contain more, and each
/// is written as `@`, as in `/proc/net/unix`.
fn parse_unix_name(body: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(body);
    let is_abstract = body.first() == Some(&0);
    if is_abstract {
        return Some(text.replace('\0', "@"));
    }
    text.split('\0').next().map(String::from)
}
