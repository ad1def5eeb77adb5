//! Parses the hosts that the user allows, as given to `--allow-host` or in a case's `allow_host`.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::Deserialize;

/// The text has none of the forms of an [`AllowedHost`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("give HOST, HOST:PORT or the whole path of a Unix socket")]
pub struct ParseHostError;

/// A destination that the program may connect to, even outside live steps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum AllowedHost {
    /// A host name or an IP address. If there is no port, every port is allowed.
    Internet { name: String, port: Option<u16> },
    /// The path of a Unix socket, or `@` followed by its abstract name.
    UnixSocket(String),
}

impl FromStr for AllowedHost {
    type Err = ParseHostError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with(['/', '@']) {
            return Ok(Self::UnixSocket(text.into()));
        }

        // IP addresses are tried before names, because an IPv6 address has colons of its own.
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(Self::Internet {
                name: address.ip().to_string(),
                port: Some(address.port()),
            });
        }
        if let Ok(ip) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(Self::Internet {
                name: ip.to_string(),
                port: None,
            });
        }

        let (name, port) = match text.split_once(':') {
            Some((name, port_text)) => {
                let port = port_text.parse().map_err(|_| ParseHostError)?;
                (name, Some(port))
            }
            None => (text, None),
        };
        if name.is_empty() || name.contains(['/', ' ', '*']) {
            return Err(ParseHostError);
        }
        Ok(Self::Internet {
            name: name.into(),
            port,
        })
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = ParseHostError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_parsed_with_or_without_its_port() {
        let cases = [
            ("db", "db", None),
            ("db.internal:5432", "db.internal", Some(5432)),
            ("::1", "::1", None),
            ("[::1]:80", "::1", Some(80)),
        ];
        for (text, name, port) in cases {
            let expected = AllowedHost::Internet {
                name: name.into(),
                port,
            };
            assert_eq!(text.parse(), Ok(expected));
        }
    }

    #[test]
    fn an_absolute_path_is_a_unix_socket() {
        let expected = AllowedHost::UnixSocket("/run/db.sock".into());
        assert_eq!("/run/db.sock".parse(), Ok(expected));
    }

    #[test]
    fn empty_text_urls_named_ports_and_wildcards_are_rejected() {
        for text in ["", "https://db", "db:http", "*.internal"] {
            assert!(text.parse::<AllowedHost>().is_err(), "{text}");
        }
    }
}
