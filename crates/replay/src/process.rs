//! The user's real code, in child processes. Whatever one does costs at most the rollout that it was playing.

mod child;
mod connection;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use untaken_vocabulary::Status;

use self::child::{Child, LAST_WORDS};
use self::connection::{Event, Port};
use crate::protocol::{Message, VERSION};
use crate::{Agent, End, Error, Rollout};

/// How often a wait looks up to see whether the child has died or the user has had enough.
const TICK: Duration = Duration::from_millis(25);
/// Importing a framework can take this long.
const MIN_STARTUP: Duration = Duration::from_secs(60);

pub struct Processes {
    command: Vec<OsString>,
    timeout: Duration,
    interrupted: Arc<AtomicBool>,
    workers: Vec<Mutex<Option<Worker>>>,
    has_started: AtomicBool,
}

struct Worker {
    port: Port,
    child: Child,
    streams: HashMap<usize, TcpStream>,
    /// The connection of the process that starts rollouts.
    runner: Option<usize>,
    ending: Option<Ending>,
}

/// The runner's end of a turn, held back so that it does not overtake what its children said on their own connections.
struct Ending {
    end: (usize, Message),
    roll_call: usize,
    unheard: Vec<usize>,
    /// A child that outlives the turn may never fall silent.
    at_the_latest: Instant,
}

impl Processes {
    /// `timeout` is for one turn of one rollout.
    pub fn new(command: Vec<OsString>, lanes: usize, timeout: Duration, interrupted: Arc<AtomicBool>) -> Self {
        let workers = (0..lanes.max(1)).map(|_| Mutex::new(None)).collect();
        Self { command, timeout, interrupted, workers, has_started: AtomicBool::new(false) }
    }

    fn start(&self) -> Result<Worker, String> {
        let port = Port::open().map_err(|error| format!("no loopback port could be opened: {error}"))?;
        let child =
            Child::start(&self.command, &port.address).map_err(|error| format!("it could not be started: {error}"))?;
        let mut worker = Worker { port, child, streams: HashMap::new(), runner: None, ending: None };
        let deadline = Instant::now() + self.timeout.max(MIN_STARTUP);
        while worker.runner.is_none() {
            match worker.next(deadline, &self.interrupted)? {
                (from, Message::Hello { runner: true, .. }) => worker.runner = Some(from),
                // Its import has side effects, or it is no runner. Either way it is told nothing, and so it stops.
                (from, _) => worker.hang_up(from),
            }
        }
        self.has_started.store(true, Relaxed);
        Ok(worker)
    }

    fn play_turns(&self, worker: &mut Worker, rollout: &mut Rollout<'_>) -> Result<(), String> {
        while let Some((start, runner)) = rollout.start().zip(worker.runner) {
            worker.send(runner, &start);
            let deadline = Instant::now() + self.timeout;
            loop {
                match worker.next(deadline, &self.interrupted)? {
                    (from, Message::Hello { .. }) => worker.send(from, &start),
                    (from, Message::Ask { site, question }) => worker.send(from, &rollout.ask(&site, question)),
                    (_, Message::Tell { site, told }) => rollout.tell(&site, told),
                    (_, Message::Unsupported { site, why }) => {
                        rollout.stop(End::Unsupported(site.map_or(why.clone(), |site| format!("{why} (at {site})"))));
                    }
                    (from, Message::End { status, error }) if from == runner => {
                        let parts = [&error["type"], &error["message"], &error]
                            .map(|it| it.as_str().filter(|it| !it.is_empty()));
                        match (
                            status,
                            parts
                                .into_iter()
                                .flatten()
                                .map(String::from)
                                .reduce(|kind, message| kind + ": " + &message),
                        ) {
                            (None, error) => {
                                let error = error.unwrap_or("it ran no workflow".into());
                                rollout.stop(End::Crashed(format!("the entry point failed: {error}")));
                            }
                            (Some(status), Some(error)) if status != Status::AwaitingApproval => rollout.raised(&error),
                            _ => {}
                        }
                        break rollout.end_turn(status.unwrap_or(Status::Unknown));
                    }
                    (_, Message::Export { traces, logs }) => rollout.export(traces, logs),
                    (_, Message::End { .. }) => {}
                }
            }
        }
        Ok(())
    }
}

