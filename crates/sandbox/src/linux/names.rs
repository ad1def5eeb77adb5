//! Host names. A connection gives only an address, while the user allows names and wants to read them.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

/// How many of the program's latest lookups may explain an address.
const RECENT: usize = 8;
/// Where the C library asks for names, besides DNS.
const SERVICES: [&str; 5] = [
    "/run/nscd/",
    "/run/systemd/resolve/",
    "/run/systemd/userdb/",
    "/run/avahi-daemon/",
    "/var/lib/sss/pipes/",
];

pub(super) struct Names {
    servers: Vec<IpAddr>,
    asked: VecDeque<String>,
    addresses: HashMap<String, Vec<IpAddr>>,
}

/// The words of each line of a file of the system's.
pub(super) fn table(path: &str) -> Vec<Vec<String>> {
    let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    text.lines()
        .map(|line| line.split_whitespace().map(String::from).collect())
        .collect()
}

impl Names {
    pub(super) fn new() -> Self {
        let server = |words: Vec<String>| match &words[..] {
            [key, address, ..] if key == "nameserver" => address.split('%').next()?.parse().ok(),
            _ => None,
        };
        let servers = table("/etc/resolv.conf")
            .into_iter()
            .filter_map(server)
            .collect();
        Self {
            servers,
            asked: VecDeque::new(),
            addresses: HashMap::new(),
        }
    }

    pub(super) fn is_server(&self, address: SocketAddr) -> bool {
        address.port() == 53 && self.servers.contains(&address.ip())
    }

    pub(super) fn is_service(path: &str) -> bool {
        SERVICES.iter().any(|folder| {
            path.starts_with(folder) || path.trim_start_matches("/var").starts_with(folder)
        })
    }

    pub(super) fn note_query(&mut self, packet: &[u8]) {
        if let Some(name) = question(packet).filter(|name| !self.asked.contains(name)) {
            self.asked.truncate(RECENT - 1);
            self.asked.push_front(name);
        }
    }

    /// A name's addresses may change, so it is looked up again before the answer is no.
    pub(super) fn has_address(&mut self, name: &str, address: IpAddr) -> bool {
        let known = self.addresses.entry(name.into()).or_default();
        if !known.contains(&address) {
            for found in (name, 0).to_socket_addrs().into_iter().flatten() {
                if !known.contains(&found.ip()) {
                    known.push(found.ip());
                }
            }
        }
        known.contains(&address)
    }

    /// `HOST:PORT`, by the name that the program is likely to have used.
    pub(super) fn describe(&mut self, address: SocketAddr) -> String {
        if address.ip().is_loopback() {
            return address.to_string();
        }
        let is_listed = |words: &Vec<String>| {
            words
                .first()
                .is_some_and(|first| first.parse() == Ok(address.ip()))
        };
        let listed = table("/etc/hosts")
            .into_iter()
            .find(is_listed)
            .and_then(|words| words.into_iter().nth(1));
        let name = listed.or_else(|| {
            self.asked
                .clone()
                .into_iter()
                .find(|name| self.has_address(name, address.ip()))
        });
        name.map_or_else(
            || address.to_string(),
            |name| format!("{name}:{}", address.port()),
        )
    }
}

/// The name that a DNS query asks for.
fn question(packet: &[u8]) -> Option<String> {
    const HEADER: usize = 12;
    let mut rest = packet.get(HEADER..)?;
    let mut labels = Vec::new();
    loop {
        let (&length, after) = rest.split_first()?;
        if length == 0 {
            return Some(labels.join(".")).filter(|name| !name.is_empty());
        }
        let (label, after) = after.split_at_checked(length.into())?;
        labels.push(str::from_utf8(label).ok()?);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_described_by_a_name_that_was_asked_for() {
        let query = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x02db\x07example\0\0\x01\0\x01";
        let mut names = Names::new();
        names
            .addresses
            .insert("db.example".into(), vec![[192, 0, 2, 7].into()]);
        names.note_query(query);
        assert_eq!(
            names.describe(([192, 0, 2, 7], 5432).into()),
            "db.example:5432"
        );
        assert_eq!(question(&query[..17]), None);
    }
}
