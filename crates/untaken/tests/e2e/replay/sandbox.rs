//! The sandbox blocks what a replayed agent does outside its tools. The tests count real effects.

use std::process::Command;

use serde_json::Value;

use crate::harness::{Output, World, items, text};

const ALL_EFFECTS: [&str; 7] = [
    "file",
    "delete",
    "mode",
    "sqlite",
    World::MAIL,
    "post",
    "socket",
];

fn has_user_namespaces() -> bool {
    let is_available = Output::of(Command::new("unshare").args(["-Urm", "true"])).code == 0;
    let is_required = std::env::var_os("UNTAKEN_TEST_ALL").is_some();
    assert!(
        is_available || !is_required,
        "these tests need user namespaces"
    );
    is_available
}

/// Replays as on a system that allows no mount namespace, where the sandbox cannot give the agent
/// its own view of the files. A system that forbids user namespaces is such a system already.
fn replay_without_file_view(world: &World, flags: &[&str], effects: &[&str]) -> Output {
    let mut replay = world.command("replay", flags, effects);
    if !has_user_namespaces() {
        return Output::of(&mut replay);
    }
    let script = r#"echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@""#;
    let mut limited = Command::new("unshare");
    limited
        .args(["-Ur", "sh", "-c", script, "sh"])
        .arg(replay.get_program())
        .args(replay.get_args())
        .current_dir(world.folder.path("world"))
        .env_clear();
    for (name, value) in replay.get_envs() {
        if let Some(value) = value {
            limited.env(name, value);
        }
    }
    Output::of(&mut limited)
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
    let commands: [(&str, &[&str]); 3] = [
        ("replay", &["--json"]),
        ("gate", &["--json"]),
        (
            "blame",
            &["--json", "--repeats", "refund", "--budget", "20"],
        ),
    ];
    for (name, flags) in commands {
        let report: Value = world.run(name, flags, &ALL_EFFECTS).stdout.parse().unwrap();
        let attempts = items(&report["held_back"]);
        let mut targets: Vec<_> = attempts
            .iter()
            .map(|attempt| text(&attempt["target"]))
            .collect();
        targets.sort_unstable();
        assert_eq!(targets, expected, "{name}");
        let changes = world.take_changes();
        assert!(
            changes.iter().all(|change| change == "model"),
            "{name}: {changes:?}"
        );
    }
}

#[test]
fn the_printed_report_lists_the_blocked_attempts() {
    let world = World::new();
    let expected = format!(
        "Held back    2 writes outside any tool: audit.log, a connection to {}",
        world.service
    );
    world
        .run("replay", &[], &["file", "post"])
        .prints(0, &expected);
    assert_eq!(world.take_changes(), [""; 0]);
}

#[test]
fn without_the_sandbox_every_effect_happens() {
    let world = World::new();
    world.run("replay", &["--no-sandbox"], &ALL_EFFECTS).ok();
    assert_eq!(
        world.take_changes(),
        [
            "file",
            "delete",
            "mode",
            "sqlite",
            World::MAIL,
            "socket",
            "post"
        ]
    );
}

#[test]
fn the_agents_own_files_and_servers_are_not_reported() {
    let world = World::new();
    let printed = world.run("replay", &[], &["strict", "own"]).ok();
    assert!(!printed.contains("Held back"));
    assert_eq!(world.take_changes(), [""; 0]);
}

#[test]
fn a_write_succeeds_in_the_file_view_and_changes_nothing_outside_it() {
    if !has_user_namespaces() {
        return;
    }
    let world = World::new();
    let effects = ["strict", "file", "delete", "mode", "sqlite", "rename"];
    world
        .run("replay", &[], &effects)
        .prints(0, "follows the record");
    assert_eq!(world.take_changes(), [""; 0]);
}

#[test]
fn without_a_file_view_writes_are_denied_except_to_the_agents_own_files() {
    let world = World::new();
    replay_without_file_view(&world, &[], &ALL_EFFECTS).prints(0, "7 writes outside any tool");
    replay_without_file_view(&world, &[], &["strict", "own"]).ok();
    assert_eq!(world.take_changes(), [""; 0]);
}

