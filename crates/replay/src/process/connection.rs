//! The loopback port that one child, and whatever it starts, connect to.

use std::io::{self, BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use super::live::LiveSteps;
use crate::protocol::Message;

const MAX_LINE: usize = 64 << 20;
/// A child that has stopped reading must not hold the engine up.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a silent connection looks for a roll call.
const SILENCE: Duration = Duration::from_millis(5);

#[expect(clippy::large_enum_variant, reason = "nearly every event is a message")]
pub(super) enum Event {
    Opened(TcpStream),
    Said(Message),
    Garbled(String),
    /// All that it had sent by this [`Port::call_roll`] has been given.
    Quiet(usize),
    Closed,
}

pub(super) struct Port {
    /// With the secret, without which another user of the machine could read the fixture.
    pub(super) address: String,
    /// Each after the number of its connection.
    pub(super) events: Receiver<(usize, Event)>,
    pub(super) socket: SocketAddr,
    pub(super) live: Arc<LiveSteps>,
    is_closed: Arc<AtomicBool>,
    roll_calls: Arc<AtomicUsize>,
}

impl Port {
    pub(super) fn open() -> io::Result<Self> {
        let (listener, secret) = (
            TcpListener::bind("127.0.0.1:0")?,
            format!("{:032x}", rand::random::<u128>()),
        );
        let ((sender, events), socket) = (mpsc::sync_channel(16), listener.local_addr()?);
        let (address, is_closed, roll_calls) =
            (format!("{socket}/{secret}"), Arc::default(), Arc::default());
        let port = Self {
            address,
            events,
            socket,
            live: Arc::default(),
            is_closed,
            roll_calls,
        };
        let live = port.live.clone();
        let (is_closed, roll_calls) = (port.is_closed.clone(), port.roll_calls.clone());
        std::thread::Builder::new().spawn(move || {
            for (number, stream) in listener
                .incoming()
                .take_while(|_| !is_closed.load(SeqCst))
                .flatten()
                .enumerate()
            {
                let (sender, secret, roll_calls) =
                    (sender.clone(), secret.clone(), roll_calls.clone());
                let lines = Lines {
                    number,
                    reader: BufReader::new(stream),
                    line: Vec::new(),
                    live: live.clone(),
                };
                _ = std::thread::Builder::new()
                    .spawn(move || listen(lines, &secret, &roll_calls, &sender));
            }
        })?;
        Ok(port)
    }

    /// Has each child's connection answer with [`Event::Quiet`] and the number that this returns.
    pub(super) fn call_roll(&self) -> usize {
        self.roll_calls.fetch_add(1, SeqCst) + 1
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.socket);
    }
}

fn listen(
    mut lines: Lines,
    secret: &str,
    roll_calls: &AtomicUsize,
    events: &SyncSender<(usize, Event)>,
) -> Option<()> {
    let number = lines.number;
    let writer = lines.reader.get_ref().try_clone().ok()?;
    writer
        .set_nodelay(true)
        .and(writer.set_write_timeout(Some(WRITE_TIMEOUT)))
        .ok()?;

    let mut event = lines.next()?;
    match &event {
        Event::Said(Message::Hello {
            secret: given,
            runner,
            ..
        }) if given == secret => {
            writer.set_read_timeout((!runner).then_some(SILENCE)).ok()?;
        }
        _ => return None,
    }
    lines.live.watch(number, writer.try_clone().ok()?);
    events.send((number, Event::Opened(writer))).ok()?;
    let mut answered = 0;
    while matches!(event, Event::Said(_) | Event::Quiet(_)) {
        events.send((number, event)).ok()?;
        event = loop {
            let roll_call = roll_calls.load(SeqCst);
            match lines.next() {
                Some(event) => break event,
                None if std::mem::replace(&mut answered, roll_call) < roll_call => {
                    break Event::Quiet(roll_call);
                }
                None => {}
            }
        };
    }
    events.send((number, event)).ok()
}

struct Lines {
    number: usize,
    reader: BufReader<TcpStream>,
    /// As much of the next as has arrived.
    line: Vec<u8>,
    live: Arc<LiveSteps>,
}

impl Lines {
    /// `None` after a silence.
    fn next(&mut self) -> Option<Event> {
        while !self.line.ends_with(b"\n") {
            if self.line.len() > MAX_LINE {
                return Some(Event::Garbled("it is over 64 MiB".into()));
            }
            match self.read_some() {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
                    ) =>
                {
                    return None;
                }
                Ok(0) | Err(_) => return Some(Event::Closed),
            }
        }
        let message = serde_json::from_slice(&std::mem::take(&mut self.line));
        match &message {
            Ok(Message::Tell { site, .. }) => self.live.close(site),
            Ok(Message::Unsupported { .. }) => self.live.close_all(),
            _ => {}
        }
        if self.reader.buffer().is_empty() {
            self.live.set_being_read(self.number, false);
        }
        Some(message.map_or_else(|error| Event::Garbled(error.to_string()), Event::Said))
    }

    /// Waits for bytes, and takes them up to the end of the line.
    fn read_some(&mut self) -> io::Result<usize> {
        if self.reader.buffer().is_empty() {
            self.live.set_being_read(self.number, false);
            self.reader.get_ref().peek(&mut [0])?;
            self.live.set_being_read(self.number, true);
        }
        let taken = self.reader.fill_buf()?.read_until(b'\n', &mut self.line)?;
        self.reader.consume(taken);
        Ok(taken)
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.live.forget(self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_roll_call_is_answered_after_all_that_was_sent_and_half_a_line_is_kept() {
        let port = Port::open().unwrap();
        let (address, secret) = port.address.split_once('/').unwrap();
        let mut child = TcpStream::connect(address).unwrap();
        let hello = serde_json::json!({ "type": "hello", "protocol": 2, "secret": secret, "runner": false });
        write!(
            child,
            "{hello}\n{{\"type\":\"unsupported\",\"why\":\"a\"}}\n{{\"type\":\"unsup"
        )
        .unwrap();
        let roll_call = port.call_roll();
        let mut events = port.events.iter().map(|(_, event)| match event {
            Event::Said(Message::Unsupported { why, .. }) => why,
            Event::Quiet(number) => format!("quiet {}", number == roll_call),
            _ => "-".into(),
        });
        assert_eq!(
            Vec::from_iter(events.by_ref().take(4)),
            ["-", "-", "a", "quiet true"]
        );
        writeln!(child, "ported\",\"why\":\"b\"}}").unwrap();
        assert_eq!(events.next().unwrap(), "b");
    }
}
