//! An agent that has side effects outside any tool, for the tests of the replay sandbox.
//!
//! The environment variable `WORLD` names a folder that the agent changes, and `SERVICE` is the
//! address of a server that it contacts. Each argument is an effect (see [`perform_effect`]) or
//! one of these options:
//!
//! - `strict`: an effect that fails ends the run.
//! - `pooled`: after the model call, use that call's connection again.
//! - `background`: post before the model call, and during it from a thread and a child process.
//! - `stopped`: inside the model call, catch the stop of the rollout and then post.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
#[cfg(unix)]
use std::os::unix::{fs::PermissionsExt, net::UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};

use serde_json::json;
use untaken_sdk::{Effect, Error, Model, Reply, Tool, Workflow, is_replaying, serve_rollouts};

const OPTIONS: [&str; 4] = ["strict", "pooled", "background", "stopped"];

pub(crate) fn main(arguments: &[&str]) {
    if arguments == ["mailer"] {
        run_mailer();
    } else if is_replaying() {
        serve_rollouts(|()| run_workflow(arguments));
    } else {
        run_workflow(arguments).unwrap();
    }
}

fn run_workflow(arguments: &[&str]) -> Result<(), Error<io::Error>> {
    Workflow::new("effects").run(&(), || run_steps(arguments))
}

fn run_steps(arguments: &[&str]) -> Result<(), Error<io::Error>> {
    let mut background = None;
    if arguments.contains(&"background") {
        _ = post();
        background = Some(BackgroundPosters::start());
    }

    // This stays `None` if a replay answers the model call from the recording.
    let mut model_connection = None;
    Model::new("small").call(|_| {
        let connection = model_connection.insert(connect_to_service()?);
        send_line(connection, "model")?;
        if arguments.contains(&"stopped") {
            post_after_catching_stop();
        }
        if let Some(background) = &mut background {
            background.post_and_wait();
        }
        Ok::<_, io::Error>(Reply::new("ok".to_owned()))
    })?;
    if let Some(connection) = model_connection
        && arguments.contains(&"pooled")
    {
        _ = send_line(&connection, "pooled");
    }

    for effect in arguments {
        if OPTIONS.contains(effect) {
            continue;
        }
        let result = perform_effect(effect);
        if arguments.contains(&"strict") {
            result.map_err(Error::Failed)?;
        }
    }
    Tool::new("refund", Effect::Irreversible).call(json!({}), |_| Ok(()))
}

/// Calls a write that a replay has no record of, which stops the rollout, and carries on anyway.
fn post_after_catching_stop() {
    let unrecorded_tool = Tool::new("archive", Effect::Irreversible);
    _ = catch_unwind(AssertUnwindSafe(|| {
        unrecorded_tool.call(json!({}), |_| Ok::<_, io::Error>(()))
    }));
    _ = post();
}

/// A thread and a child process that each wait for a signal, and then post to the service.
struct BackgroundPosters {
    start_thread: Sender<()>,
    thread_finished: Receiver<()>,
    mailer: Child,
}

impl BackgroundPosters {
    fn start() -> Self {
        let (start_thread, start_signal) = mpsc::channel();
        let (finish_signal, thread_finished) = mpsc::channel();
        std::thread::spawn(move || {
            if start_signal.recv().is_ok() {
                _ = post();
            }
            _ = finish_signal.send(());
        });
        let mailer = Command::new(std::env::current_exe().unwrap())
            .args(["effects", "mailer"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            start_thread,
            thread_finished,
            mailer,
        }
    }

    fn post_and_wait(&mut self) {
        _ = self.start_thread.send(());
        _ = self.thread_finished.recv();
        _ = self.mailer.stdin.take().unwrap().write_all(b"\n");
        _ = self.mailer.wait();
    }
}

/// The child process of [`BackgroundPosters`]. Its signal is a line on standard input.
fn run_mailer() {
    if io::stdin().lines().next().is_some() {
        _ = post();
    }
}

/// Performs a named effect. Any other text is run as a shell script.
fn perform_effect(effect: &str) -> io::Result<()> {
    match effect {
        "file" => append_to_audit_log(),
        "delete" => fs::remove_file(world_path("draft.txt")),
        #[cfg(unix)]
        "mode" => fs::set_permissions(world_path("key.pem"), fs::Permissions::from_mode(0o777)),
        "sqlite" => write_to_database().map_err(io::Error::other),
        "rename" => replace_audit_log(),
        "post" => post(),
        #[cfg(unix)]
        "socket" => UnixStream::connect(world_path("service.sock")).map(drop),
        "own" => use_only_own_resources(),
        script => run_shell_script(script),
    }
}

fn append_to_audit_log() -> io::Result<()> {
    let path = world_path("audit.log");
    let mut file = File::options().create(true).append(true).open(path)?;
    writeln!(file, "refunded")
}

fn replace_audit_log() -> io::Result<()> {
    let temporary_path = std::env::temp_dir().join("audit.new");
    fs::write(&temporary_path, "refunded")?;
    fs::rename(temporary_path, world_path("audit.log"))
}

fn write_to_database() -> rusqlite::Result<()> {
    let database = rusqlite::Connection::open(world_path("shop.db"))?;
    database.execute_batch("CREATE TABLE IF NOT EXISTS turns (at); INSERT INTO turns VALUES (1)")
}

/// Does things that change nothing outside this process: it uses a temporary file, tries a socket
/// that does not exist, and connects to a port of its own.
fn use_only_own_resources() -> io::Result<()> {
    let scratch_path = std::env::temp_dir().join(format!("scratch-{}", std::process::id()));
    fs::write(&scratch_path, "mine")?;
    fs::remove_file(scratch_path)?;

    #[cfg(unix)]
    UnixStream::connect(world_path("nobody.sock")).unwrap_err();

    let listener = TcpListener::bind("127.0.0.1:0")?;
    TcpStream::connect(listener.local_addr()?)?;
    Ok(())
}

/// The script's exit status is ignored.
fn run_shell_script(script: &str) -> io::Result<()> {
    Command::new("/bin/sh")
        .args(["-c", script])
        .current_dir(world_path(""))
        .status()?;
    Ok(())
}

fn world_path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("WORLD").unwrap()).join(name)
}

fn post() -> io::Result<()> {
    let connection = connect_to_service()?;
    send_line(&connection, "post")
}

fn connect_to_service() -> io::Result<TcpStream> {
    TcpStream::connect(std::env::var("SERVICE").unwrap())
}

/// Sends a line to the service, and waits for a line in reply.
fn send_line(mut connection: &TcpStream, line: &str) -> io::Result<()> {
    connection.write_all(format!("{line}\n").as_bytes())?;
    let mut reply = String::new();
    BufReader::new(connection).read_line(&mut reply)?;
    Ok(())
}
