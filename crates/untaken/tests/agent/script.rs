//! Plays one case from `sdk/cases` through the SDK. Each file there describes its own format.
//!
//! Outside a replay this prints the run's id, and then the resume token if the run pauses. With
//! `LOG_STEPS` set, it also logs to standard error each call that ran, each request for approval
//! and each step's result.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_sdk::{
    Answer, Candidate, Carrier, Decision, Envelope, Error, Failure, Fired, Limit, Model,
    Observation, Pick, Policy, Rejection, Reply, Retrieval, Tool, Verdict, Workflow, consume,
    is_replaying, iteration, now, outcome, random, recover, run_id, serve_rollouts,
};

type StepResult = Result<(), Error<Failure>>;

/// With a token, this resumes the case's paused run instead of starting a new one.
pub(crate) fn main(case_json: &str, resume_token: Option<&str>) {
    let case: Value = case_json.parse().unwrap();
    let workflow = build_workflow(&case["workflow"]);
    let result = match resume_token {
        Some(token) => {
            let answer = build_answer(&case["resume"]);
            workflow.resume(token, answer, || {
                print_run_id_and_play(&case["resume"]["steps"])
            })
        }
        None if is_replaying() => {
            serve_rollouts(|input: Value| workflow.run(&input, || play_steps(&case["steps"])));
            return;
        }
        None => workflow.run(&case["workflow"]["input"], || {
            print_run_id_and_play(&case["steps"])
        }),
    };
    match result {
        Err(Error::ApprovalRequired(request)) => println!("{}", request.token),
        other => other.unwrap(),
    }
}

fn print_run_id_and_play(steps: &Value) -> StepResult {
    println!("{}", run_id().unwrap());
    play_steps(steps)
}

/// Each step is an object of the form `{ KIND: SPEC }`.
fn play_steps(steps: &Value) -> StepResult {
    for step in steps.as_array().unwrap() {
        for (kind, spec) in step.as_object().unwrap() {
            play_step(kind, spec)?;
        }
    }
    Ok(())
}

fn play_step(kind: &str, spec: &Value) -> StepResult {
    match kind {
        "tool" => call_tool(spec)?,
        "model" => call_model(spec)?,
        "record" => record_routed_decision(spec)?,
        "agent" => run_sub_agent(spec)?,
        "hop" => play_after_hop(spec)?,
        "decide" => decide(spec),
        "observe" => observe(spec),
        "retrieve" => retrieve(spec),
        "draw" => draw(spec),
        "consume" => {
            for source in parse::<Vec<String>>(spec) {
                consume(&source);
            }
        }
        "recover" => recover(&text(spec)),
        "outcome" => outcome(parse(spec)),
        "iteration" => iteration(parse(spec)),
        _ => panic!("no such step: {kind}"),
    }
    Ok(())
}

fn run_sub_agent(spec: &Value) -> StepResult {
    Workflow::new(text(&spec["name"])).run(&(), || play_steps(&spec["steps"]))
}

/// Plays steps in a thread that gets the run only through a serialised carrier, as another process
/// would.
fn play_after_hop(steps: &Value) -> StepResult {
    let message = json!(Carrier::current());
    std::thread::scope(|scope| {
        let receiver = scope.spawn(|| {
            let carrier: Carrier = parse(&message);
            carrier.context().run(|| play_steps(steps))
        });
        receiver.join().unwrap()
    })
}

fn draw(source: &Value) {
    if source == "now" {
        let since_epoch = now().duration_since(UNIX_EPOCH).unwrap();
        log_result(since_epoch.as_secs_f64());
    } else {
        log_result(random());
    }
}

fn observe(spec: &Value) {
    let mut observation = Observation::new(text(&spec["source"]));
    if let Some(summary) = optional(spec, "summary") {
        observation = observation.summary(text(summary));
    }
    if let Some(entities) = optional(spec, "entities") {
        for entity in parse::<Vec<String>>(entities) {
            observation = observation.entity(entity);
        }
    }
    log_result(observation.read(|| spec["value"].clone()));
}

