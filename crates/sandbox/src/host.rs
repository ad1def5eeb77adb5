//! A host that the user allows.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Host {
    /// With no port, every port.
    Internet { name: String, port: Option<u16> },
    /// A Unix socket's path, or `@` and its abstract name.
    Socket(String),
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "give HOST, HOST:PORT or the whole path of a Unix socket";
        if text.starts_with(['/', '@']) {
            return Ok(Self::Socket(text.into()));
        }
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(Self::Internet {
                name: address.ip().to_string(),
                port: Some(address.port()),
            });
        }
        if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(Self::Internet {
                name: address.to_string(),
                port: None,
            });
        }
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| FORMS)?)),
            None => (text, None),
        };
        if name.is_empty() || name.contains(['/', ' ', '*']) {
            return Err(FORMS);
        }
        Ok(Self::Internet {
            name: name.into(),
            port,
        })
    }
}

impl TryFrom<String> for Host {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_with_or_without_its_port() {
        for (text, name, port) in [
            ("db", "db", None),
            ("db.internal:5432", "db.internal", Some(5432)),
            ("::1", "::1", None),
            ("[::1]:80", "::1", Some(80)),
        ] {
            assert_eq!(
                text.parse(),
                Ok(Host::Internet {
                    name: name.into(),
                    port
                })
            );
        }
        assert_eq!(
            "/run/db.sock".parse(),
            Ok(Host::Socket("/run/db.sock".into()))
        );
        assert!(
            ["", "https://db", "db:http", "*.internal"]
                .iter()
                .all(|text| text.parse::<Host>().is_err())
        );
    }
}
