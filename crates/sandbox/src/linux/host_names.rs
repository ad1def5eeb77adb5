//! Matches IP addresses with host names. A `connect` gives only an address, while the user allows
//! hosts by name and wants to see names in reports.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use super::table::read_table;

const DNS_PORT: u16 = 53;
const DNS_HEADER_BYTES: usize = 12;
/// How many of the program's latest DNS queries are tried when an address needs a name.
const MAX_RECENT_NAMES: usize = 8;
/// The folders of the Unix sockets through which the C library looks up names, besides DNS.
const NAME_SERVICE_FOLDERS: [&str; 5] = [
    "/run/nscd/",
    "/run/systemd/resolve/",
    "/run/systemd/userdb/",
    "/run/avahi-daemon/",
    "/var/lib/sss/pipes/",
];

pub(super) struct HostNames {
    dns_servers: Vec<IpAddr>,
    /// The names that the program has asked a DNS server for, newest first.
    recent_names: VecDeque<String>,
    /// Every address that the engine's own lookups have returned for each name.
    addresses_by_name: HashMap<String, Vec<IpAddr>>,
}

impl HostNames {
    pub(super) fn new() -> Self {
        Self {
            dns_servers: read_dns_servers(),
            recent_names: VecDeque::new(),
            addresses_by_name: HashMap::new(),
        }
    }

    /// True for the DNS port of a server that is listed in `/etc/resolv.conf`.
    pub(super) fn is_dns_server(&self, address: SocketAddr) -> bool {
        address.port() == DNS_PORT && self.dns_servers.contains(&address.ip())
    }

    /// Remembers the name in a DNS query that the program is sending.
    pub(super) fn record_query(&mut self, packet: &[u8]) {
        let Some(name) = parse_queried_name(packet) else {
            return;
        };
        if !self.recent_names.contains(&name) {
            self.recent_names.truncate(MAX_RECENT_NAMES - 1);
            self.recent_names.push_front(name);
        }
    }

    /// True if `name` resolves to `ip`, or did so earlier. The addresses of a name may change, so it
    /// is looked up again before the answer is no.
    pub(super) fn resolves_to(&mut self, name: &str, ip: IpAddr) -> bool {
        let known_ips = self.addresses_by_name.entry(name.into()).or_default();
        if known_ips.contains(&ip) {
            return true;
        }

        let Ok(found_addresses) = (name, 0).to_socket_addrs() else {
            return false;
        };
        for address in found_addresses {
            if !known_ips.contains(&address.ip()) {
                known_ips.push(address.ip());
            }
        }
        known_ips.contains(&ip)
    }

    /// Formats `address` as `HOST:PORT`, with the name that the program is likely to have used. It
    /// stays numeric if it is a loopback address or no name is found.
    pub(super) fn describe(&mut self, address: SocketAddr) -> String {
        if address.ip().is_loopback() {
            return address.to_string();
        }
        match self.find_name(address.ip()) {
            Some(name) => format!("{name}:{}", address.port()),
            None => address.to_string(),
        }
    }

    fn find_name(&mut self, ip: IpAddr) -> Option<String> {
        if let Some(name) = find_in_hosts_file(ip) {
            return Some(name);
        }
        let recent_names = self.recent_names.clone();
        for name in &recent_names {
            if self.resolves_to(name, ip) {
                return Some(name.clone());
            }
        }
        None
    }
}

/// True if the Unix socket at `path` belongs to a local name service.
pub(super) fn is_name_service_socket(path: &str) -> bool {
    // `/var/run` is another name for `/run`.
    let path_without_var = path.trim_start_matches("/var");
    NAME_SERVICE_FOLDERS
        .iter()
        .any(|folder| path.starts_with(folder) || path_without_var.starts_with(folder))
}

fn read_dns_servers() -> Vec<IpAddr> {
    let mut servers = Vec::new();
    for row in read_table("/etc/resolv.conf") {
        // A link-local IPv6 address may be followed by `%` and the name of an interface.
        if let [keyword, address, ..] = row.as_slice()
            && keyword == "nameserver"
            && let Some(ip_text) = address.split('%').next()
            && let Ok(ip) = ip_text.parse()
        {
            servers.push(ip);
        }
    }
    servers
}

/// The first name on the first line of `/etc/hosts` that lists `ip`.
fn find_in_hosts_file(ip: IpAddr) -> Option<String> {
    for row in read_table("/etc/hosts") {
        if let [address, names @ ..] = row.as_slice()
            && address.parse() == Ok(ip)
        {
            return names.first().cloned();
        }
    }
    None
}

/// Returns the name that a DNS query asks for. After the header, each label of the name is preceded
/// by its length in one byte, and a length of zero ends the name.
fn parse_queried_name(packet: &[u8]) -> Option<String> {
    let mut rest = packet.get(DNS_HEADER_BYTES..)?;
    let mut labels = Vec::new();
    loop {
        let (&label_length, after_length) = rest.split_first()?;
        if label_length == 0 {
            break;
        }
        let (label, after_label) = after_length.split_at_checked(label_length.into())?;
        labels.push(str::from_utf8(label).ok()?);
        rest = after_label;
    }

    if labels.is_empty() {
        return None;
    }
    Some(labels.join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A query for the IPv4 addresses of `db.example`.
    const QUERY: &[u8] = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x02db\x07example\0\0\x01\0\x01";

    #[test]
    fn an_address_is_described_by_a_name_that_the_program_asked_for() {
        let ip = IpAddr::from([192, 0, 2, 7]);
        let mut host_names = HostNames::new();
        host_names
            .addresses_by_name
            .insert("db.example".into(), vec![ip]);

        host_names.record_query(QUERY);

        let description = host_names.describe(SocketAddr::new(ip, 5432));
        assert_eq!(description, "db.example:5432");
    }

    #[test]
    fn a_query_that_ends_inside_a_label_has_no_name() {
        assert_eq!(parse_queried_name(&QUERY[..17]), None);
    }
}
