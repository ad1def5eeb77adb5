//! Plays a script of `sdk/cases`. It prints the run's id, and then the token if the run pauses.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_sdk::*;

type Paused = Error<Failure>;

fn from<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(expanded(value)).unwrap()
}

fn expanded(value: &Value) -> Value {
    value["repeat"].as_str().map_or_else(
        || value.clone(),
        |text| text.repeat(from(&value["times"])).into(),
    )
}

/// Applies `set` where the case has the value.
fn with<B, T: DeserializeOwned>(builder: B, value: &Value, set: impl FnOnce(B, T) -> B) -> B {
    if value.is_null() {
        builder
    } else {
        set(builder, from(value))
    }
}

fn answer(given: &Value) -> Answer {
    let approver: String = from(&given["approver"]);
    if from(&given["granted"]) {
        Answer::granted(approver)
    } else {
        Answer::refused(approver)
    }
}

/// With `LOG_STEPS` set, tells the driver what ran, what was asked and what each step gave.
fn log(key: &str, value: Value) {
    if std::env::var_os("LOG_STEPS").is_some() {
        eprintln!("{}", json!({ key: value }));
    }
}

fn log_value(value: impl serde::Serialize) {
    log("result", json!({ "value": value }));
}

fn policy(lines: Vec<String>) -> Policy {
    Policy::parse(&(lines.join("\n") + "\n")).unwrap()
}

fn workflow(given: &Value) -> Workflow {
    let mut workflow = Workflow::new(from::<String>(&given["name"]));
    workflow = with(workflow, &given["plan"], |it, plan: Vec<String>| {
        it.plan(plan)
    });
    workflow = with(workflow, &given["principal"], |it, name: String| {
        it.principal(name)
    });
    workflow = with(workflow, &given["session"], |it, id: String| it.session(id));
    workflow = with(workflow, &given["policy"], |it, lines| {
        it.policy(policy(lines))
    });
    with(workflow, &given["answer"], |it, given: Value| {
        it.ask(move |request| {
            log("asked", request.arguments.clone());
            answer(&given)
        })
    })
}

pub(crate) fn serve(case: &Value) {
    serve_rollouts(|input: Value| {
        workflow(&case["workflow"]).run(&input, || steps(&case["steps"]))
    });
}

pub(crate) fn play(case: &Value, token: Option<&str>) {
    let given = &case["workflow"];
    let workflow = workflow(given);
    let work = |list| {
        println!("{}", run_id().unwrap());
        steps(list)
    };
    let ended = match token {
        None => workflow.run(&given["input"], || work(&case["steps"])),
        Some(token) => workflow.resume(token, answer(&case["resume"]), || {
            work(&case["resume"]["steps"])
        }),
    };
    match ended {
        Err(Error::ApprovalRequired(request)) => println!("{}", request.token),
        ended => ended.unwrap(),
    }
}

fn steps(list: &Value) -> Result<(), Paused> {
    list.as_array()
        .unwrap()
        .iter()
        .flat_map(|step| step.as_object().unwrap())
        .try_for_each(|(kind, it)| step(kind, it))
}

fn step(kind: &str, it: &Value) -> Result<(), Paused> {
    match kind {
        "tool" => return tool(it),
        "record" => return record(it),
        "agent" => {
            return Workflow::new(from::<String>(&it["name"])).run(&(), || steps(&it["steps"]));
        }
        "hop" => {
            let message = serde_json::json!(Carrier::current());
            return std::thread::scope(|scope| {
                scope
                    .spawn(|| from::<Carrier>(&message).context().run(|| steps(it)))
                    .join()
                    .unwrap()
            });
        }
        "decide" => decide(it),
        "draw" if it == "now" => log_value(
            now()
                .duration_since(std::time::UNIX_EPOCH)
                .unwrap()
                .as_secs_f64(),
        ),
        "draw" => log_value(random()),
        "consume" => from::<Vec<String>>(it)
            .iter()
            .for_each(|source| consume(source)),
        "recover" => recover(&from::<String>(it)),
        "outcome" => outcome(from(it)),
        "iteration" => iteration(from(it)),
        "observe" => {
            let observation = with(
                Observation::new(from::<String>(&it["source"])),
                &it["summary"],
                |it, line: String| it.summary(line),
            );
            let observation = with(observation, &it["entities"], |it, all: Vec<String>| {
                all.into_iter().fold(it, Observation::entity)
            });
            log_value(observation.read(|| it["value"].clone()));
        }
        "model" => {
            let model = Model::new(from::<String>(&it["model"]))
                .prompt_version(from::<String>(&it["prompt_version"]));
            let reply = Reply::new(it["reply"].clone())
                .tokens(from(&it["input_tokens"]), from(&it["output_tokens"]));
            let said = model
                .message("user", from::<String>(&it["prompt"]))
                .call(|request| {
                    log("ran", json!(["model", request.model]));
                    Ok::<_, Failure>(reply)
                })?;
            log_value(said);
        }
        _ => panic!("no such step: {kind}"),
    }
    Ok(())
}

