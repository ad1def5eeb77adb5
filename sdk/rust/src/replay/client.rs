//! The TCP connection to the replay engine. Each message is one line of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_vocabulary::policy::Policy;

use super::protocol::{ReplayAnswer, RolloutStart};
use crate::delivery::EncodedBatch;

const PROTOCOL_VERSION: u32 = 2;

/// The part that a process plays in a replay.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The one process that starts rollouts.
    Runner,
    /// A process that joins a rollout which is already under way, such as a child of the runner.
    Participant,
}

pub(super) struct ReplayClient {
    stream: BufReader<TcpStream>,
    /// The policy that replaces every policy of the app in the current rollout.
    pub(super) policy_override: Option<Arc<Policy>>,
    /// True if the engine wants the current rollout's spans and payloads.
    pub(super) should_export: bool,
}

impl ReplayClient {
    /// `address` has the form `HOST:PORT/SECRET`.
    pub(super) fn connect(address: &str, role: Role) -> io::Result<Self> {
        let (host_and_port, secret) = address.split_once('/').unwrap_or((address, ""));
        let stream = TcpStream::connect(host_and_port)?;
        stream.set_nodelay(true)?;
        let mut client = Self {
            stream: BufReader::new(stream),
            policy_override: None,
            should_export: false,
        };
        client.send(&json!({
            "type": "hello",
            "protocol": PROTOCOL_VERSION,
            "secret": secret,
            "runner": role == Role::Runner,
        }))?;
        // The engine answers a participant at once, with the start of the current rollout.
        if role == Role::Participant {
            client.wait_for_rollout()?;
        }
        Ok(client)
    }

    /// Waits for the start of a rollout, stores its settings, and returns the workflow's input.
    pub(super) fn wait_for_rollout(&mut self) -> io::Result<Value> {
        let start: RolloutStart = self.receive()?;
        self.policy_override = match start.policy {
            Some(text) => {
                let policy = Policy::parse(&text).map_err(io::Error::other)?;
                Some(Arc::new(policy))
            }
            None => None,
        };
        self.should_export = start.export;
        Ok(start.input)
    }

    pub(super) fn ask(&mut self, question: &Value) -> io::Result<ReplayAnswer> {
        self.send(question)?;
        self.receive()
    }

    pub(super) fn export(&mut self, batch: &EncodedBatch) -> io::Result<()> {
        self.send(&json!({
            "type": "export",
            "logs": BASE64_STANDARD.encode(&batch.logs),
            "traces": BASE64_STANDARD.encode(&batch.traces),
        }))
    }

    pub(super) fn send(&mut self, message: &Value) -> io::Result<()> {
        let line = format!("{message}\n");
        self.stream.get_mut().write_all(line.as_bytes())
    }

    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.stream.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
