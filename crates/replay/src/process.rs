//! The user's real code, in child processes. Whatever one does costs at most the rollout that it was playing.

mod child;
mod connection;
mod denial;
mod live;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use untaken_sandbox::{Attempt, Attempts, Engine, Sandbox};
use untaken_vocabulary::Status;

use self::child::{Child, LAST_WORDS};
use self::connection::{Event, Port};
use crate::protocol::{Answer, Message, Question, VERSION};
use crate::{Agent, End, Error, Rollout};

/// How often a wait looks up to see whether the child has died or the user has had enough.
const TICK: Duration = Duration::from_millis(25);
/// Importing a framework can take this long.
const MIN_STARTUP: Duration = Duration::from_secs(60);

pub struct Processes {
    command: Vec<OsString>,
    sandbox: Option<Sandbox>,
    /// One for each process that has been started.
    attempts: Mutex<Vec<Arc<Attempts>>>,
    timeout: Duration,
    interrupted: Arc<AtomicBool>,
    workers: Vec<Mutex<Option<Worker>>>,
    has_started: AtomicBool,
}

struct Worker {
    port: Port,
    child: Child,
    attempts: Arc<Attempts>,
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
    pub fn new(
        command: Vec<OsString>,
        sandbox: Option<Sandbox>,
        lanes: usize,
        timeout: Duration,
        interrupted: Arc<AtomicBool>,
    ) -> Self {
        let workers = (0..lanes.max(1)).map(|_| Mutex::new(None)).collect();
        Self {
            command,
            sandbox,
            attempts: Mutex::default(),
            timeout,
            interrupted,
            workers,
            has_started: AtomicBool::new(false),
        }
    }

    /// What the sandbox has kept the code from doing.
    pub fn held_back(&self) -> BTreeSet<Attempt> {
        self.attempts
            .lock()
            .iter()
            .flat_map(|attempts| attempts.all())
            .collect()
    }

    /// What the code has really connected to during live steps.
    pub fn reached(&self) -> BTreeSet<String> {
        self.sandbox
            .as_ref()
            .map(Sandbox::reached)
            .unwrap_or_default()
    }

    fn denial(&self, attempts: &Attempts) -> Option<String> {
        denial::explain(attempts, self.sandbox.as_ref()?.has_view())
    }

    /// Why a turn that ended so says nothing of the agent, if the sandbox is what ended it.
    fn stopped_by_sandbox(
        &self,
        attempts: &Attempts,
        status: Option<Status>,
        error: Option<&str>,
    ) -> Option<String> {
        let has_failed = matches!(status, None | Some(Status::Failed))
            || error.is_some() && status != Some(Status::AwaitingApproval);
        if has_failed
            && denial::is_cause(attempts, error.unwrap_or_default())
            && let Some(denial) = self.denial(attempts)
        {
            let raised = error.map(|error| format!("it raised {error}. Before that, "));
            return Some(raised.unwrap_or_default() + &denial);
        }
        let error =
            error.filter(|error| self.sandbox.is_some() && denial::is_failed_rename(error))?;
        Some(format!("it raised {error}. {}", denial::NO_RENAME))
    }

