//! Plays rollouts through the user's real code, in child processes. Whatever a child does, it costs
//! at most the rollout that the child was playing: the next rollout starts a new child.

mod child;
mod connection;
mod live;
mod worker;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use untaken_sandbox::{Attempt, AttemptLog, LiveStepKind, Sandbox};
use untaken_vocabulary::Status;

use self::connection::ConnectionId;
use self::worker::Worker;
use crate::error::{InputError, MeasurementError, ReplayError};
use crate::outcome::RolloutEnd;
use crate::protocol::{Answer, Message, Question, TurnStart};
use crate::reasons::{CrashReason, ProcessFault, RaisedError, UnsupportedReason};
use crate::rollout::Rollout;
use crate::runner::Agent;
use crate::sandbox_denial::SandboxDenial;

/// A child may take at least this long to start, because importing a framework can be slow.
const MIN_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// Words that suggest that an error was caused by the sandbox. The error can come long after the
/// denial: SQLite opens a file for reading if it may not write, and fails only at the first write.
const DENIAL_WORDS: [&str; 5] = [
    "permission",
    "eacces",
    "not permitted",
    "readonly",
    "read-only",
];
/// Part of the error that a rename gets if the sandbox's throw-away view cannot make it.
const FAILED_RENAME_WORD: &str = "cross-device";

pub struct ProcessAgent {
    command: Vec<OsString>,
    sandbox: Option<Sandbox>,
    /// The time limit for one turn of one rollout.
    turn_timeout: Duration,
    interrupted: Arc<AtomicBool>,
    /// A slot is empty until its first rollout, and again after its child has failed.
    workers: Vec<Mutex<Option<Worker>>>,
    /// What the sandbox has seen of each child that was ever started.
    attempts_by_child: Mutex<Vec<Arc<AttemptLog>>>,
    /// True once any child has connected as a runner, which shows that the command is right.
    has_ever_started: AtomicBool,
}

impl Agent for ProcessAgent {
    fn worker_count(&self) -> usize {
        self.workers.len()
    }

    fn play(&self, worker_index: usize, rollout: &mut Rollout<'_>) -> Result<(), ReplayError> {
        let mut slot = self.workers[worker_index].lock();
        let attempts = match slot.as_ref() {
            Some(worker) => worker.attempts.clone(),
            None => self.new_attempt_log(),
        };
        match self.play_on_worker(slot.take(), &attempts, rollout) {
            Ok(worker) => {
                *slot = Some(worker);
                Ok(())
            }
            Err(fault) => self.handle_fault(fault, &attempts, rollout),
        }
    }
}

impl ProcessAgent {
    pub fn new(
        command: Vec<OsString>,
        sandbox: Option<Sandbox>,
        worker_count: usize,
        turn_timeout: Duration,
        interrupted: Arc<AtomicBool>,
    ) -> Self {
        Self {
            command,
            sandbox,
            turn_timeout,
            interrupted,
            workers: (0..worker_count.max(1)).map(|_| Mutex::new(None)).collect(),
            attempts_by_child: Mutex::default(),
            has_ever_started: AtomicBool::new(false),
        }
    }

    /// The writes and connections that the sandbox has kept from taking effect.
    pub fn blocked_attempts(&self) -> BTreeSet<Attempt> {
        let attempts_by_child = self.attempts_by_child.lock();
        attempts_by_child
            .iter()
            .flat_map(|attempts| attempts.all())
            .collect()
    }

    /// The hosts that the code has really connected to during live steps.
    pub fn reached_hosts(&self) -> BTreeSet<String> {
        match &self.sandbox {
            Some(sandbox) => sandbox.reached_hosts(),
            None => BTreeSet::new(),
        }
    }

    /// Makes the log in which the sandbox records a new child's attempts.
    fn new_attempt_log(&self) -> Arc<AttemptLog> {
        let attempts = Arc::<AttemptLog>::default();
        self.attempts_by_child.lock().push(attempts.clone());
        attempts
    }

    /// Plays the rollout on the idle worker, or on a new one, and returns the worker for reuse. On
    /// a fault the worker is dropped, which kills its child.
    fn play_on_worker(
        &self,
        idle_worker: Option<Worker>,
        attempts: &Arc<AttemptLog>,
        rollout: &mut Rollout<'_>,
    ) -> Result<Worker, ProcessFault> {
        let mut worker = match idle_worker {
            Some(worker) => worker,
            None => self.start_worker(attempts.clone())?,
        };
        while let Some(start) = rollout.next_turn() {
            self.play_turn(&mut worker, &start, rollout)?;
        }
        Ok(worker)
    }

    fn start_worker(&self, attempts: Arc<AttemptLog>) -> Result<Worker, ProcessFault> {
        let sandbox = self.sandbox.as_ref();
        let mut worker = Worker::spawn(&self.command, sandbox, attempts, self.interrupted.clone())?;
        worker.wait_for_runner(Instant::now() + self.turn_timeout.max(MIN_STARTUP_TIMEOUT))?;
        self.has_ever_started.store(true, Relaxed);
        Ok(worker)
    }

    /// Once the command is known to work, a fault costs only the current rollout. Before that, the
    /// fault ends the experiment, because every other rollout would fail in the same way.
    fn handle_fault(
        &self,
        fault: ProcessFault,
        attempts: &AttemptLog,
        rollout: &mut Rollout<'_>,
    ) -> Result<(), ReplayError> {
        let denial = self.sandbox_denial(attempts);
        if self.has_ever_started.load(Relaxed) || self.interrupted.load(Relaxed) {
            let reason = match denial {
                Some(denial) => CrashReason::ProcessAfterSandboxDenied { fault, denial },
                None => CrashReason::Process(fault),
            };
            rollout.stop(RolloutEnd::Crashed(reason));
            return Ok(());
        }
        let program = self.command[0].display().to_string();
        match denial {
            Some(denial) => Err(MeasurementError::SandboxStoppedStartup {
                program,
                fault,
                denial,
            }
            .into()),
            None => Err(InputError::NotARunner { program, fault }.into()),
        }
    }

