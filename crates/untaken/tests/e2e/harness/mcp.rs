//! A client of `untaken mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::Folder;

pub(crate) struct Assistant {
    server: Child,
    answers: BufReader<ChildStdout>,
    request_count: u64,
}

impl Folder {
    pub(crate) fn connect_assistant(&self, flags: &[&str]) -> Assistant {
        let mut command = self.command(&[&["mcp"], flags].concat());
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut assistant = Assistant {
            answers: BufReader::new(server.stdout.take().unwrap()),
            server,
            request_count: 0,
        };
        let client = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": { "name": "test", "version": "1" },
        });
        assistant.ask("initialize", client);
        assistant.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        assistant
    }
}

impl Assistant {
    pub(crate) fn list_tools(&mut self) -> Value {
        self.ask("tools/list", json!({}))["result"]["tools"].take()
    }

    /// The tool's text, or else the protocol's error.
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> String {
        let answer = self.ask(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        );
        let text = answer["result"]["content"][0]["text"].as_str();
        text.map_or_else(|| answer["error"].to_string(), Into::into)
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request_count += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.request_count, "method": method, "params": params }));
        let line = (&mut self.answers).lines().next();
        line.unwrap().unwrap().parse().unwrap()
    }

    fn send(&self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
}

impl Drop for Assistant {
    /// Waiting closes the server's input, which ends it.
    fn drop(&mut self) {
        _ = self.server.wait();
    }
}
