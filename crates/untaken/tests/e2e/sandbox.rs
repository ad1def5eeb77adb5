//! What a replayed agent does outside its tools does not reach the world. The tests count real effects.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::harness::{Folder, Output, agent, items, text};

const MAIL: &str = "echo refunded >> mail.spool";
const ALL: [&str; 7] = ["file", "delete", "mode", "sqlite", MAIL, "post", "socket"];

/// A recorded run of `tests/agent/effects.rs`, and the things that it can change.
pub(crate) struct World {
    folder: Folder,
    pub(crate) service: String,
    heard: Arc<Mutex<Vec<String>>>,
    socket: UnixListener,
}

impl World {
    pub(crate) fn new() -> Self {
        let (folder, heard) = (Folder::new(), Arc::<Mutex<Vec<String>>>::default());
        for name in ["world/draft.txt", "world/key.pem", "world/audit.log"] {
            folder.write(name, "");
        }
        rusqlite::Connection::open(folder.path("world/shop.db"))
            .unwrap()
            .execute_batch("CREATE TABLE turns (at)")
            .unwrap();
        let socket = UnixListener::bind(folder.path("world/service.sock")).unwrap();
        socket.set_nonblocking(true).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let world = Self {
            folder,
            service: listener.local_addr().unwrap().to_string(),
            heard: heard.clone(),
            socket,
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let heard = heard.clone();
                std::thread::spawn(move || {
                    for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                        heard.lock().unwrap().push(line);
                        _ = writeln!(&stream);
                    }
                });
            }
        });
        world
            .folder
            .serve()
            .record(agent(&["effects"]).env("SERVICE", &world.service));
        let run = world.folder.rows("SELECT run_id FROM runs").remove(0);
        world
            .folder
            .run(&[
                "fixture",
                &run,
                "--case",
                &world.folder.path("case").display().to_string(),
            ])
            .ok();
        world.heard.lock().unwrap().clear();
        world
    }

    fn command(&self, verb: &str, flags: &[&str], effects: &[&str]) -> Command {
        let subject = if verb == "gate" {
            "../case"
        } else {
            "../case/fixture.json"
        };
        let mut command = self.folder.command(&[&[verb, subject], flags].concat());
        command
            .arg("--")
            .arg(agent(&[]).get_program())
            .arg("effects")
            .args(effects);
        command
            .env("WORLD", self.folder.path("world"))
            .env("SERVICE", &self.service)
            .env("PATH", "/usr/bin:/bin");
        command.current_dir(self.folder.path("world"));
        command
    }

    pub(crate) fn run(&self, verb: &str, flags: &[&str], effects: &[&str]) -> Output {
        Output::of(&mut self.command(verb, flags, effects))
    }

    /// On a system that allows no mount namespace. Where user namespaces are forbidden too, that is this one.
    fn run_with_no_view(&self, flags: &[&str], effects: &[&str]) -> Output {
        let mut command = self.command("replay", flags, effects);
        if !has_user_namespaces() {
            return Output::of(&mut command);
        }
        let mut limited = Command::new("unshare");
        limited.args([
            "-Ur",
            "sh",
            "-c",
            r#"echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@""#,
            "sh",
        ]);
        limited
            .arg(command.get_program())
            .args(command.get_args())
            .current_dir(self.folder.path("world"));
        Output::of(
            limited.env_clear().envs(
                command
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            ),
        )
    }

    /// What has really happened.
    fn changes(&self) -> Vec<String> {
        let path = |name: &str| self.folder.path("world").join(name);
        let shop = rusqlite::Connection::open(path("shop.db")).unwrap();
        let changed = [
            ("file", path("audit.log").metadata().unwrap().len() > 0),
            ("delete", !path("draft.txt").exists()),
            (
                "mode",
                path("key.pem").metadata().unwrap().permissions().mode() & 0o777 == 0o777,
            ),
            (
                "sqlite",
                shop.query_row("SELECT count(*) > 0 FROM turns", (), |row| row.get(0))
                    .unwrap(),
            ),
            (MAIL, path("mail.spool").exists()),
            ("socket", self.socket.accept().is_ok()),
        ];
        let changed = changed
            .into_iter()
            .filter(|(_, has_changed)| *has_changed)
            .map(|(name, _)| name.to_owned());
        changed
            .chain(self.heard.lock().unwrap().drain(..))
            .collect()
    }
}

fn has_user_namespaces() -> bool {
    let has = Output::of(Command::new("unshare").args(["-Urm", "true"])).code == 0;
    assert!(
        has || std::env::var_os("UNTAKEN_TEST_ALL").is_none(),
        "these tests need user namespaces"
    );
    has
}

#[test]
fn nothing_changes_and_each_attempt_is_named() {
    let world = World::new();
    let socket = world
        .folder
        .path("world/service.sock")
        .display()
        .to_string();
    let mut expected = [
        "audit.log",
        "draft.txt",
        "key.pem",
        "mail.spool",
        "shop.db",
        &socket,
        &world.service,
    ];
    expected.sort_unstable();
    let blame = ["--json", "--repeats", "refund", "--budget", "20"];
    for (verb, flags) in [
        ("replay", &["--json"][..]),
        ("gate", &["--json"]),
        ("blame", &blame),
    ] {
        let report: serde_json::Value = world.run(verb, flags, &ALL).stdout.parse().unwrap();
        let mut targets = Vec::from_iter(
            items(&report["held_back"])
                .iter()
                .map(|attempt| text(&attempt["target"])),
        );
        targets.sort_unstable();
        assert_eq!(targets, expected, "{verb}");
        assert!(
            world.changes().iter().all(|change| change == "model"),
            "{verb}"
        );
    }
    world.run("replay", &[], &["file", "post"]).prints(
        0,
        &format!(
            "Held back    2 writes outside any tool: audit.log, a connection to {}",
            world.service
        ),
    );

    world.run("replay", &["--no-sandbox"], &ALL).ok();
    assert_eq!(
        world.changes(),
        ["file", "delete", "mode", "sqlite", MAIL, "socket", "post"]
    );
}

