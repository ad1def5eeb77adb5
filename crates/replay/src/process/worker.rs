//! One child process with its connections, seen as a single stream of messages.
//!
//! The process that starts rollouts is the runner. Each process that the app starts has a
//! connection of its own, so the runner's `end` could overtake what those processes sent before it.
//! The worker therefore holds the `end` back until every other connection has been flushed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Serialize;
use untaken_sandbox::{AttemptLog, EngineHandle, Sandbox};

use super::child::{ChildProcess, Confinement, EXIT_GRACE_PERIOD};
use super::connection::{ConnectionEvent, ConnectionId, Listener};
use super::live::LiveSteps;
use crate::protocol::{Message, VERSION};
use crate::reasons::ProcessFault;

/// How often a wait checks whether the child has exited or the user has pressed Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub(super) struct Worker {
    listener: Listener,
    child: ChildProcess,
    /// What the sandbox has seen this child attempt.
    pub(super) attempts: Arc<AttemptLog>,
    interrupted: Arc<AtomicBool>,
    /// The open connections, for writing.
    connections: HashMap<ConnectionId, TcpStream>,
    /// The runner's connection, once the runner has said hello.
    runner: Option<ConnectionId>,
    pending_end: Option<PendingEnd>,
}

/// The runner's `end`, while it waits for the other connections to be flushed.
struct PendingEnd {
    sender: ConnectionId,
    message: Message,
    flush_number: usize,
    unflushed_connections: Vec<ConnectionId>,
    /// A process that outlives the turn may never stop sending, so the wait has a limit.
    deadline: Instant,
}

impl Worker {
    pub(super) fn spawn(
        command: &[OsString],
        sandbox: Option<&Sandbox>,
        attempts: Arc<AttemptLog>,
        interrupted: Arc<AtomicBool>,
    ) -> Result<Self, ProcessFault> {
        let listener =
            Listener::open().map_err(|error| ProcessFault::CannotOpenPort(error.to_string()))?;
        let live_steps = listener.live_steps.clone();
        let engine = EngineHandle {
            address: listener.socket_address,
            live_window: Box::new(move || live_steps.current()),
            attempts: attempts.clone(),
        };
        let confinement = sandbox.map(|sandbox| Confinement { sandbox, engine });
        let child = ChildProcess::spawn(command, &listener.address_with_secret, confinement)
            .map_err(|error| ProcessFault::CannotStart(error.to_string()))?;
        Ok(Self {
            listener,
            child,
            attempts,
            interrupted,
            connections: HashMap::new(),
            runner: None,
            pending_end: None,
        })
    }

    pub(super) fn wait_for_runner(&mut self, deadline: Instant) -> Result<(), ProcessFault> {
        loop {
            let (sender, message) = self.next_message(deadline)?;
            if matches!(message, Message::Hello { runner: true, .. }) {
                self.runner = Some(sender);
                return Ok(());
            }
            // Either the app does work while it is being imported, or the command is not a runner.
            // Closing the connection makes the SDK stop that work.
            self.disconnect(sender);
        }
    }

    pub(super) fn is_runner(&self, connection: ConnectionId) -> bool {
        self.runner == Some(connection)
    }

    pub(super) fn live_steps(&self) -> &LiveSteps {
        &self.listener.live_steps
    }

    pub(super) fn send_to_runner(&mut self, message: &impl Serialize) {
        if let Some(runner) = self.runner {
            self.send(runner, message);
        }
    }

    pub(super) fn send(&mut self, receiver: ConnectionId, message: &impl Serialize) {
        let Some(stream) = self.connections.get_mut(&receiver) else {
            return;
        };
        let mut line = serde_json::to_vec(message).unwrap_or_default();
        line.push(b'\n');
        // If the write fails, the connection is dead, and the thread that reads it will report
        // that.
        _ = stream.write_all(&line);
    }

    fn disconnect(&mut self, connection: ConnectionId) {
        if let Some(stream) = self.connections.remove(&connection) {
            _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// Waits for the next message on any connection, and returns it with its sender.
    pub(super) fn next_message(
        &mut self,
        deadline: Instant,
    ) -> Result<(ConnectionId, Message), ProcessFault> {
        loop {
            if self.interrupted.load(Relaxed) || Instant::now() > deadline {
                let output = self.child.output_tail();
                return Err(ProcessFault::TimedOut { output });
            }
            if let Some(end) = self.take_end_if_flushed() {
                return Ok((end.sender, end.message));
            }

            // The last messages of a runner that has exited may still be unread, so wait longer for
            // them. Its connection closes after them.
            let has_exited = self.child.has_exited();
            let timeout = if has_exited && self.runner.is_some() {
                EXIT_GRACE_PERIOD
            } else {
                POLL_INTERVAL
            };
            let Ok((sender, event)) = self.listener.events.recv_timeout(timeout) else {
                if has_exited && let Some(fault) = self.child.wait_for_exit() {
                    return Err(fault);
                }
                continue;
            };
            if let Some(message) = self.handle_event(sender, event)? {
                return Ok((sender, message));
            }
        }
    }

    /// Returns the event's message, if it has one that can be delivered now.
    fn handle_event(
        &mut self,
        sender: ConnectionId,
        event: ConnectionEvent,
    ) -> Result<Option<Message>, ProcessFault> {
        match event {
            ConnectionEvent::Opened(stream) => {
                self.connections.insert(sender, stream);
            }
            ConnectionEvent::Received(Message::Hello { protocol, .. }) if protocol != VERSION => {
                return Err(ProcessFault::ProtocolMismatch {
                    sdk_version: protocol,
                });
            }
            ConnectionEvent::Received(end @ Message::End { .. }) if self.is_runner(sender) => {
                self.hold_back_end(sender, end);
            }
            ConnectionEvent::Received(message) => return Ok(Some(message)),
            ConnectionEvent::Flushed { flush_number } => {
                if let Some(end) = &mut self.pending_end
                    && end.flush_number == flush_number
                {
                    end.unflushed_connections
                        .retain(|connection| *connection != sender);
                }
            }
            ConnectionEvent::Unreadable(error) => {
                return Err(ProcessFault::UnreadableMessage(error));
            }
            ConnectionEvent::Closed if self.is_runner(sender) => {
                return Err(self
                    .child
                    .wait_for_exit()
                    .unwrap_or(ProcessFault::Disconnected));
            }
            ConnectionEvent::Closed => self.disconnect(sender),
        }
        Ok(None)
    }

    fn hold_back_end(&mut self, runner: ConnectionId, message: Message) {
        let unflushed_connections = self
            .connections
            .keys()
            .copied()
            .filter(|connection| *connection != runner)
            .collect();
        let flush_number = self.listener.request_flush();
        self.pending_end = Some(PendingEnd {
            sender: runner,
            message,
            flush_number,
            unflushed_connections,
            deadline: Instant::now() + EXIT_GRACE_PERIOD,
        });
    }

    /// Releases the runner's `end` once every other connection has been flushed or has closed.
    fn take_end_if_flushed(&mut self) -> Option<PendingEnd> {
        let end = self.pending_end.as_ref()?;
        let is_waiting = end
            .unflushed_connections
            .iter()
            .any(|connection| self.connections.contains_key(connection));
        if is_waiting && Instant::now() <= end.deadline {
            return None;
        }
        self.pending_end.take()
    }
}
