//! The loopback port that one child, and whatever it starts, connect to.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use crate::protocol::Message;

const MAX_LINE: u64 = 64 << 20;
/// A child that has stopped reading must not hold the engine up.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

#[expect(clippy::large_enum_variant, reason = "nearly every event is a message")]
pub(super) enum Event {
    Opened(TcpStream),
    Said(Message),
    Garbled(String),
    Closed,
}

pub(super) struct Port {
    /// With the secret, without which another user of the machine could read the fixture.
    pub(super) address: String,
    /// Each after the number of its connection.
    pub(super) events: Receiver<(usize, Event)>,
    socket: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Port {
    pub(super) fn open() -> io::Result<Self> {
        let (listener, secret) = (TcpListener::bind("127.0.0.1:0")?, format!("{:032x}", rand::random::<u128>()));
        let ((sender, events), socket) = (mpsc::sync_channel(16), listener.local_addr()?);
        let port = Self { address: format!("{socket}/{secret}"), events, socket, is_closed: Arc::default() };
        let is_closed = port.is_closed.clone();
        std::thread::Builder::new().spawn(move || {
            for (number, stream) in listener.incoming().take_while(|_| !is_closed.load(Relaxed)).flatten().enumerate() {
                let (sender, secret) = (sender.clone(), secret.clone());
                _ = std::thread::Builder::new().spawn(move || listen(number, stream, &secret, &sender));
            }
        })?;
        Ok(port)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.socket);
    }
}

fn listen(number: usize, stream: TcpStream, secret: &str, events: &SyncSender<(usize, Event)>) -> Option<()> {
    let writer = stream.try_clone().ok()?;
    writer.set_nodelay(true).and(writer.set_write_timeout(Some(WRITE_TIMEOUT))).ok()?;
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    let mut read = || {
        line.clear();
        match reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
            Ok(_) if line.ends_with(b"\n") => {
                serde_json::from_slice(&line).map_or_else(|it| Event::Garbled(it.to_string()), Event::Said)
            }
            Ok(length) if length as u64 == MAX_LINE => Event::Garbled("it is over 64 MiB".into()),
            _ => Event::Closed,
        }
    };
    let mut event =
        Some(read()).filter(|it| matches!(it, Event::Said(Message::Hello { secret: given, .. }) if given == secret))?;
    events.send((number, Event::Opened(writer))).ok()?;
    while matches!(event, Event::Said(_)) {
        events.send((number, std::mem::replace(&mut event, Event::Closed))).ok()?;
        event = read();
    }
    events.send((number, event)).ok()
}
