//! Measures tasks on a long conversation or run, and on one four times as long, and prints the ratios.
//! A number on the command line multiplies the sizes. It runs on Linux.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use untaken_testkit::spans::{Span, agent, chat, request, run_id, tool};
use wait4::Wait4;

const GROWTH: u64 = 4;
const STEPS_PER_REOPENING: usize = 25;
const RULES: &str = r#"
    [[rule]]
    action = "issue_refund"
    require = '!earlier.exists(e, e.name == "issue_refund" && e.args_digest == action.args_digest)'
"#;

struct Task {
    name: &'static str,
    size: u64,
    measure: fn(u64) -> Cost,
}

const TASKS: [Task; 6] = [
    Task {
        name: "A gate with a rule that looks back",
        size: 1000,
        measure: |turns| gate(&small_turns(turns)),
    },
    Task {
        name: "`fixture --session`",
        size: 1000,
        measure: |turns| fixture(&small_turns(turns)),
    },
    Task {
        name: "The same, where each prompt repeats the history",
        size: 100,
        measure: |turns| fixture(&turns_with_history(turns)),
    },
    Task {
        name: "`fixture` of a chain of `previous_response_id`",
        size: 1000,
        measure: |calls| fixture(&chain_of_responses(calls)),
    },
    Task {
        name: "`fixture` of results of 200 kB",
        size: 100,
        measure: |results| fixture(&in_turn(0, steps(0..results, 200_000))),
    },
    Task {
        name: "A server, with a run that is reopened after each 25 steps",
        size: 1000,
        measure: reopen_run,
    },
];

fn main() {
    let factor = std::env::args().find_map(|argument| argument.parse::<f64>().ok());
    println!("| Task | Sizes | CPU | Peak memory | File |\n|---|---|---|---|---|");
    for task in TASKS {
        let size = (task.size as f64 * factor.unwrap_or(1.0)).ceil() as u64;
        let small = (task.measure)(size);
        let large = (task.measure)(GROWTH * size);
        println!(
            "| {} | {size} and {} | {} | {} | {} |",
            task.name,
            GROWTH * size,
            compare(small.cpu_seconds, large.cpu_seconds, "s"),
            compare(small.peak_mebibytes, large.peak_mebibytes, "MiB"),
            compare(small.file_mebibytes, large.file_mebibytes, "MiB"),
        );
    }
}

fn compare(small: f64, large: f64, unit: &str) -> String {
    if small == 0.0 {
        return String::new();
    }
    format!(
        "{:.1} times: {small:.2} and {large:.2} {unit}",
        large / small
    )
}

struct Cost {
    cpu_seconds: f64,
    peak_mebibytes: f64,
    file_mebibytes: f64,
}

impl Cost {
    /// Waits for the process to end.
    fn of(process: &mut Child, peak_bytes: u64) -> Self {
        let usage = process.wait4().unwrap().rusage;
        Self {
            cpu_seconds: (usage.utime + usage.stime).as_secs_f64(),
            peak_mebibytes: to_mebibytes(peak_bytes),
            file_mebibytes: 0.0,
        }
    }
}

/// `None` once the process has ended. The figure from `wait4` would include this process's own peak.
fn peak_bytes_of(process: &Child) -> Option<u64> {
    let status = std::fs::File::open(format!("/proc/{}/status", process.id())).ok()?;
    let mut lines = BufReader::new(status).lines().map_while(Result::ok);
    let line = lines.find(|line| line.starts_with("VmHWM:"))?;
    let kibibytes: u64 = line.split_whitespace().nth(1)?.parse().ok()?;
    Some(kibibytes << 10)
}

fn to_mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

struct Store(TempDir);

