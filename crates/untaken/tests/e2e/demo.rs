//! The demo, and the commands that it prints.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{Folder, Output, Reply, client, repository};

/// Run ids, pseudonyms, times and the folder differ from one demo to the next.
fn steady(line: &str) -> String {
    let varying =
        regex::Regex::new(r"[0-9a-f]{12,32}|[0-9.]+ ms deciding.*|[0-9.]+ ms upstream").unwrap();
    varying.replace_all(line, "…").trim_end().into()
}

#[test]
fn the_demo_holds_every_kind_of_run_and_its_commands_print_what_the_readme_shows() {
    let folder = Folder::new();
    let told = folder.run(&["demo", "--no-serve"]).ok();
    let distinct = |column: &str, table: &str| {
        folder
            .rows(&format!(
                "SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL ORDER BY 1"
            ))
            .join(" ")
    };
    assert_eq!(
        distinct("reason", "candidates"),
        "below_threshold forbidden_by_policy missing_dependency outranked over_budget too_slow unavailable"
    );
    assert_eq!(
        distinct("policy_outcome", "actions"),
        "allow approve deny transform"
    );
    assert_eq!(distinct("status", "approvals"), "granted refused requested");
    assert_eq!(
        distinct("policy_version", "decisions"),
        "support-v1 support-v2"
    );
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["300"]);
    assert_eq!(folder.rows("SELECT kind FROM gaps"), [""; 0]);
    let recoveries = "SELECT DISTINCT name FROM actions WHERE recovers_span_id IS NOT NULL AND plan_position = 'unplanned' ORDER BY 1";
    assert_eq!(
        folder.rows(recoveries),
        ["escalate_to_human", "read_ledger_replica"]
    );

    let commands: Vec<_> = told
        .lines()
        .skip_while(|line| !line.starts_with('#'))
        .filter(|line| line.contains("--data"))
        .collect();
    let run = |command: &&str| {
        Output::of(
            Command::new("sh")
                .args(["-c", &command.replace("--repeats", "--jobs 2 --repeats")])
                .current_dir(repository("")),
        )
        .ok()
    };
    let printed: Vec<_> = commands.iter().map(run).collect();
    let [story, blame, fresh_rules, stricter, whatif] = &printed[..] else {
        panic!("{told}")
    };
    assert!(
        story.contains("no use seen of observation help_article")
            && story.contains("within the 90-day window"),
        "{story}"
    );
    assert!(blame.starts_with("The cause is refund_rules."), "{blame}");
    [fresh_rules, stricter].iter().for_each(|it| {
        assert!(
            it.contains("0 of 20 bad") && it.contains("less likely"),
            "{it}"
        )
    });
    assert!(whatif.contains("issue_refund is closed"), "{whatif}");
    assert!(run(&commands[0]).contains("cause      support/refund_rules#1"));
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["300"]);

    let all: Vec<_> = printed
        .iter()
        .chain([&told])
        .flat_map(|it| it.lines())
        .map(steady)
        .collect();
    let shown = crate::docs::blocks("README.md", "text").concat();
    for line in shown.lines().filter(|line| !line.starts_with('…')) {
        assert!(
            all.contains(&steady(line)),
            "the README shows {line:?}, and the demo prints:\n{}",
            all.join("\n")
        );
    }
}

#[test]
fn the_demo_serves_a_folder_of_its_own() {
    let home = Folder::new();
    let demo = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command
            .args(["demo", "--listen", "127.0.0.1:0"])
            .env_clear()
            .env("HOME", home.path("home"));
        command
            .env("UNTAKEN_DATA", home.path("mine"))
            .env("OTEL_SDK_DISABLED", "true");
        command
    };
    let mut serving = demo().stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(serving.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let url = lines
        .find_map(|line| {
            Some(
                line.strip_prefix("Serving on ")?
                    .split(". ")
                    .next()?
                    .to_owned(),
            )
        })
        .unwrap();
    let runs = Reply::of(client().get(format!("{url}/api/v1/runs")).call()).json();
    let second = Output::of(&mut demo());
    serving.kill().and(serving.wait()).unwrap();
    assert_eq!(runs.as_array().unwrap().len(), 300);
    second.fails(2, "a demo is serving already");
    assert!(!home.path("mine").exists());
}