fn retrieve(spec: &Value) {
    let mut retrieval = Retrieval::new(text(&spec["source"]));
    if let Some(query) = optional(spec, "query") {
        retrieval = retrieval.query(text(query));
    }
    if let Some(top_k) = optional(spec, "top_k") {
        retrieval = retrieval.top_k(parse(top_k));
    }
    if let Some(threshold) = optional(spec, "threshold") {
        retrieval = retrieval.threshold(parse(threshold));
    }
    if let Some(simulated) = optional(spec, "simulator") {
        let simulated: Vec<Value> = parse(simulated);
        retrieval = retrieval.simulator(move || simulated.clone());
    }

    let result = retrieval.retrieve(|| {
        log_event("ran", json!(["search", spec["source"]]));
        match optional(spec, "fails") {
            Some(failure) => Err(parse::<Failure>(failure)),
            None => Ok(parse::<Vec<Value>>(&spec["documents"])),
        }
    });
    match result {
        Ok(kept) => log_result(kept),
        Err(error) => log_event("result", json!({ "error": error.to_string() })),
    }
}

fn call_model(spec: &Value) -> StepResult {
    let model = Model::new(text(&spec["model"]))
        .prompt_version(text(&spec["prompt_version"]))
        .message("user", text(&spec["prompt"]));
    let input_tokens = parse(&spec["input_tokens"]);
    let output_tokens = parse(&spec["output_tokens"]);
    let reply = model.call(|request| {
        log_event("ran", json!(["model", request.model]));
        Ok(Reply::new(spec["reply"].clone()).tokens(input_tokens, output_tokens))
    })?;
    log_result(reply);
    Ok(())
}

fn decide(spec: &Value) {
    let decision = build_decision(spec, parse(&spec["candidates"]));
    let choice = match spec["pick"].as_str() {
        Some(name) => decision.choose(|_| Pick::one(name)),
        None => decision.decide(),
    };
    // The cases expect a list, which is empty if nothing was selected.
    log_result(choice.name().as_slice());
}

/// Records a choice by the app's own router, and plays the steps in `within` under that choice.
fn record_routed_decision(spec: &Value) -> StepResult {
    let choice = build_decision(spec, Vec::new()).record(build_envelope(spec));
    choice.context().run(|| play_steps(&spec["within"]))
}

/// A call that is denied or fails is logged, and the script goes on. Only a pause ends the script.
fn call_tool(spec: &Value) -> StepResult {
    let tool = build_tool(spec);
    let scripted_result = match optional(spec, "fails") {
        Some(failure) => Err(parse::<Failure>(failure)),
        None => Ok(expand_repeat(&spec["returns"])),
    };
    let result = tool.call(spec["arguments"].clone(), |arguments| {
        log_event("ran", json!([spec["name"], arguments]));
        scripted_result
    });
    match result {
        Ok(value) => log_result(value),
        Err(Error::ApprovalRequired(request)) => return Err(Error::ApprovalRequired(request)),
        Err(Error::Denied { .. }) => log_event("result", json!({ "denied": true })),
        Err(error) => log_event("result", json!({ "error": error.to_string() })),
    }
    Ok(())
}

fn build_workflow(spec: &Value) -> Workflow {
    let mut workflow = Workflow::new(text(&spec["name"]));
    if let Some(plan) = optional(spec, "plan") {
        workflow = workflow.plan(parse::<Vec<String>>(plan));
    }
    if let Some(principal) = optional(spec, "principal") {
        workflow = workflow.principal(text(principal));
    }
    if let Some(session) = optional(spec, "session") {
        workflow = workflow.session(text(session));
    }
    if let Some(lines) = optional(spec, "policy") {
        workflow = workflow.policy(build_policy(lines));
    }
    if let Some(answer_spec) = optional(spec, "answer") {
        let answer_spec = answer_spec.clone();
        workflow = workflow.ask(move |request| {
            log_event("asked", request.arguments.clone());
            build_answer(&answer_spec)
        });
    }
    workflow
}

fn build_answer(spec: &Value) -> Answer {
    let approver = text(&spec["approver"]);
    let is_granted: bool = parse(&spec["granted"]);
    if is_granted {
        Answer::granted(approver)
    } else {
        Answer::refused(approver)
    }
}

