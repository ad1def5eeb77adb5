//! Plays the planted agents against the engine, in this process.
//!
//! The agents draw their own random numbers, as a hosted model does. So the rollouts on the two
//! sides of a site do not share their luck.

use std::collections::HashMap;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_replay::fixture::{
    FORMAT_VERSION, Fixture, FixtureTurn, ProseArguments, RecordedError, RecordedStep, StepRequest,
};
use untaken_replay::protocol::{Answer, Question, StepResult, ToolCall};
use untaken_replay::{
    Agent, OutcomeJudge, Recording, ReplayError, ReplayOptions, Rollout, RolloutRunner, blame,
};
use untaken_vocabulary::{Effect, ErrorClass, Picker, Status};

use crate::scenarios::{Environment, Scenario};

/// One scenario with one seed. The seed also sets where the agent is placed within its padding.
pub(crate) struct Trial<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) leading_padding: usize,
    pub(crate) rng: Mutex<StdRng>,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(scenario: &'a Scenario, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let placements = 0..scenario.padding_count() + 1;
        Self {
            scenario,
            leading_padding: rng.random_range(placements),
            rng: Mutex::new(rng),
        }
    }

    /// The bad run, in which every chance event happens.
    pub(crate) fn record_bad_run(&self) -> Result<Recording, ReplayError> {
        let mut rng = self.rng.lock();
        let mut player = Player::without_engine(usize::MAX, &mut rng);
        self.scenario.play(self.leading_padding, &mut player);
        let turn = FixtureTurn {
            run_id: Default::default(),
            span_id: Default::default(),
            workflow: "planted".into(),
            session: None,
            input: Value::Null,
            state: Value::Null,
            messages: Vec::new(),
            shares: Default::default(),
            steps: player.recorded_steps,
            subagents: Vec::new(),
            status: Status::Failed,
            commitment: None,
            lacking: Vec::new(),
            rows: None,
            look_alikes: None,
        };
        let fixture = Fixture {
            untaken_fixture: FORMAT_VERSION,
            turns: vec![turn],
            prompts: Default::default(),
        };
        Recording::new(fixture, ProseArguments::default())
    }

    pub(crate) fn blame(&self, budget: u32) -> Result<blame::BlameReport, ReplayError> {
        let recording = self.record_bad_run()?;
        let options = ReplayOptions::new(OutcomeJudge::run_fails());
        let runner = RolloutRunner::new(&recording, &options, self, budget);
        blame::run(runner, &blame::BlameSettings::default())
    }
}

impl Agent for Trial<'_> {
    fn worker_count(&self) -> usize {
        1
    }

    fn play(&self, _worker_index: usize, rollout: &mut Rollout<'_>) -> Result<(), ReplayError> {
        let mut rng = self.rng.lock();
        let mut player = Player::with_engine(rollout, &mut rng);
        let is_bad = self.scenario.play(self.leading_padding, &mut player);
        rollout.end_turn(if is_bad {
            Status::Failed
        } else {
            Status::Success
        });
        Ok(())
    }
}

/// Takes the place of an SDK during one play of an agent.
pub(crate) struct Player<'a, 'r> {
    rng: &'a mut StdRng,
    /// The rollout to ask at each boundary. Without one, the player records its steps instead.
    rollout: Option<&'a mut Rollout<'r>>,
    recorded_steps: Vec<RecordedStep>,
    /// At this many steps from the start, the chance event happens without a draw.
    forced_steps: usize,
    visits_by_name: HashMap<String, u32>,
}

/// A step whose result depends on one chance event.
struct ChanceStep {
    /// The step as a recording has it.
    asked: StepRequest,
    /// The step as an SDK puts it to the engine.
    question: Question,
    chance: f64,
    result_if_happens: StepResult,
    result_otherwise: StepResult,
}

impl<'a, 'r> Player<'a, 'r> {
    pub(crate) fn without_engine(forced_steps: usize, rng: &'a mut StdRng) -> Self {
        Self {
            rng,
            rollout: None,
            recorded_steps: Vec::new(),
            forced_steps,
            visits_by_name: HashMap::new(),
        }
    }

    fn with_engine(rollout: &'a mut Rollout<'r>, rng: &'a mut StdRng) -> Self {
        Self {
            rollout: Some(rollout),
            ..Self::without_engine(0, rng)
        }
    }

    fn take_step(&mut self, name: &str, step: ChanceStep) -> StepResult {
        let visits = self.visits_by_name.entry(name.into()).or_default();
        *visits += 1;
        let path = format!("planted/{name}#{visits}");

        let is_forced = self.recorded_steps.len() < self.forced_steps;
        let happens = if is_forced {
            true
        } else {
            self.rng.random_bool(step.chance)
        };
        let drawn_result = if happens {
            step.result_if_happens
        } else {
            step.result_otherwise
        };

        let Some(rollout) = &mut self.rollout else {
            self.recorded_steps.push(RecordedStep {
                error: drawn_result.error.clone(),
                ..RecordedStep::new(path, step.asked, drawn_result.value.clone())
            });
            return drawn_result;
        };
        match rollout.ask(&path, step.question) {
            Answer::Use { value, .. } => value.into(),
            Answer::Fail { error } => error.into(),
            _ => {
                rollout.tell(&path, drawn_result.clone());
                drawn_result
            }
        }
    }
}

impl ChanceStep {
    /// A call of a tool that has a simulator, and that returns null whatever is drawn.
    fn tool_call(arguments: Value, effect: Effect) -> Self {
        Self {
            asked: StepRequest::Tool {
                arguments: arguments.clone(),
                effect,
                denied: false,
            },
            question: Question::Tool(ToolCall {
                arguments,
                effect,
                simulated: true,
                ..ToolCall::default()
            }),
            chance: 1.0,
            result_if_happens: StepResult::default(),
            result_otherwise: StepResult::default(),
        }
    }
}

impl Environment for Player<'_, '_> {
    fn choose(&mut self, name: &str, chance: f64) -> bool {
        let step = ChanceStep {
            asked: StepRequest::Decision {
                picker: Picker::Chooser,
                eligible: vec!["yes".into(), "no".into()],
            },
            question: Question::Decision {
                picker: Picker::Chooser,
                candidates: vec![json!({ "name": "yes" }), json!({ "name": "no" })],
            },
            chance,
            result_if_happens: json!(["yes"]).into(),
            result_otherwise: json!(["no"]).into(),
        };
        self.take_step(name, step).value[0] == "yes"
    }

    fn observe(&mut self, name: &str, chance: Option<f64>) -> bool {
        let step = ChanceStep {
            asked: StepRequest::Context,
            question: Question::Context {
                simulated: chance.is_some(),
                value: None,
                query: None,
            },
            chance: chance.unwrap_or(1.0),
            result_if_happens: json!(true).into(),
            result_otherwise: json!(false).into(),
        };
        self.take_step(name, step).value == true
    }

    fn read_fails(&mut self, name: &str, chance: f64) -> bool {
        let error = RecordedError {
            kind: None,
            class: ErrorClass::Transient,
            message: "down".into(),
        };
        let step = ChanceStep {
            chance,
            result_if_happens: error.into(),
            ..ChanceStep::tool_call(json!({}), Effect::Read)
        };
        self.take_step(name, step).error.is_some()
    }

    fn write(&mut self, name: &str, argument: bool) {
        let step = ChanceStep::tool_call(json!({ "argument": argument }), Effect::Irreversible);
        self.take_step(name, step);
    }
}
