//! The planted agents, played against the engine in this process. Their choosers keep their own noise, as a hosted
//! model does, so the two sides of a site share no random numbers.

use std::collections::HashMap;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_replay::fixture::{Asked, FORMAT, Fault, Fixture, Step, Turn};
use untaken_replay::protocol::{Answer, Question, Told, ToolCall};
use untaken_replay::{Agent, Error, Judge, Lab, Record, Rollout, Terms, blame};
use untaken_vocabulary::{Effect, ErrorClass, Picker, Status};

use crate::scenarios::{Harness, Row};

/// Plays with no engine: the first `held` chances come up, and the rest are drawn. It notes its steps.
pub(crate) struct Player<'p, 'r> {
    pub(crate) held: usize,
    pub(crate) steps: Vec<Step>,
    rng: &'p mut StdRng,
    rollout: Option<&'p mut Rollout<'r>>,
    counts: HashMap<String, u32>,
}

impl<'p, 'r> Player<'p, 'r> {
    pub(crate) fn new(held: usize, rng: &'p mut StdRng) -> Self {
        Self {
            held,
            steps: Vec::new(),
            rng,
            rollout: None,
            counts: HashMap::new(),
        }
    }

    fn cross(
        &mut self,
        name: &str,
        asked: Asked,
        question: Question,
        chance: f64,
        ending: fn(bool) -> Told,
    ) -> Told {
        let count = self.counts.entry(name.into()).or_default();
        *count += 1;
        let site = format!("planted/{name}#{count}");
        let drawn = ending(self.steps.len() < self.held || self.rng.random_bool(chance));
        let Some(rollout) = &mut self.rollout else {
            self.steps.push(Step {
                error: drawn.error.clone(),
                ..Step::new(site, asked, drawn.value.clone())
            });
            return drawn;
        };
        match rollout.ask(&site, question) {
            Answer::Use { value, .. } => value.into(),
            Answer::Fail { error } => Told {
                error: Some(error),
                ..Told::default()
            },
            _ => {
                rollout.tell(&site, drawn.clone());
                drawn
            }
        }
    }

    fn call(
        &mut self,
        name: &str,
        arguments: Value,
        effect: Effect,
        chance: f64,
        ending: fn(bool) -> Told,
    ) -> Told {
        let asked = Asked::Tool {
            arguments: arguments.clone(),
            effect,
            denied: false,
        };
        let question = Question::Tool(ToolCall {
            arguments,
            effect,
            simulated: true,
            ..ToolCall::default()
        });
        self.cross(name, asked, question, chance, ending)
    }
}

impl Harness for Player<'_, '_> {
    fn choose(&mut self, name: &str, chance: f64) -> bool {
        let (picker, names) = (Picker::Chooser, ["yes", "no"]);
        let asked = Asked::Decision {
            picker,
            eligible: names.map(String::from).into(),
        };
        let question = Question::Decision {
            picker,
            candidates: names.map(|name| json!({ "name": name })).into(),
        };
        self.cross(name, asked, question, chance, |yes| {
            json!([if yes { "yes" } else { "no" }]).into()
        })
        .value[0]
            == "yes"
    }

    fn observe(&mut self, name: &str, chance: Option<f64>) -> bool {
        let question = Question::Context {
            simulated: chance.is_some(),
            value: None,
        };
        self.cross(
            name,
            Asked::Context,
            question,
            chance.unwrap_or(1.0),
            |it| json!(it).into(),
        )
        .value
            == true
    }

    fn fails(&mut self, name: &str, chance: f64) -> bool {
        let ending = |fails: bool| {
            let error = fails.then(|| Fault {
                kind: None,
                class: ErrorClass::Transient,
                message: "down".into(),
            });
            Told {
                error,
                ..Told::default()
            }
        };
        self.call(name, json!({}), Effect::Read, chance, ending)
            .error
            .is_some()
    }

    fn write(&mut self, name: &str, argument: bool) {
        self.call(
            name,
            json!({ "argument": argument }),
            Effect::Irreversible,
            1.0,
            |_| Told::default(),
        );
    }
}

pub(crate) struct Trial<'t> {
    pub(crate) row: &'t Row,
    pub(crate) place: usize,
    pub(crate) rng: Mutex<StdRng>,
}

impl Agent for Trial<'_> {
    fn lanes(&self) -> usize {
        1
    }

    fn play(&self, _: usize, rollout: &mut Rollout<'_>) -> Result<(), Error> {
        let mut rng = self.rng.lock();
        let is_bad = self.row.play(
            self.place,
            &mut Player {
                rollout: Some(rollout),
                ..Player::new(0, &mut rng)
            },
        );
        rollout.end_turn(if is_bad {
            Status::Failed
        } else {
            Status::Success
        });
        Ok(())
    }
}

impl<'t> Trial<'t> {
    pub(crate) fn new(row: &'t Row, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        Self {
            row,
            place: rng.random_range(0..row.places()),
            rng: Mutex::new(rng),
        }
    }

    pub(crate) fn record(&self) -> Result<Record, Error> {
        let mut rng = self.rng.lock();
        let mut player = Player::new(usize::MAX, &mut rng);
        self.row.play(self.place, &mut player);
        let (run_id, span_id, session, input, state, messages, commitment, lacking) =
            Default::default();
        let (workflow, steps, status) = ("planted".into(), player.steps, Status::Failed);
        let turn = Turn {
            run_id,
            span_id,
            workflow,
            session,
            input,
            state,
            messages,
            steps,
            status,
            commitment,
            lacking,
            rows: None,
            look_alikes: None,
        };
        Record::new(
            Fixture {
                untaken_fixture: FORMAT,
                turns: vec![turn],
            },
            Default::default(),
        )
    }

    pub(crate) fn blame(&self, budget: u32) -> Result<blame::Report, Error> {
        blame::run(Lab::new(
            &self.record()?,
            &Terms::new(Judge::failed()),
            self,
            budget,
        ))
    }

    pub(crate) fn exact(&self, name: &str) -> f64 {
        self.row
            .leverages
            .iter()
            .find(|(site, _)| *site == name)
            .map_or(0.0, |&(_, leverage)| leverage)
    }
}