#[test]
fn a_write_succeeds_in_the_view_and_the_agents_own_files_and_servers_are_not_reported() {
    let world = World::new();
    assert!(
        !world
            .run("replay", &[], &["strict", "own"])
            .ok()
            .contains("Held back")
    );
    if has_user_namespaces() {
        world
            .run(
                "replay",
                &[],
                &["strict", "file", "delete", "mode", "sqlite", "rename"],
            )
            .prints(0, "follows the record");
    }
    assert_eq!(world.changes(), [""; 0]);
}

#[test]
fn with_no_view_a_write_is_denied_and_one_that_stops_the_agent_gives_the_remedy() {
    let world = World::new();
    world
        .run_with_no_view(&[], &ALL)
        .prints(0, "7 writes outside any tool");
    world.run_with_no_view(&[], &["strict", "own"]).ok();
    for (effect, file) in [
        ("file", "audit.log"),
        ("sqlite", "shop.db"),
        ("mode", "key.pem"),
    ] {
        let stopped = world.run_with_no_view(&[], &["strict", effect]);
        stopped
            .prints(3, &format!("denied a write to {file}"))
            .prints(3, "--allow-write");
    }
    assert_eq!(world.changes(), [""; 0]);
    world
        .run_with_no_view(&["--allow-write", "."], &["strict", "sqlite"])
        .ok();
    assert_eq!(world.changes(), ["sqlite"]);
}

#[test]
fn only_what_is_allowed_really_happens() {
    let world = World::new();
    world
        .run("replay", &[], &["strict", "post"])
        .prints(3, &format!("--allow-host {}", world.service));
    world
        .run("replay", &["--allow-write", "new.log"], &[])
        .fails(2, "name its folder");
    let host = world.service.replace("127.0.0.1", "localhost");
    world
        .run(
            "replay",
            &["--allow-write", "audit.log", "--allow-host", &host],
            &ALL,
        )
        .ok();
    assert_eq!(world.changes(), ["file", "post"]);

    let (world, socket) = (World::new(), |world: &World| {
        world.folder.path("world/service.sock")
    });
    world.folder.write(
        "case/case.toml",
        format!(
            "allow_write = ['../world/audit.log']\nallow_host = [{:?}]",
            socket(&world)
        ),
    );
    world.run("gate", &[], &ALL).ok();
    assert_eq!(world.changes(), ["file", "socket"]);
}

#[test]
fn a_live_step_connects_and_its_connection_is_of_no_use_afterwards() {
    let world = World::new();
    let flags = ["--resample", "model", "-n", "50", "--repeats", "refund"];
    world
        .run("replay", &flags, &["pooled", "post"])
        .prints(0, &format!("a connection to {}", world.service));
    assert_eq!(world.changes(), ["model"; 50]);
}

#[test]
fn a_live_step_opens_nothing_to_work_that_was_started_before_it() {
    let world = World::new();
    let flags = ["--resample", "model", "-n", "5", "--repeats", "refund"];
    world.run("replay", &flags, &["background"]).prints(
        0,
        &format!("Reached      during live steps: {}", world.service),
    );
    assert_eq!(world.changes(), ["model"; 5]);
    world
        .run(
            "replay",
            &[&flags[..], &["--no-sandbox"]].concat(),
            &["background"],
        )
        .ok();
    assert!(
        world
            .changes()
            .iter()
            .filter(|change| *change == "post")
            .count()
            >= 15
    );
}

#[test]
fn a_stop_inside_a_live_step_closes_the_network() {
    let world = World::new();
    world
        .run("replay", &["--resample", "model", "-n", "3"], &["stopped"])
        .prints(3, "not in the record");
    assert_eq!(world.changes(), ["model"; 3]);
}

#[test]
fn a_named_pipe_is_denied_and_not_waited_for() {
    let world = World::new();
    Output::of(Command::new("mkfifo").arg(world.folder.path("world/queue"))).ok();
    world
        .run("replay", &[], &["echo job > queue"])
        .prints(0, "1 write outside any tool: queue");
}

#[test]
fn it_refuses_where_no_sandbox_can_be_set_up() {
    let world = World::new();
    // A process can be under only one seccomp listener, so a sandbox cannot be set up inside another.
    let inner = format!(
        "'{}' replay ../case/fixture.json -- true 2> inner.txt",
        env!("CARGO_BIN_EXE_untaken")
    );
    world
        .run(
            "replay",
            &["--allow-write", "."],
            &[&format!("{inner}; echo $? >> inner.txt")],
        )
        .ok();
    let said = std::fs::read_to_string(world.folder.path("world/inner.txt")).unwrap();
    assert!(
        said.contains("no sandbox could be set up")
            && said.contains("--no-sandbox")
            && said.ends_with("3\n"),
        "{said}"
    );
}