    /// Starts one turn, and relays messages between the child and the rollout until the turn ends.
    fn play_turn(
        &self,
        worker: &mut Worker,
        start: &TurnStart<'_>,
        rollout: &mut Rollout<'_>,
    ) -> Result<(), ProcessFault> {
        // Forget any earlier denial, since it cannot be why this turn fails.
        worker.attempts.take_new_denial();
        worker.send_to_runner(start);
        let deadline = Instant::now() + self.turn_timeout;
        loop {
            let (sender, message) = worker.next_message(deadline)?;
            match message {
                // A process that the app has started joins the turn.
                Message::Hello { .. } => worker.send(sender, start),
                Message::Ask { site, question } => {
                    answer_question(worker, sender, &site, question, rollout);
                }
                Message::Tell { site, result } => rollout.tell(&site, result),
                Message::Unsupported { site, why } => {
                    let reason = match site {
                        Some(site) => UnsupportedReason::StoppedBySdkAt { why, site },
                        None => UnsupportedReason::StoppedBySdk(why),
                    };
                    rollout.stop_as_unsupported(reason);
                }
                Message::Export { traces, logs } => rollout.add_export(traces, logs),
                Message::End { status, error } if worker.is_runner(sender) => {
                    worker.live_steps().end_all();
                    self.end_turn(&worker.attempts, status, describe_error(&error), rollout);
                    return Ok(());
                }
                // Only the runner can end a turn.
                Message::End { .. } => {}
            }
        }
    }

    /// `status` is `None` if no workflow ran. `error` is what the entry point raised, if anything.
    fn end_turn(
        &self,
        attempts: &AttemptLog,
        status: Option<Status>,
        error: Option<String>,
        rollout: &mut Rollout<'_>,
    ) {
        if let Some(reason) = self.sandbox_as_cause(attempts, status, error.as_deref()) {
            rollout.stop_as_unsupported(reason);
        }
        match (status, error) {
            (None, error) => {
                rollout.stop(RolloutEnd::Crashed(CrashReason::NoWorkflowRan { error }));
            }
            // Raising an error is how an SDK pauses a run for an approval.
            (Some(Status::AwaitingApproval), _) | (Some(_), None) => {}
            (Some(_), Some(error)) => rollout.note_raised_error(RaisedError(error)),
        }
        rollout.end_turn(status.unwrap_or(Status::Unknown));
    }

    /// If the sandbox probably made the turn fail, returns how. Such a failure says nothing about
    /// the agent, so it must not count as an outcome.
    fn sandbox_as_cause(
        &self,
        attempts: &AttemptLog,
        status: Option<Status>,
        error: Option<&str>,
    ) -> Option<UnsupportedReason> {
        let has_failed = match status {
            None | Some(Status::Failed) => true,
            Some(Status::AwaitingApproval) => false,
            Some(_) => error.is_some(),
        };
        let lowercase_error = error.unwrap_or_default().to_lowercase();
        let raised = error.map(|error| RaisedError(error.into()));

        if has_failed {
            let follows_denial = attempts.take_new_denial();
            let looks_like_denial = DENIAL_WORDS
                .iter()
                .any(|word| lowercase_error.contains(word));
            if (follows_denial || looks_like_denial)
                && let Some(denial) = self.sandbox_denial(attempts)
            {
                return Some(match raised {
                    Some(error) => UnsupportedReason::RaisedAfterSandboxDenied { error, denial },
                    None => UnsupportedReason::SandboxDenied(denial),
                });
            }
        }
        if self.sandbox.is_some() && lowercase_error.contains(FAILED_RENAME_WORD) {
            return raised.map(UnsupportedReason::SandboxCannotRename);
        }
        None
    }

    fn sandbox_denial(&self, attempts: &AttemptLog) -> Option<SandboxDenial> {
        let sandbox = self.sandbox.as_ref()?;
        SandboxDenial::from_attempts(attempts, sandbox.has_file_view())
    }
}

/// Gets the rollout's answer, opens or closes the network to match it, and then sends it.
fn answer_question(
    worker: &mut Worker,
    sender: ConnectionId,
    path: &str,
    question: Question,
    rollout: &mut Rollout<'_>,
) {
    // The code has carried on after any earlier denial, so that denial has not made it fail.
    worker.attempts.take_new_denial();
    let may_connect = question.may_connect();
    let live_kind = match question {
        Question::Tool(_) | Question::Context { .. } => LiveStepKind::Read,
        _ => LiveStepKind::ModelOrChooser,
    };
    let answer = rollout.ask(path, question);
    match answer {
        Answer::Live { .. } if may_connect => worker.live_steps().begin(path, live_kind),
        // The live steps of a stopped rollout never report their end. The network must be closed
        // before the code's clean-up runs.
        Answer::Stop => worker.live_steps().end_all(),
        _ => {}
    }
    worker.send(sender, &answer);
}

/// The error that the entry point raised, as `Type: message`. An SDK may also send plain text.
fn describe_error(error: &Value) -> Option<String> {
    let mut parts = Vec::new();
    for part in [&error["type"], &error["message"], error] {
        if let Some(text) = part.as_str()
            && !text.is_empty()
        {
            parts.push(text);
        }
    }
    if parts.is_empty() {
        return None;
    }
    Some(parts.join(": "))
}
