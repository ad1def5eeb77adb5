//! The connection to the replay engine: one JSON object a line.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Policy;

const PROTOCOL: u32 = 2;

pub(super) struct Link {
    stream: BufReader<TcpStream>,
    pub(super) policy: Option<Arc<Policy>>,
    pub(super) wants_spans: bool,
}

#[derive(Deserialize)]
struct Start {
    #[serde(default)]
    input: Value,
    policy: Option<String>,
    export: bool,
}

impl Link {
    /// `address` is `HOST:PORT/SECRET`.
    pub(super) fn connect(address: &str, is_runner: bool) -> io::Result<Self> {
        let (address, secret) = address.split_once('/').unwrap_or((address, ""));
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let mut link = Self {
            stream: BufReader::new(stream),
            policy: None,
            wants_spans: false,
        };
        link.send(&json!({ "type": "hello", "protocol": PROTOCOL, "secret": secret, "runner": is_runner }))?;
        // Any other process is told of the rollout that is under way.
        if !is_runner {
            link.next_start()?;
        }
        Ok(link)
    }

    /// Waits for a rollout, and returns its input.
    pub(super) fn next_start(&mut self) -> io::Result<Value> {
        let start: Start = self.receive()?;
        self.policy = start
            .policy
            .as_deref()
            .map(Policy::parse)
            .transpose()
            .map_err(io::Error::other)?
            .map(Arc::new);
        self.wants_spans = start.export;
        Ok(start.input)
    }

    pub(super) fn send(&mut self, message: &Value) -> io::Result<()> {
        self.stream
            .get_mut()
            .write_all(format!("{message}\n").as_bytes())
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.stream.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
