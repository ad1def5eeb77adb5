//! The sandbox of macOS. It denies writes, cannot ask the engine about a connection, and reports no attempt.
//!
//! Other systems have no `sandbox-exec`, so the proof fails there.
#![cfg_attr(
    target_os = "linux",
    expect(dead_code, reason = "only the profile is tested here")
)]

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};

use crate::{Engine, Host, Sandbox};

pub(crate) fn overlays() -> Vec<PathBuf> {
    Vec::new()
}

pub(crate) fn spawn(
    sandbox: &Sandbox,
    command: &[OsString],
    writable: Vec<PathBuf>,
    engine: Engine,
    prepare: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    if !cfg!(target_os = "macos") {
        return Err(io::Error::other("there is one only for Linux and macOS"));
    }
    let mut confined = Command::new("/usr/bin/sandbox-exec");
    confined
        .arg("-p")
        .arg(profile(
            &writable,
            &sandbox.allowed.hosts,
            engine.address.port(),
        ))
        .args(command);
    prepare(&mut confined);
    confined.spawn()
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Of the rules that match, the last wins.
fn profile(writable: &[PathBuf], hosts: &[Host], engine_port: u16) -> String {
    let mut rules = vec![
        "(version 1) (allow default) (deny file-write*) (deny network-outbound)".to_owned(),
        r#"(allow file-write-data (literal "/dev/null") (literal "/dev/tty") (subpath "/dev/fd"))"#
            .to_owned(),
        r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#.to_owned(),
        format!(r#"(allow network-outbound (remote ip "localhost:{engine_port}"))"#),
    ];
    for path in writable {
        rules.push(format!(
            "(allow file-write* (subpath {}))",
            quoted(&path.to_string_lossy())
        ));
    }
    for host in hosts {
        let filter = match host {
            Host::Socket(path) => format!("literal {}", quoted(path)),
            Host::Internet { name, port } => {
                // Seatbelt knows no host but this one and all.
                let name = if matches!(name.as_str(), "localhost" | "127.0.0.1" | "::1") {
                    "localhost"
                } else {
                    "*"
                };
                format!(
                    r#"remote ip "{name}:{}""#,
                    port.map_or("*".into(), |port| port.to_string())
                )
            }
        };
        rules.push(format!("(allow network-outbound ({filter}))"));
    }
    rules.join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_text_in_the_profile() {
        let profile = super::profile(
            &[r#"/a") (allow default"#.into()],
            &["127.0.0.1:5432".parse().unwrap()],
            7,
        );
        assert!(
            profile.contains(r#"(subpath "/a\") (allow default")"#),
            "{profile}"
        );
        assert!(
            profile.ends_with(r#"(remote ip "localhost:5432"))"#),
            "{profile}"
        );
    }
}
