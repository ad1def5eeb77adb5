//! The demo, and the commands that it prints.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use regex::Regex;

use crate::harness::{Folder, Output, Reply, blocks, client, items, repository};

/// Blanks out the run ids, pseudonyms and times, which differ from one demo to the next.
fn without_varying_parts(text: &str) -> Vec<String> {
    let varying = Regex::new(r"[0-9a-f]{12,32}|[0-9.]+ ms deciding.*|[0-9.]+ ms upstream").unwrap();
    text.lines()
        .map(|line| varying.replace_all(line, "…").trim_end().into())
        .collect()
}

fn distinct_values(folder: &Folder, table: &str, column: &str) -> String {
    let statement =
        format!("SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL ORDER BY 1");
    folder.rows(&statement).join(" ")
}

fn assert_has_every_kind_of_run(folder: &Folder) {
    let reasons = "below_threshold forbidden_by_policy missing_dependency not_chosen outranked over_budget too_slow unavailable";
    for (table, column, values) in [
        ("candidates", "reason", reasons),
        ("actions", "policy_outcome", "allow approve deny transform"),
        ("approvals", "status", "granted refused requested"),
        ("decisions", "policy_version", "support-v1 support-v2"),
    ] {
        assert_eq!(distinct_values(folder, table, column), values);
    }
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["408"]);
    assert_eq!(folder.rows("SELECT kind FROM gaps"), [""; 0]);

    let recoveries = "SELECT DISTINCT name FROM actions
                      WHERE recovers_span_id IS NOT NULL AND plan_position = 'unplanned' ORDER BY 1";
    assert_eq!(
        folder.rows(recoveries),
        ["escalate_to_human", "read_ledger_replica"]
    );
}

fn run_suggested_command(command: &str) -> String {
    run_in_shell(command).ok()
}

fn run_in_shell(command: &str) -> Output {
    let command = command.replace("--repeats", "--jobs 2 --repeats");
    Output::of(
        Command::new("sh")
            .args(["-c", &command])
            .current_dir(repository("")),
    )
}

fn assert_readme_samples_are_in(printed: &str) {
    let printed_lines = without_varying_parts(printed);
    let samples = blocks("README.md", "text").concat();
    for sample in samples.lines().filter(|line| !line.starts_with('…')) {
        for line in without_varying_parts(sample) {
            assert!(
                printed_lines.contains(&line),
                "the README shows {line:?}, and the demo prints:\n{printed}"
            );
        }
    }
}

#[test]
fn the_demo_holds_every_kind_of_run_and_its_commands_print_what_the_readme_shows() {
    let folder = Folder::new();
    let introduction = folder.run(&["demo", "--no-serve"]).ok();
    assert_has_every_kind_of_run(&folder);

    let commands: Vec<&str> = introduction
        .lines()
        .skip_while(|line| !line.starts_with('#'))
        .filter(|line| line.contains("--data"))
        .collect();
    let outputs: Vec<String> = commands
        .iter()
        .copied()
        .map(run_suggested_command)
        .collect();
    let [
        findings,
        explanation,
        story,
        blame,
        fresh_rules,
        stricter_policy,
        whatif,
        cases,
    ] = &outputs[..]
    else {
        panic!("{introduction}")
    };
    for title in [
        "support: runs were labelled wrong",
        "returns-desk: issue_refund was retried",
    ] {
        assert!(findings.contains(title), "{findings}");
    }
    let strongest = explanation.lines().find(|line| line.starts_with(" 1."));
    assert!(
        strongest.unwrap_or_default().contains("refund_rules"),
        "{explanation}"
    );
    assert!(
        story.contains("no use seen of observation help_article"),
        "{story}"
    );
    assert!(story.contains("within the 90-day window"), "{story}");
    assert!(blame.starts_with("The cause is refund_rules."), "{blame}");
    for replay in [fresh_rules, stricter_policy] {
        assert!(replay.contains("0 of 20 bad"), "{replay}");
        assert!(replay.contains("less likely"), "{replay}");
    }
    assert!(whatif.contains("issue_refund is closed"), "{whatif}");
    assert!(cases.contains("Wrote 5 cases"), "{cases}");
    let gate = introduction.lines().find(|line| line.contains(" gate "));
    run_in_shell(gate.unwrap()).prints(1, "issue_refund is not called for this request");

    // The experiments are noted on the run, and add no runs of their own.
    assert!(run_suggested_command(commands[2]).contains("cause      support/refund_rules#1"));
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["408"]);

    assert_readme_samples_are_in(&(outputs.concat() + &introduction));
}

fn demo_command(home: &Folder) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
    command
        .args(["demo", "--listen", "127.0.0.1:0"])
        .env_clear()
        .env("HOME", home.path("home"))
        .env("UNTAKEN_DATA", home.path("mine"))
        .env("OTEL_SDK_DISABLED", "true");
    command
}

/// A demo that is serving. It is killed when this is dropped.
struct ServingDemo {
    process: Child,
    url: String,
    printed: Vec<String>,
}

impl ServingDemo {
    fn start(home: &Folder) -> Self {
        let mut demo = Self {
            process: demo_command(home).stdout(Stdio::piped()).spawn().unwrap(),
            url: String::new(),
            printed: Vec::new(),
        };
        for line in BufReader::new(demo.process.stdout.take().unwrap()).lines() {
            let line = line.unwrap();
            if let Some(rest) = line.strip_prefix("Serving on ") {
                demo.url = rest.split(". ").next().unwrap().to_owned();
                return demo;
            }
            demo.printed.push(line);
        }
        panic!("the demo did not serve");
    }
}

impl Drop for ServingDemo {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn assert_commands_with_its_model_work(demo: &ServingDemo) {
    let commands = demo
        .printed
        .iter()
        .skip_while(|line| !line.starts_with("A returns desk"))
        .filter(|line| line.contains("--model-url") || line.contains(" findings --"));
    let outputs: Vec<String> = commands.map(|line| run_suggested_command(line)).collect();
    let [explanation, blame, envelope, history, _cases, gate] = &outputs[..] else {
        panic!("{:?}", demo.printed)
    };
    assert!(explanation.contains("faq-2019.md"), "{explanation}");
    assert!(gate.contains("Passed"), "{gate}");
    let cause = "The cause is one retrieved document, faq-2019.md";
    assert!(blame.starts_with(cause), "{blame}");
    assert!(envelope.contains("issue_refund, as recorded"), "{envelope}");
    assert!(history.contains("labelled wrong"), "{history}");
    assert!(history.contains("grant_credit"), "{history}");
}

#[test]
fn the_demo_serves_a_folder_and_a_model_of_its_own() {
    let home = Folder::new();
    let first_demo = ServingDemo::start(&home);
    let url = &first_demo.url;
    let runs = Reply::of(client().get(format!("{url}/api/v1/runs")).call()).json();
    let second_demo = Output::of(&mut demo_command(&home));

    assert_eq!(items(&runs).len(), 408);
    second_demo.fails(2, "a demo is serving already");
    assert!(!home.path("mine").exists());
    assert_commands_with_its_model_work(&first_demo);
}