fn decision(it: &Value, candidates: Vec<Candidate>) -> Decision {
    let mut decision = with(
        Decision::new(from::<String>(&it["name"]), candidates),
        &it["kind"],
        Decision::kind,
    );
    decision = with(decision, &it["rationale"], |it, line: String| {
        it.rationale(line)
    });
    decision = with(decision, &it["state"], |it, state: Value| it.state(&state));
    with(decision, &it["state_summary"], |it, line: String| {
        it.state_summary(line)
    })
}

fn decide(it: &Value) {
    let decision = decision(it, from(&it["candidates"]));
    let decided = match it["pick"].as_str() {
        Some(name) => decision.choose(|_| Pick::one(name)),
        None => decision.decide(),
    };
    log_value(Vec::from_iter(decided.name()));
}

fn record(it: &Value) -> Result<(), Paused> {
    let envelope = Envelope::default().policy_version(from::<String>(&it["policy_version"]));
    let envelope = it["candidates"]
        .as_array()
        .unwrap()
        .iter()
        .fold(envelope, |envelope, it| {
            let (candidate, rule) = (
                Candidate::new(from::<String>(&it["name"])).score(from(&it["score"])),
                &it["constraint"],
            );
            if it["selected"] == true {
                return envelope.selected(candidate);
            }
            let limit = Limit::NoneOf(from(&rule["none_of"]));
            let fired = Fired {
                name: from(&rule["name"]),
                field: from(&rule["field"]),
                limit,
                actual: rule["actual"].clone(),
            };
            envelope.rejected(
                candidate,
                Rejection {
                    reason: from(&it["reason"]),
                    constraint: Some(fired),
                },
            )
        });
    decision(it, Vec::new())
        .record(envelope)
        .context()
        .run(|| steps(&it["within"]))
}

fn tool(it: &Value) -> Result<(), Paused> {
    let mut tool = Tool::new(from::<String>(&it["name"]), from(&it["effect"]));
    tool = with(tool, &it["safe"], |it, fields: Vec<String>| it.safe(fields));
    tool = with(tool, &it["mutation_id"], |it, field: String| {
        it.mutation_id(field)
    });
    tool = with(tool, &it["entities"], |it, all: HashMap<String, String>| {
        all.into_iter()
            .fold(it, |it, (field, system)| it.entity(field, system))
    });
    let ending = if it["fails"].is_null() {
        Ok(expanded(&it["returns"]))
    } else {
        Err(from::<Failure>(&it["fails"]))
    };
    tool = with(tool, &it["policy"], |it, lines| it.policy(policy(lines)));
    tool = with(tool, &it["simulator"], |it, value: Value| {
        it.simulator(move |_| Ok(value.clone()))
    });
    tool = with(tool, &it["check"], |it, check: Value| {
        it.judged(with(
            Verdict::new(from(&check["outcome"])),
            &check["arguments"],
            |it, arguments: Value| it.arguments(arguments),
        ))
    });
    let ended = tool.call(it["arguments"].clone(), |arguments| {
        log("ran", json!([it["name"], arguments]));
        ending
    });
    match ended {
        Err(paused @ Error::ApprovalRequired(_)) => return Err(paused),
        Err(Error::Denied { .. }) => log("result", json!({ "denied": true })),
        Err(error) => log("result", json!({ "error": error.to_string() })),
        Ok(value) => log_value(value),
    }
    Ok(())
}
