//! A recorded run of `tests/agent/effects.rs`, and the files and servers that the agent can change.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use super::{Folder, Output, agent};

type ReceivedLines = Arc<Mutex<Vec<String>>>;

pub(crate) struct World {
    pub(crate) folder: Folder,
    /// The address of a TCP server that notes each line that it receives.
    pub(crate) service: String,
    received_lines: ReceivedLines,
    socket: UnixListener,
}

impl World {
    /// An effect that the agent has through a child process.
    pub(crate) const MAIL: &str = "echo refunded >> mail.spool";

    pub(crate) fn new() -> Self {
        let folder = Folder::new();
        for name in ["world/draft.txt", "world/key.pem", "world/audit.log"] {
            folder.write(name, "");
        }
        let database = rusqlite::Connection::open(folder.path("world/shop.db")).unwrap();
        database.execute_batch("CREATE TABLE turns (at)").unwrap();
        drop(database);
        let socket = UnixListener::bind(folder.path("world/service.sock")).unwrap();
        socket.set_nonblocking(true).unwrap();
        let received_lines = ReceivedLines::default();
        let service = start_line_server(received_lines.clone());

        folder
            .serve()
            .record(agent(&["effects"]).env("SERVICE", &service));
        let run_id = folder.rows("SELECT run_id FROM runs").remove(0);
        let case = folder.path("case").display().to_string();
        folder.run(&["fixture", &run_id, "--case", &case]).ok();
        received_lines.lock().unwrap().clear();
        Self {
            folder,
            service,
            received_lines,
            socket,
        }
    }

    /// Builds `replay`, `blame` or `gate` for the recorded run, with an agent that has these effects.
    pub(crate) fn command(&self, name: &str, flags: &[&str], effects: &[&str]) -> Command {
        let subject = if name == "gate" {
            "../case"
        } else {
            "../case/fixture.json"
        };
        let mut command = self.folder.command(&[&[name, subject], flags].concat());
        command
            .arg("--")
            .arg(agent(&[]).get_program())
            .arg("effects")
            .args(effects)
            .env("WORLD", self.folder.path("world"))
            .env("SERVICE", &self.service)
            .env("PATH", "/usr/bin:/bin")
            .current_dir(self.folder.path("world"));
        command
    }

    pub(crate) fn run(&self, name: &str, flags: &[&str], effects: &[&str]) -> Output {
        Output::of(&mut self.command(name, flags, effects))
    }

    /// Returns the effects that really happened. A connection or a line is reported only once.
    pub(crate) fn take_changes(&self) -> Vec<String> {
        let world = self.folder.path("world");
        let log_bytes = world.join("audit.log").metadata().unwrap().len();
        let key_mode = world
            .join("key.pem")
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        let database = rusqlite::Connection::open(world.join("shop.db")).unwrap();
        let has_rows = database
            .query_row("SELECT count(*) > 0 FROM turns", (), |row| row.get(0))
            .unwrap();

        let mut changes = Vec::new();
        for (effect, has_happened) in [
            ("file", log_bytes > 0),
            ("delete", !world.join("draft.txt").exists()),
            ("mode", key_mode & 0o777 == 0o777),
            ("sqlite", has_rows),
            (Self::MAIL, world.join("mail.spool").exists()),
            ("socket", self.socket.accept().is_ok()),
        ] {
            if has_happened {
                changes.push(effect.to_owned());
            }
        }
        changes.append(&mut self.received_lines.lock().unwrap());
        changes
    }
}

/// Starts a server that answers each line with an empty one, and returns its address.
fn start_line_server(received_lines: ReceivedLines) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let stream = stream.unwrap();
            let received_lines = received_lines.clone();
            std::thread::spawn(move || answer_lines(&stream, &received_lines));
        }
    });
    address
}

fn answer_lines(mut stream: &TcpStream, received_lines: &ReceivedLines) {
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        received_lines.lock().unwrap().push(line);
        // The agent may have closed the connection without waiting for the answer.
        _ = writeln!(stream);
    }
}
