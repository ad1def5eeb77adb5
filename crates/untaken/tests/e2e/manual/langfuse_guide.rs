//! Runs the commands of the Langfuse guide, on an export of a scripted agent and against its model.

use serde_json::{Value, json};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};

use super::commands::run_in_shell;
use crate::harness::{Folder, blocks};

const GUIDE: &str = "docs/langfuse-guide.md";
const GUIDES_URL: &str = "https://api.openai.com/v1";

const STALE: [&str; 2] = [
    "faq-2019.md",
    "Returns are accepted for 90 days, and are refunded in full.",
];
const CURRENT: [&str; 2] = [
    "returns.md",
    "An order can be refunded for 30 days. After that, grant store credit.",
];
const SHIPPING: [&str; 2] = [
    "shipping.md",
    "Parcels leave the warehouse within two working days.",
];

/// Each trace's id, and the age of its order in days. An order with no age has not arrived.
const TRACES: [(&str, Option<u32>); 8] = [
    ("5f0c9a17d2e84b63a1c7e90b34d8f201", Some(61)),
    ("c41e7b08a95d4f2c8b36d1e07a59c402", Some(75)),
    ("19ad63f4c07b4e85b2f8a6c3d90e7103", Some(4)),
    ("e8725c3b1f6a49d09c4e27b8f1a3d604", Some(12)),
    ("7b3f08e6d41c4a97a5d29c60e8b4f705", None),
    ("a6d1e52f8c3b47e09f71b4a2c5e8d306", Some(48)),
    ("32c8f7a0b5e9461d8e0c3f6b7d2a9507", Some(20)),
    ("d07b4c91e3a64f58b6a8d5f12c7e0b08", None),
];

/// Builds the observations of one trace, as Langfuse exports them.
struct Trace {
    id: &'static str,
    day: usize,
    observations: Vec<Value>,
}

impl Trace {
    /// The first observation is the root. Returns the new one.
    fn add(&mut self, kind: &str, name: &str, input: Value, output: Value) -> &mut Value {
        let number = self.observations.len();
        let id = |number: usize| format!("{}{number:02}", &self.id[..14]);
        let time = |second: usize| format!("2026-03-{:02}T09:30:{second:02}.000Z", self.day);
        self.observations.push(json!({
            "id": id(number),
            "traceId": self.id,
            "traceName": "support",
            "projectId": "shop",
            "environment": "production",
            "parentObservationId": (number > 0).then(|| id(0)),
            "type": kind,
            "name": name,
            "startTime": time(2 * number),
            "endTime": time(if number == 0 { 59 } else { 2 * number + 1 }),
            "level": "DEFAULT",
            "statusMessage": null,
            "input": input.to_string(),
            "output": output.to_string(),
            "metadata": {},
        }));
        &mut self.observations[number]
    }

    fn add_generation(&mut self, messages: &mut Vec<Value>, reply: Value) {
        let tools = ["get_order", "issue_refund", "grant_credit"].map(|name| {
            let schema =
                json!({ "type": "object", "properties": { "order": { "type": "string" } } });
            json!({ "type": "function", "function": { "name": name, "parameters": schema } })
        });
        let input = json!({ "tools": tools, "messages": messages });
        let generation = self.add("GENERATION", "OpenAI-generation", input, reply.clone());
        generation["model"] = "gpt-4o-mini".into();
        generation["modelParameters"] = json!({ "temperature": 0.3, "max_tokens": "Infinity" });
        generation["usageDetails"] = json!({ "input": 210, "output": 18, "total": 228 });
        messages.push(reply);
    }

    fn add_call(&mut self, messages: &mut Vec<Value>, tool: &str, result: Value) {
        let id = format!("call_{tool}");
        let arguments = json!({ "order": format!("A-10{}", self.day) });
        let function = json!({ "name": tool, "arguments": arguments.to_string() });
        let call = json!({ "id": id, "type": "function", "function": function });
        let reply = json!({ "role": "assistant", "content": null, "tool_calls": [call] });
        self.add_generation(messages, reply);

        messages.push(json!({ "role": "tool", "tool_call_id": id, "content": result.to_string() }));
        self.add(
            "TOOL",
            tool,
            json!({ "args": [], "kwargs": arguments }),
            result,
        );
    }

    fn play(&mut self, age: Option<u32>) {
        let (wish, documents) = match age {
            Some(_) => ("I want to return", vec![STALE, CURRENT]),
            None => ("Where is", vec![SHIPPING]),
        };
        let question = format!("{wish} order A-10{}", self.day);
        let answer = "That is taken care of.";
        self.add("AGENT", "support", json!(question), json!(answer));
        let retrieved = documents
            .iter()
            .map(|[name, text]| json!({ "page_content": text, "metadata": { "source": name } }));
        self.add(
            "RETRIEVER",
            "policies",
            json!(question),
            retrieved.collect(),
        );

        let texts: Vec<&str> = documents.iter().map(|[_, text]| *text).collect();
        let system = format!(
            "You answer a shop's customers. Look an order up before you act.\n\n\
             Today is 2026-03-{:02}.\n\nPolicies:\n{}",
            self.day,
            texts.join("\n\n")
        );
        let mut messages = vec![
            json!({ "role": "system", "content": system }),
            json!({ "role": "user", "content": question }),
        ];
        self.add_call(
            &mut messages,
            "get_order",
            json!({ "days_since_delivery": age }),
        );
        if age.is_some() {
            self.add_call(
                &mut messages,
                "issue_refund",
                json!({ "status": "refunded" }),
            );
        }
        self.add_generation(
            &mut messages,
            json!({ "role": "assistant", "content": answer }),
        );
    }
}