impl Agent for Processes {
    fn lanes(&self) -> usize {
        self.workers.len()
    }

    fn play(&self, lane: usize, rollout: &mut Rollout<'_>) -> Result<(), Error> {
        let mut slot = self.workers[lane].lock();
        let played = slot.take().map_or_else(|| self.start(), Ok).and_then(|mut worker| {
            self.play_turns(&mut worker, rollout)?;
            Ok(worker)
        });
        match played {
            Ok(worker) => *slot = Some(worker),
            Err(why) if self.has_started.load(Relaxed) || self.interrupted.load(Relaxed) => {
                _ = rollout.stop(End::Crashed(why))
            }
            Err(why) => {
                return Err(Error::Invalid(format!(
                    "`{}` served no rollout: {why}\nThe command must be an SDK's runner, such as `python -m untaken app:handle`",
                    self.command[0].display()
                )));
            }
        }
        Ok(())
    }
}

impl Worker {
    /// A connection that cannot be written to is dead, and its reader will say so.
    fn send(&mut self, to: usize, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).unwrap_or_default();
        line.push(b'\n');
        self.streams.get_mut(&to).map(|stream| stream.write_all(&line));
    }

    fn hang_up(&mut self, connection: usize) {
        self.streams.remove(&connection).map(|stream| stream.shutdown(std::net::Shutdown::Both));
    }

    fn next(&mut self, deadline: Instant, interrupted: &AtomicBool) -> Result<(usize, Message), String> {
        loop {
            if interrupted.load(Relaxed) || Instant::now() > deadline {
                return Err(self.child.explain("it did not finish in time; see --timeout"));
            }
            let is_due = |it: &mut Ending| {
                it.unheard.retain(|child| self.streams.contains_key(child));
                it.unheard.is_empty() || Instant::now() > it.at_the_latest
            };
            if let Some(ending) = self.ending.take_if(is_due) {
                return Ok(ending.end);
            }
            // What a runner said as it died may not have been read yet. Its connection closes after that.
            let has_ended = self.child.has_ended();
            match self.port.events.recv_timeout(if has_ended && self.runner.is_some() { LAST_WORDS } else { TICK }) {
                Ok((from, Event::Opened(stream))) => _ = self.streams.insert(from, stream),
                Ok((_, Event::Said(Message::Hello { protocol, .. }))) if protocol != VERSION => {
                    return Err(format!("its SDK speaks protocol {protocol}, and this release speaks {VERSION}"));
                }
                Ok((from, Event::Said(end @ Message::End { .. }))) if Some(from) == self.runner => {
                    let unheard = self.streams.keys().copied().filter(|&it| it != from).collect();
                    let (roll_call, at_the_latest) = (self.port.call_roll(), Instant::now() + LAST_WORDS);
                    self.ending = Some(Ending { end: (from, end), roll_call, unheard, at_the_latest });
                }
                Ok((from, Event::Quiet(roll_call))) => {
                    let ending = self.ending.iter_mut().filter(|it| it.roll_call == roll_call);
                    ending.for_each(|it| it.unheard.retain(|&child| child != from));
                }
                Ok((from, Event::Said(message))) => return Ok((from, message)),
                Ok((_, Event::Garbled(why))) => {
                    return Err(format!("its SDK sent a message that cannot be read: {why}"));
                }
                Ok((from, Event::Closed)) if Some(from) != self.runner => self.hang_up(from),
                Ok((_, Event::Closed)) => {
                    return Err(self.child.end().unwrap_or_else(|| "it hung up".into()));
                }
                Err(_) if has_ended => self.child.end().map_or(Ok(()), Err)?,
                Err(_) => {}
            }
        }
    }
}
