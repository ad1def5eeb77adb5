//! The loopback port to which one child, and every process that it starts, connects. Each
//! connection has a thread that reads its messages and passes them on through one channel.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use super::live::LiveSteps;
use crate::protocol::Message;
use crate::reasons::MessageError;

const MAX_MESSAGE_MEBIBYTES: usize = 64;
const MAX_MESSAGE_BYTES: usize = MAX_MESSAGE_MEBIBYTES << 20;
const MAX_QUEUED_EVENTS: usize = 16;
/// Keeps a child that has stopped reading from blocking the engine for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the thread of a silent connection checks whether a flush has been requested.
const FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Connections are numbered in the order in which they are accepted.
pub(super) type ConnectionId = usize;

#[expect(clippy::large_enum_variant, reason = "nearly every event is a message")]
pub(super) enum ConnectionEvent {
    /// A process has connected and given the right secret. The stream is for writing to it.
    Opened(TcpStream),
    Received(Message),
    /// Every message that had arrived before this [`Listener::request_flush`] has been passed on.
    Flushed {
        flush_number: usize,
    },
    /// The connection's last event, if it sent something that is not a message.
    Unreadable(MessageError),
    /// The connection's last event otherwise.
    Closed,
}

pub(super) struct Listener {
    /// `HOST:PORT/SECRET`. Without the secret, another user of the machine could connect and read
    /// the fixture.
    pub(super) address_with_secret: String,
    pub(super) socket_address: SocketAddr,
    pub(super) events: Receiver<(ConnectionId, ConnectionEvent)>,
    pub(super) live_steps: Arc<LiveSteps>,
    shared: Arc<SharedState>,
}

/// What the listener shares with its threads.
struct SharedState {
    secret: String,
    is_closed: AtomicBool,
    /// The number of the latest request for a flush.
    flush_number: AtomicUsize,
}

type EventSender = SyncSender<(ConnectionId, ConnectionEvent)>;

impl Listener {
    pub(super) fn open() -> io::Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0")?;
        let socket_address = socket.local_addr()?;
        let secret = format!("{:032x}", rand::random::<u128>());
        let (sender, events) = mpsc::sync_channel(MAX_QUEUED_EVENTS);
        let listener = Self {
            address_with_secret: format!("{socket_address}/{secret}"),
            socket_address,
            events,
            live_steps: Arc::default(),
            shared: Arc::new(SharedState {
                secret,
                is_closed: AtomicBool::new(false),
                flush_number: AtomicUsize::new(0),
            }),
        };
        let shared = listener.shared.clone();
        let live_steps = listener.live_steps.clone();
        thread::Builder::new()
            .spawn(move || accept_connections(&socket, &shared, &live_steps, &sender))?;
        Ok(listener)
    }

    /// Asks every connection except the runner's to send [`ConnectionEvent::Flushed`] once it has
    /// nothing more to read. Returns the number that those events will have.
    pub(super) fn request_flush(&self) -> usize {
        self.shared.flush_number.fetch_add(1, SeqCst) + 1
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        // Wake the thread that is waiting for connections, so that it sees the flag.
        _ = TcpStream::connect(self.socket_address);
    }
}

fn accept_connections(
    socket: &TcpListener,
    shared: &Arc<SharedState>,
    live_steps: &Arc<LiveSteps>,
    events: &EventSender,
) {
    let mut next_id = 0;
    for incoming in socket.incoming() {
        if shared.is_closed.load(SeqCst) {
            return;
        }
        let Ok(stream) = incoming else {
            continue;
        };
        let connection = Connection {
            id: next_id,
            reader: BufReader::new(stream),
            partial_line: Vec::new(),
            last_flush_number: 0,
            shared: shared.clone(),
            live_steps: live_steps.clone(),
        };
        next_id += 1;
        let events = events.clone();
        _ = thread::Builder::new().spawn(move || connection.forward_events(&events));
    }
}

/// The reading side of one connection.
struct Connection {
    id: ConnectionId,
    reader: BufReader<TcpStream>,
    /// As much of the next message as has arrived.
    partial_line: Vec<u8>,
    /// The number of the last flush that this connection has confirmed.
    last_flush_number: usize,
    shared: Arc<SharedState>,
    live_steps: Arc<LiveSteps>,
}

impl Connection {
    /// Passes the connection's events on until it ends, or until nobody receives them any more. A
    /// connection that does not begin with a valid `hello` is dropped without any event.
    fn forward_events(mut self, events: &EventSender) {
        let Ok(Some((hello, writer))) = self.accept_hello() else {
            return;
        };
        if events
            .send((self.id, ConnectionEvent::Opened(writer)))
            .is_err()
        {
            return;
        }
        let mut event = ConnectionEvent::Received(hello);
        loop {
            let is_last = matches!(
                event,
                ConnectionEvent::Unreadable(_) | ConnectionEvent::Closed
            );
            if events.send((self.id, event)).is_err() || is_last {
                return;
            }
            event = self.wait_for_event();
        }
    }

