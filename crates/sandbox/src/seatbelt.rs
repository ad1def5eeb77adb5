//! The sandbox for macOS, which runs the program under `sandbox-exec` with a Seatbelt profile.
//!
//! The profile is fixed when the program starts. So this sandbox denies writes instead of
//! discarding them, cannot open the network for a live step, and reports no attempts.
//!
//! This module also stands in on systems that have no sandbox. There [`spawn`] fails, and so does
//! the self-test.
#![cfg_attr(
    target_os = "linux",
    expect(dead_code, reason = "only the profile is tested here")
)]

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};

use crate::Sandbox;
use crate::engine::EngineHandle;
use crate::host::AllowedHost;

#[derive(Debug, thiserror::Error)]
#[error("there is one only for Linux and macOS")]
struct UnsupportedSystem;

/// Seatbelt cannot provide a view.
pub(crate) fn choose_overlay_folders() -> Vec<PathBuf> {
    Vec::new()
}

pub(crate) fn spawn(
    sandbox: &Sandbox,
    command: &[OsString],
    writable_paths: Vec<PathBuf>,
    engine: EngineHandle,
    configure: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    if !cfg!(target_os = "macos") {
        return Err(io::Error::other(UnsupportedSystem));
    }

    let profile = build_profile(
        &writable_paths,
        &sandbox.allowlist.hosts,
        engine.address.port(),
    );
    let mut confined = Command::new("/usr/bin/sandbox-exec");
    confined.arg("-p").arg(profile).args(command);
    configure(&mut confined);
    confined.spawn()
}

/// When several rules match, the last one wins. So the denials come first, and the exceptions
/// follow.
fn build_profile(writable_paths: &[PathBuf], hosts: &[AllowedHost], engine_port: u16) -> String {
    let mut rules = vec![
        "(version 1) (allow default) (deny file-write*) (deny network-outbound)".to_owned(),
        r#"(allow file-write-data (literal "/dev/null") (literal "/dev/tty") (subpath "/dev/fd"))"#
            .to_owned(),
        // Host names are resolved through this socket.
        r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#.to_owned(),
        format!(r#"(allow network-outbound (remote ip "localhost:{engine_port}"))"#),
    ];
    for path in writable_paths {
        let quoted_path = quote(&path.to_string_lossy());
        rules.push(format!("(allow file-write* (subpath {quoted_path}))"));
    }
    for host in hosts {
        let filter = host_filter(host);
        rules.push(format!("(allow network-outbound ({filter}))"));
    }
    rules.join("\n")
}

fn host_filter(host: &AllowedHost) -> String {
    match host {
        AllowedHost::UnixSocket(path) => format!("literal {}", quote(path)),
        AllowedHost::Internet { name, port } => {
            // A profile can name only this machine or every host.
            let host_pattern = match name.as_str() {
                "localhost" | "127.0.0.1" | "::1" => "localhost",
                _ => "*",
            };
            match port {
                Some(port) => format!(r#"remote ip "{host_pattern}:{port}""#),
                None => format!(r#"remote ip "{host_pattern}:*""#),
            }
        }
    }
}

/// Writes `text` as a string literal of the profile language.
fn quote(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use super::build_profile;

    const ENGINE_PORT: u16 = 7;

    #[test]
    fn a_quote_in_a_path_cannot_add_a_rule() {
        let path = r#"/a") (allow default"#.into();
        let profile = build_profile(&[path], &[], ENGINE_PORT);
        assert!(
            profile.contains(r#"(subpath "/a\") (allow default")"#),
            "{profile}"
        );
    }

    #[test]
    fn a_loopback_address_is_allowed_as_localhost_in_the_last_rule() {
        let host = "127.0.0.1:5432".parse().unwrap();
        let profile = build_profile(&["/a".into()], &[host], ENGINE_PORT);
        assert!(
            profile.ends_with(r#"(remote ip "localhost:5432"))"#),
            "{profile}"
        );
    }
}