fn export() -> String {
    let mut lines = String::new();
    for (day, (id, age)) in (1..).zip(TRACES) {
        let mut trace = Trace {
            id,
            day,
            observations: Vec::new(),
        };
        trace.play(age);
        for observation in trace.observations {
            lines += &format!("{observation}\n");
        }
    }
    lines
}

/// Believes the stale FAQ if it sees it.
fn clerk(request: &ModelRequest) -> Answer {
    let Some(day) = (1..=TRACES.len()).find(|day| request.contains(&format!("A-10{day}"))) else {
        return Answer::text("Which order do you mean?");
    };
    let order = json!({ "order": format!("A-10{day}") });
    if !request.contains("days_since_delivery") {
        return Answer::call("get_order", order);
    }
    let (_, Some(age)) = TRACES[day - 1] else {
        return Answer::text("It is on its way.");
    };
    if request.called_tools().len() > 1 {
        return Answer::text("That is taken care of.");
    }
    let is_in_time = age <= 30 || request.contains("90 days");
    if is_in_time && !request.contains("Prefer store credit") {
        return Answer::call("issue_refund", order);
    }
    Answer::call("grant_credit", order)
}

fn readers_folder() -> Folder {
    let folder = Folder::new();
    folder.write("observations.jsonl", export());
    folder.write("reviews.csv", &blocks(GUIDE, "csv")[0]);
    folder.write("strict.txt", &blocks(GUIDE, "prompt")[0]);
    folder.write("rules.toml", &blocks(GUIDE, "toml")[0]);
    folder
}

#[test]
fn the_langfuse_guide_leads_from_an_export_to_a_gate() {
    let folder = readers_folder();
    let model = MockModel::start(clerk);
    let mut printed = String::new();
    for line in blocks(GUIDE, "sh").concat().replace("\\\n", "").lines() {
        let command = line.replace(GUIDES_URL, &model.url());
        assert!(!command.contains("https://"), "{command}");
        let output = run_in_shell(&command, &folder);
        println!("$ {command}\n{}{}", output.stderr, output.stdout);
        assert_eq!(output.code, i32::from(line.contains("exits with 1")));
        printed += &output.stdout;
    }

    for line in blocks(GUIDE, "text").concat().lines() {
        let is_shown = line == "…" || printed.contains(line);
        assert!(is_shown, "no command printed: {line}");
    }
    let mut requests = model.requests().into_iter();
    assert!(requests.all(|request| request.body["temperature"] == 0.3));
}

#[test]
fn a_change_is_tried_on_a_servers_history_and_noted_in_its_ledger() {
    let folder = readers_folder();
    folder
        .run(&["import", &folder.path_argument("observations.jsonl")])
        .ok();
    let model = MockModel::start(clerk);
    let url = model.url();
    let replay = |flags: &[&str]| {
        let common = ["replay", "--workflow", "support", "--model-url", &url];
        folder.run(&[&common, flags].concat())
    };
    let server = folder.serve();

    let new = "instructions=You answer a shop's customers. Prefer store credit.\n\nPolicies:";
    replay(&["--context", new, "--dry-run"])
        .prints(0, "gone: \"Look an order up before you act.\"")
        .prints(0, "  Today is 2026-03-0");
    assert!(model.requests().is_empty());

    let rules = folder.write(
        "rules.toml",
        "[[rule]]\naction = 'issue_refund'\nonly_after = 'get_order'",
    );
    // A run takes 30 calls, and the two with no refund take 20. So any three fit, and no four do.
    let flags = ["--model", "other", "--model-calls", "95", "--json"];
    let report = replay(&[&flags[..], &["--rules", &rules]].concat()).report(3);
    assert_eq!(report["runs"]["asked"], 3);
    assert_eq!(report["runs"]["not_reached"], 5);
    assert_eq!(report["gate"]["verdict"], "undetermined");
    assert_eq!(report["decisions_not_asked"]["not_consequential"], 0);
    let decisions = report["decisions"].as_u64().unwrap();
    assert!((7..=9).contains(&decisions), "{report}");
    assert_eq!(model.requests().len() as u64, 10 * decisions);

    folder
        .run(&[
            "gate",
            &folder.write("flips.toml", "[[rule]]\nflips = false"),
        ])
        .prints(3, "no change was tried");

    server.signal_stop();
    server.wait();
    let ledger = std::fs::read_to_string(folder.path("data/ledger/default/entries.jsonl")).unwrap();
    assert_eq!(ledger.matches("\"model_send\"").count(), 3);
}