fn build_policy(lines: &Value) -> Policy {
    let lines: Vec<String> = parse(lines);
    let source = lines.join("\n") + "\n";
    Policy::parse(&source).unwrap()
}

fn build_decision(spec: &Value, candidates: Vec<Candidate>) -> Decision {
    let mut decision = Decision::new(text(&spec["name"]), candidates);
    if let Some(kind) = optional(spec, "kind") {
        decision = decision.kind(parse(kind));
    }
    if let Some(rationale) = optional(spec, "rationale") {
        decision = decision.rationale(text(rationale));
    }
    if let Some(state) = optional(spec, "state") {
        decision = decision.state(&expand_repeat(state));
    }
    if let Some(summary) = optional(spec, "state_summary") {
        decision = decision.state_summary(text(summary));
    }
    decision
}

fn build_envelope(spec: &Value) -> Envelope {
    let mut envelope = Envelope::default().policy_version(text(&spec["policy_version"]));
    for candidate_spec in spec["candidates"].as_array().unwrap() {
        let score = parse(&candidate_spec["score"]);
        let candidate = Candidate::new(text(&candidate_spec["name"])).score(score);
        if candidate_spec["selected"] == true {
            envelope = envelope.selected(candidate);
        } else {
            envelope = envelope.rejected(candidate, build_rejection(candidate_spec));
        }
    }
    envelope
}

/// Supports only `none_of`, which is the one limit that the cases give a router.
fn build_rejection(candidate_spec: &Value) -> Rejection {
    let constraint = &candidate_spec["constraint"];
    let fired = Fired {
        name: text(&constraint["name"]),
        field: text(&constraint["field"]),
        limit: Limit::NoneOf(parse(&constraint["none_of"])),
        actual: constraint["actual"].clone(),
    };
    Rejection {
        reason: parse(&candidate_spec["reason"]),
        constraint: Some(fired),
    }
}

fn build_tool(spec: &Value) -> Tool {
    let mut tool = Tool::new(text(&spec["name"]), parse(&spec["effect"]));
    if let Some(fields) = optional(spec, "safe") {
        tool = tool.safe(parse::<Vec<String>>(fields));
    }
    if let Some(field) = optional(spec, "mutation_id") {
        tool = tool.mutation_id(text(field));
    }
    if let Some(entities) = optional(spec, "entities") {
        for (field, system) in parse::<HashMap<String, String>>(entities) {
            tool = tool.entity(field, system);
        }
    }
    if let Some(lines) = optional(spec, "policy") {
        tool = tool.policy(build_policy(lines));
    }
    if let Some(simulated_result) = optional(spec, "simulator") {
        let simulated_result = expand_repeat(simulated_result);
        tool = tool.simulator(move |_| Ok(simulated_result.clone()));
    }
    if let Some(check) = optional(spec, "check") {
        tool = tool.judged(build_verdict(check));
    }
    tool
}

fn build_verdict(spec: &Value) -> Verdict {
    let mut verdict = Verdict::new(parse(&spec["outcome"]));
    if let Some(arguments) = optional(spec, "arguments") {
        verdict = verdict.arguments(expand_repeat(arguments));
    }
    verdict
}

/// Returns a field of `spec`, unless it is missing or null.
fn optional<'a>(spec: &'a Value, key: &str) -> Option<&'a Value> {
    spec.get(key).filter(|value| !value.is_null())
}

fn text(value: &Value) -> String {
    parse(value)
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(expand_repeat(value)).unwrap()
}

/// Expands each `{ "repeat": "ab", "times": 3 }` in a value to `"ababab"`, which is how a case
/// writes a long text.
fn expand_repeat(value: &Value) -> Value {
    if let Some(piece) = value["repeat"].as_str() {
        return piece.repeat(parse(&value["times"])).into();
    }
    match value {
        Value::Array(items) => items.iter().map(expand_repeat).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), expand_repeat(field)))
            .collect(),
        _ => value.clone(),
    }
}

fn log_result(value: impl Serialize) {
    log_event("result", json!({ "value": value }));
}

fn log_event(kind: &str, details: Value) {
    if std::env::var_os("LOG_STEPS").is_some() {
        eprintln!("{}", json!({ kind: details }));
    }
}
