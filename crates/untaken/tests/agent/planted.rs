//! Plays the scenarios for `untaken blame` through the real SDK. In each scenario the cause of the
//! bad outcome is planted, so the right answer is known.

use serde_json::{Value, json};
use untaken_sdk::{
    Candidate, Decision, Effect, ErrorClass, Failure, Observation, Pick, Tool, Workflow,
    is_replaying, random, serve_rollouts,
};

use crate::call_log::log_real_call;
use crate::scenarios::{Environment, SCENARIOS};

/// How many irrelevant decisions come before the scenario's own steps in the recorded run.
const LEADING_DECISIONS: usize = 17;

pub(crate) fn main(scenario_name: &str) {
    let scenario = SCENARIOS
        .iter()
        .find(|scenario| scenario.name == scenario_name)
        .unwrap();
    let run_workflow = |leading_decisions: usize| {
        Workflow::new("planted").run(&leading_decisions, || {
            let went_wrong = scenario.play(leading_decisions, &mut SdkEnvironment);
            if went_wrong {
                Err("it went wrong")
            } else {
                Ok(())
            }
        })
    };
    if is_replaying() {
        serve_rollouts(run_workflow);
    } else {
        _ = run_workflow(LEADING_DECISIONS);
    }
}

/// Decides whether a chance event happens. In the recorded run, every such event does.
fn event_happens(probability: f64) -> bool {
    if !is_replaying() {
        return true;
    }
    random() < probability
}

struct SdkEnvironment;

impl Environment for SdkEnvironment {
    fn choose(&mut self, name: &str, probability: f64) -> bool {
        let decision = Decision::new(name, ["yes", "no"].map(Candidate::new));
        let choice = decision.choose(|_| {
            if event_happens(probability) {
                Pick::one("yes")
            } else {
                Pick::one("no")
            }
        });
        choice.name() == Some("yes")
    }

    fn observe(&mut self, name: &str, probability: Option<f64>) -> bool {
        let mut observation = Observation::new(name);
        if let Some(probability) = probability {
            observation = observation.simulator(move || event_happens(probability));
        }
        observation.read(|| true)
    }

    fn read_fails(&mut self, name: &str, probability: f64) -> bool {
        let tool = Tool::new(name, Effect::Read).simulator(move |_| flaky_read(probability));
        tool.call(json!({}), |_| flaky_read(probability)).is_err()
    }

    fn write(&mut self, name: &str, argument: bool) {
        let tool = Tool::new(name, Effect::Irreversible).simulator(|_| Ok(Value::Null));
        _ = tool.call(json!({ "argument": argument }), |_| log_real_call(name));
    }
}

fn flaky_read(failure_probability: f64) -> Result<Value, Failure> {
    if event_happens(failure_probability) {
        return Err(Failure::new(ErrorClass::Transient, "down"));
    }
    Ok(json!(1))
}
