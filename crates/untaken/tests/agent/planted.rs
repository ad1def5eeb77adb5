//! The planted causes, on the SDK.

use serde_json::{Value, json};
use untaken_sdk::*;

use crate::scenarios::{Harness, ROWS};

struct Sdk;

/// Every chance comes up in the recorded run.
fn comes_up(chance: f64) -> bool {
    !is_replaying() || random() < chance
}

impl Harness for Sdk {
    fn choose(&mut self, name: &str, chance: f64) -> bool {
        let decision = Decision::new(name, ["yes", "no"].map(Candidate::new));
        decision
            .choose(|_| Pick::one(if comes_up(chance) { "yes" } else { "no" }))
            .name()
            == Some("yes")
    }

    fn observe(&mut self, name: &str, chance: Option<f64>) -> bool {
        chance
            .into_iter()
            .fold(Observation::new(name), |it, chance| {
                it.simulator(move || comes_up(chance))
            })
            .read(|| true)
    }

    fn fails(&mut self, name: &str, chance: f64) -> bool {
        let fetch = move |_: &Value| {
            if comes_up(chance) {
                Err(Failure::new(ErrorClass::Transient, "down"))
            } else {
                Ok(json!(1))
            }
        };
        Tool::new(name, Effect::Read)
            .simulator(fetch)
            .call(json!({}), |it| fetch(&it))
            .is_err()
    }

    fn write(&mut self, name: &str, argument: bool) {
        let tool = Tool::new(name, Effect::Irreversible).simulator(|_| Ok(Value::Null));
        _ = tool.call(json!({ "argument": argument }), |_| {
            crate::shop::really(name)
        });
    }
}

pub(crate) fn main(name: &str) {
    let row = ROWS.iter().find(|row| row.name == name).unwrap();
    let handle = |place: usize| {
        Workflow::new("planted").run(&place, || {
            if row.play(place, &mut Sdk) {
                Err("it went wrong")
            } else {
                Ok(())
            }
        })
    };
    if is_replaying() {
        serve_rollouts(handle)
    } else {
        _ = handle(17)
    }
}