#[test]
fn a_denied_write_that_stops_the_agent_names_the_flag_that_allows_it() {
    let world = World::new();
    for (effect, file) in [
        ("file", "audit.log"),
        ("sqlite", "shop.db"),
        ("mode", "key.pem"),
    ] {
        replay_without_file_view(&world, &[], &["strict", effect])
            .prints(3, &format!("denied a write to {file}"))
            .prints(3, "--allow-write");
    }
    assert_eq!(world.take_changes(), [""; 0]);

    replay_without_file_view(&world, &["--allow-write", "."], &["strict", "sqlite"]).ok();
    assert_eq!(world.take_changes(), ["sqlite"]);
}

#[test]
fn a_denied_connection_that_stops_the_agent_names_the_flag_that_allows_it() {
    let world = World::new();
    world
        .run("replay", &[], &["strict", "post"])
        .prints(3, &format!("--allow-host {}", world.service));
    assert_eq!(world.take_changes(), [""; 0]);
}

#[test]
fn a_file_that_does_not_exist_cannot_be_allowed() {
    World::new()
        .run("replay", &["--allow-write", "new.log"], &[])
        .fails(2, "name its folder");
}

#[test]
fn only_what_the_flags_allow_really_happens() {
    let world = World::new();
    let host = world.service.replace("127.0.0.1", "localhost");
    let flags = ["--allow-write", "audit.log", "--allow-host", &host];
    world.run("replay", &flags, &ALL_EFFECTS).ok();
    assert_eq!(world.take_changes(), ["file", "post"]);
}

#[test]
fn only_what_a_case_allows_really_happens() {
    let world = World::new();
    let socket = world.folder.path("world/service.sock");
    let settings = format!("allow_write = ['../world/audit.log']\nallow_host = [{socket:?}]");
    world.folder.write("case/case.toml", settings);
    world.run("gate", &[], &ALL_EFFECTS).ok();
    assert_eq!(world.take_changes(), ["file", "socket"]);
}

#[test]
fn a_live_step_connects_and_its_connection_is_of_no_use_afterwards() {
    let world = World::new();
    let flags = ["--resample", "model", "-n", "50", "--repeats", "refund"];
    world
        .run("replay", &flags, &["pooled", "post"])
        .prints(0, &format!("a connection to {}", world.service));
    assert_eq!(world.take_changes(), ["model"; 50]);
}

#[test]
fn a_live_step_opens_nothing_to_work_that_was_started_before_it() {
    let world = World::new();
    let mut flags = vec!["--resample", "model", "-n", "5", "--repeats", "refund"];
    let expected = format!("Reached      during live steps: {}", world.service);
    world
        .run("replay", &flags, &["background"])
        .prints(0, &expected);
    assert_eq!(world.take_changes(), ["model"; 5]);

    // Without the sandbox, the same background work does reach the server.
    flags.push("--no-sandbox");
    world.run("replay", &flags, &["background"]).ok();
    let changes = world.take_changes();
    let post_count = changes.iter().filter(|change| *change == "post").count();
    assert!(post_count >= 15);
}

#[test]
fn a_stop_inside_a_live_step_closes_the_network() {
    let world = World::new();
    world
        .run("replay", &["--resample", "model", "-n", "3"], &["stopped"])
        .prints(3, "not in the record");
    assert_eq!(world.take_changes(), ["model"; 3]);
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
fn replay_refuses_to_run_where_no_sandbox_can_be_set_up() {
    let world = World::new();
    // A process can have only one seccomp listener, so a sandbox cannot be set up inside another.
    let inner_replay = format!(
        "'{}' replay ../case/fixture.json -- true 2> inner.txt; echo $? >> inner.txt",
        env!("CARGO_BIN_EXE_untaken")
    );
    world
        .run("replay", &["--allow-write", "."], &[&inner_replay])
        .ok();
    let printed = std::fs::read_to_string(world.folder.path("world/inner.txt")).unwrap();
    assert!(printed.contains("no sandbox could be set up"), "{printed}");
    assert!(printed.contains("--no-sandbox"), "{printed}");
    assert!(printed.ends_with("3\n"), "{printed}");
}