    /// Reads the first message. If it is a `hello` with the right secret, returns the message and a
    /// stream for writing to the connection.
    fn accept_hello(&mut self) -> io::Result<Option<(Message, TcpStream)>> {
        let writer = self.reader.get_ref().try_clone()?;
        writer.set_nodelay(true)?;
        writer.set_write_timeout(Some(WRITE_TIMEOUT))?;

        let Some(ConnectionEvent::Received(message)) = self.read_event() else {
            return Ok(None);
        };
        let Message::Hello { secret, runner, .. } = &message else {
            return Ok(None);
        };
        if *secret != self.shared.secret {
            return Ok(None);
        }
        // The runner is never asked to flush, so its reads can block for as long as they need to.
        if !runner {
            self.reader
                .get_ref()
                .set_read_timeout(Some(FLUSH_POLL_INTERVAL))?;
        }
        self.live_steps.add_connection(self.id, writer.try_clone()?);
        Ok(Some((message, writer)))
    }

    fn wait_for_event(&mut self) -> ConnectionEvent {
        loop {
            // Load the number before the read. If the read then finds nothing, everything that
            // arrived before this request for a flush has been passed on.
            let flush_number = self.shared.flush_number.load(SeqCst);
            if let Some(event) = self.read_event() {
                return event;
            }
            if flush_number > self.last_flush_number {
                self.last_flush_number = flush_number;
                return ConnectionEvent::Flushed { flush_number };
            }
        }
    }

    /// Reads one line. Returns `None` if the read times out, and keeps any part of a line for the
    /// next call.
    fn read_event(&mut self) -> Option<ConnectionEvent> {
        while !self.partial_line.ends_with(b"\n") {
            if self.partial_line.len() > MAX_MESSAGE_BYTES {
                let max_mebibytes = MAX_MESSAGE_MEBIBYTES;
                return Some(ConnectionEvent::Unreadable(MessageError::TooLong {
                    max_mebibytes,
                }));
            }
            match self.read_towards_end_of_line() {
                Ok(0) => return Some(ConnectionEvent::Closed),
                Ok(_) => {}
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => {}
                    ErrorKind::WouldBlock | ErrorKind::TimedOut => return None,
                    _ => return Some(ConnectionEvent::Closed),
                },
            }
        }
        let line = std::mem::take(&mut self.partial_line);
        let parsed = serde_json::from_slice(&line);

        // Live steps are ended here and not by the receiver of the event. They must have ended by
        // the time this connection is marked idle.
        match &parsed {
            Ok(Message::Tell { site, .. }) => self.live_steps.end(site),
            Ok(Message::Unsupported { .. }) => self.live_steps.end_all(),
            _ => {}
        }
        if self.reader.buffer().is_empty() {
            self.live_steps.mark_idle(self.id);
        }
        Some(match parsed {
            Ok(message) => ConnectionEvent::Received(message),
            Err(error) => ConnectionEvent::Unreadable(MessageError::Malformed(error.to_string())),
        })
    }

    /// Waits for bytes, appends them to `partial_line` up to the end of the line, and returns how
    /// many it appended.
    fn read_towards_end_of_line(&mut self) -> io::Result<usize> {
        if self.reader.buffer().is_empty() {
            // Wait with `peek`, which leaves the bytes in the socket. `LiveSteps` can then always
            // see unhandled bytes: either they are in the socket, or this connection is marked
            // busy.
            self.live_steps.mark_idle(self.id);
            self.reader.get_ref().peek(&mut [0])?;
            self.live_steps.mark_busy(self.id);
        }
        let mut available = self.reader.fill_buf()?;
        let length = available.read_until(b'\n', &mut self.partial_line)?;
        self.reader.consume(length);
        Ok(length)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.live_steps.remove_connection(self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    /// Waits for the next event, and describes it in a few words.
    fn next_event(listener: &Listener) -> String {
        let (_, event) = listener.events.recv().unwrap();
        match event {
            ConnectionEvent::Opened(_) => "opened".into(),
            ConnectionEvent::Received(Message::Hello { .. }) => "hello".into(),
            ConnectionEvent::Received(Message::Unsupported { why, .. }) => why,
            ConnectionEvent::Flushed { flush_number } => format!("flushed {flush_number}"),
            _ => "unexpected".into(),
        }
    }

    #[test]
    fn a_flush_follows_all_complete_messages_and_keeps_a_partial_one() {
        let listener = Listener::open().unwrap();
        let (address, secret) = listener.address_with_secret.split_once('/').unwrap();
        let hello = json!({ "type": "hello", "protocol": 2, "secret": secret, "runner": false });
        let first = json!({ "type": "unsupported", "why": "first" });
        let second = json!({ "type": "unsupported", "why": "second" }).to_string();
        let (start_of_second, rest_of_second) = second.split_at(14);

        let mut child = TcpStream::connect(address).unwrap();
        write!(child, "{hello}\n{first}\n{start_of_second}").unwrap();
        let flush_number = listener.request_flush();
        assert_eq!(next_event(&listener), "opened");
        assert_eq!(next_event(&listener), "hello");
        assert_eq!(next_event(&listener), "first");
        assert_eq!(next_event(&listener), format!("flushed {flush_number}"));

        writeln!(child, "{rest_of_second}").unwrap();
        assert_eq!(next_event(&listener), "second");
    }
}