impl Store {
    fn with_spans(spans: &[Value]) -> Self {
        let store = Self(TempDir::new().unwrap());
        let lines: Vec<String> = spans.chunks(20).map(request).collect();
        std::fs::write(store.0.path().join("spans.jsonl"), lines.join("\n")).unwrap();
        store.run(&["import", "spans.jsonl"]);
        store
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command.args(arguments).args(["--data", "data"]);
        command.current_dir(&self.0);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn run(&self, arguments: &[&str]) {
        let status = self.command(arguments).status().unwrap();
        assert!(status.success(), "{arguments:?}: {status}");
    }

    fn measure(&self, arguments: &[&str]) -> Cost {
        let mut process = self.command(arguments).spawn().unwrap();
        let mut peak_bytes = 0;
        while let Some(bytes) = peak_bytes_of(&process) {
            peak_bytes = bytes;
            std::thread::sleep(Duration::from_millis(2));
        }
        Cost::of(&mut process, peak_bytes)
    }
}

fn gate(spans: &[Value]) -> Cost {
    let store = Store::with_spans(spans);
    std::fs::write(store.0.path().join("rules.toml"), RULES).unwrap();
    store.run(&["gate", "rules.toml"]);
    store.measure(&["gate", "rules.toml"])
}

fn fixture(spans: &[Value]) -> Cost {
    let store = Store::with_spans(spans);
    let cost = store.measure(&["fixture", &run_id(1), "--session", "-o", "fixture.json"]);
    let file = store.0.path().join("fixture.json").metadata().unwrap();
    Cost {
        file_mebibytes: to_mebibytes(file.len()),
        ..cost
    }
}

/// `maintain` stands for a minute's quiet.
fn reopen_run(step_count: u64) -> Cost {
    let store = Store(TempDir::new().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    drop(listener);
    let arguments = [
        "serve",
        "--listen",
        &address,
        "--grpc-listen",
        "127.0.0.1:0",
    ];
    let mut command = store.command(&arguments);
    let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut greeting = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    greeting.find(|line| line.as_ref().unwrap().starts_with("Then:"));

    for start in (0..step_count).step_by(STEPS_PER_REOPENING) {
        let spans = steps(start..start + STEPS_PER_REOPENING as u64, 2000);
        ureq::post(format!("http://{address}/v1/traces"))
            .content_type("application/json")
            .send(request(&spans))
            .unwrap();
        store.run(&["maintain"]);
    }
    store.run(&["maintain", "--settle-all"]);
    let peak_bytes = peak_bytes_of(&server).unwrap();
    server.kill().unwrap();
    Cost::of(&mut server, peak_bytes)
}

/// Makes the spans one turn of the conversation, under a root span.
fn in_turn(turn: u64, mut spans: Vec<Value>) -> Vec<Value> {
    let root = agent().with(json!({ "gen_ai.conversation.id": "chat-1" }));
    spans.push(root);
    spans
        .into_iter()
        .map(|span| span.in_run(turn + 1))
        .collect()
}

fn small_turns(turns: u64) -> Vec<Value> {
    let mut spans = Vec::new();
    for turn in 0..turns {
        let mut steps = vec![chat(2, json!({}))];
        for (name, number) in ["get_order", "get_policy", "issue_refund"]
            .into_iter()
            .zip(3..)
        {
            let arguments = json!({ "order_id": format!("ORD-{turn}") });
            steps.push(tool(number, name, arguments, json!("ok")));
        }
        spans.extend(in_turn(turn, steps));
    }
    spans
}

fn says(role: &str, number: u64) -> Value {
    let text = format!("message {number} {}", "is about an order, ".repeat(10));
    json!({ "role": role, "parts": [{ "type": "text", "content": text }] })
}

fn turns_with_history(turns: u64) -> Vec<Value> {
    let mut spans = Vec::new();
    let mut history = Vec::new();
    for turn in 0..turns {
        history.push(says("user", turn));
        let reply = says("assistant", turn);
        let call = json!({ "gen_ai.input.messages": history, "gen_ai.output.messages": [reply] });
        spans.extend(in_turn(turn, vec![chat(2, call)]));
        history.push(reply);
    }
    spans
}

fn chain_of_responses(calls: u64) -> Vec<Value> {
    let call = |number: u64| {
        let attributes = json!({
            "gen_ai.response.id": format!("resp_{number}"),
            "gen_ai.request.previous_response_id": format!("resp_{}", number - 1),
            "gen_ai.input.messages": [says("user", number)],
            "gen_ai.output.messages": [says("assistant", number)],
        });
        chat(number, attributes)
    };
    in_turn(0, (2..calls + 2).map(call).collect())
}

/// Each step is a model call, and a tool call whose result has about this many bytes.
fn steps(numbers: Range<u64>, result_bytes: usize) -> Vec<Value> {
    let mut spans = Vec::new();
    for number in numbers {
        let line = format!("this is a line of file {number}\n");
        let result = json!(line.repeat(result_bytes / line.len()));
        let arguments = json!({ "path": format!("src/file_{number}.py") });
        spans.push(chat(2 * number + 2, json!({})));
        spans.push(tool(2 * number + 3, "edit_file", arguments, result));
    }
    spans
}