    fn start(&self, attempts: Arc<Attempts>) -> Result<Worker, String> {
        let port =
            Port::open().map_err(|error| format!("no loopback port could be opened: {error}"))?;
        let live = port.live.clone();
        let engine = Engine {
            address: port.socket,
            live: Box::new(move || live.now()),
            attempts: attempts.clone(),
        };
        self.attempts.lock().push(attempts.clone());
        let child = Child::start(
            &self.command,
            &port.address,
            self.sandbox.as_ref().zip(Some(engine)),
        )
        .map_err(|error| format!("it could not be started: {error}"))?;
        let mut worker = Worker {
            port,
            child,
            attempts,
            streams: HashMap::new(),
            runner: None,
            ending: None,
        };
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
            worker.attempts.take_new_denial();
            worker.send(runner, &start);
            let deadline = Instant::now() + self.timeout;
            loop {
                match worker.next(deadline, &self.interrupted)? {
                    (from, Message::Hello { .. }) => worker.send(from, &start),
                    (from, Message::Ask { site, question }) => {
                        // The code has got past whatever was denied before this.
                        worker.attempts.take_new_denial();
                        let may_connect = question.may_connect();
                        let is_read =
                            matches!(question, Question::Tool(_) | Question::Context { .. });
                        let answer = rollout.ask(&site, question);
                        if may_connect && matches!(answer, Answer::Live { .. }) {
                            worker.port.live.open(&site, is_read);
                        }
                        // A step that is stopped never tells, and the code's clean-up runs after it.
                        if answer == Answer::Stop {
                            worker.port.live.close_all();
                        }
                        worker.send(from, &answer);
                    }
                    (_, Message::Tell { site, told }) => rollout.tell(&site, told),
                    (_, Message::Unsupported { site, why }) => {
                        rollout.stop(End::Unsupported(
                            site.map_or(why.clone(), |site| format!("{why} (at {site})")),
                        ));
                    }
                    (from, Message::End { status, error }) if from == runner => {
                        worker.port.live.close_all();
                        let error = described(&error);
                        if let Some(why) =
                            self.stopped_by_sandbox(&worker.attempts, status, error.as_deref())
                        {
                            rollout.stop(End::Unsupported(why));
                        }
                        match (status, error) {
                            (None, error) => {
                                let error = error.unwrap_or("it ran no workflow".into());
                                rollout
                                    .stop(End::Crashed(format!("the entry point failed: {error}")));
                            }
                            (Some(status), Some(error)) if status != Status::AwaitingApproval => {
                                rollout.raised(&error)
                            }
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

/// The type and the message of what the entry point raised.
fn described(error: &Value) -> Option<String> {
    let parts = [&error["type"], &error["message"], error]
        .into_iter()
        .filter_map(Value::as_str);
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}

impl Agent for Processes {
    fn lanes(&self) -> usize {
        self.workers.len()
    }

    fn play(&self, lane: usize, rollout: &mut Rollout<'_>) -> Result<(), Error> {
        let mut slot = self.workers[lane].lock();
        let attempts = slot
            .as_ref()
            .map_or_else(Arc::default, |worker| worker.attempts.clone());
        let played = slot
            .take()
            .map_or_else(|| self.start(attempts.clone()), Ok)
            .and_then(|mut worker| {
                self.play_turns(&mut worker, rollout)?;
                Ok(worker)
            });
        let denial = played.is_err().then(|| self.denial(&attempts)).flatten();
        match (played, denial) {
            (Ok(worker), _) => *slot = Some(worker),
            (Err(why), denial)
                if self.has_started.load(Relaxed) || self.interrupted.load(Relaxed) =>
            {
                let hint = denial
                    .map(|denial| format!("\nBefore that, {denial}"))
                    .unwrap_or_default();
                rollout.stop(End::Crashed(why + &hint));
            }
            (Err(why), Some(denial)) => {
                let program = self.command[0].display();
                return Err(Error::Undetermined(format!(
                    "`{program}` served no rollout: {why}\nBefore that, {denial}"
                )));
            }
            (Err(why), None) => {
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
        self.streams
            .get_mut(&to)
            .map(|stream| stream.write_all(&line));
    }

    fn hang_up(&mut self, connection: usize) {
        self.streams
            .remove(&connection)
            .map(|stream| stream.shutdown(std::net::Shutdown::Both));
    }

    fn next(
        &mut self,
        deadline: Instant,
        interrupted: &AtomicBool,
    ) -> Result<(usize, Message), String> {
        loop {
            if interrupted.load(Relaxed) || Instant::now() > deadline {
                return Err(self
                    .child
                    .explain("it did not finish in time; see --timeout"));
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
            match self
                .port
                .events
                .recv_timeout(if has_ended && self.runner.is_some() {
                    LAST_WORDS
                } else {
                    TICK
                }) {
                Ok((from, Event::Opened(stream))) => _ = self.streams.insert(from, stream),
                Ok((_, Event::Said(Message::Hello { protocol, .. }))) if protocol != VERSION => {
                    return Err(format!(
                        "its SDK speaks protocol {protocol}, and this release speaks {VERSION}"
                    ));
                }
                Ok((from, Event::Said(end @ Message::End { .. }))) if Some(from) == self.runner => {
                    let unheard = self
                        .streams
                        .keys()
                        .copied()
                        .filter(|&it| it != from)
                        .collect();
                    let (roll_call, at_the_latest) =
                        (self.port.call_roll(), Instant::now() + LAST_WORDS);
                    self.ending = Some(Ending {
                        end: (from, end),
                        roll_call,
                        unheard,
                        at_the_latest,
                    });
                }
                Ok((from, Event::Quiet(roll_call))) => {
                    let ending = self
                        .ending
                        .iter_mut()
                        .filter(|it| it.roll_call == roll_call);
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
