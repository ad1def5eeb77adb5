//! Choices among candidates.

mod candidates;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::SpanId;
use serde::Serialize;
use untaken_vocabulary::{Author, Picker, SpanKind, attribute, payload};

use self::candidates::Ranked;
use crate::replay::{self, Answer, Boundary};
use crate::scope::{self, Frame, Here, Scope, within, within_async};
use crate::span::{Span, named, texts};
use crate::{Candidate, Context, DecisionKind, Policy, Rejection, RejectionReason, value};

/// A choice that is about to be made.
#[must_use]
pub struct Decision {
    name: String,
    kind: DecisionKind,
    candidates: Vec<Candidate>,
    policy: Option<Arc<Policy>>,
    rationale: Option<String>,
    state: Option<Result<String, String>>,
    state_summary: Option<String>,
    model: Option<String>,
}

/// What a chooser picked.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Pick {
    names: Vec<String>,
    rationale: Option<(String, Author)>,
}

impl Pick {
    /// One candidate. [`Pick::default`] is none.
    pub fn one(name: impl Into<String>) -> Self {
        Self::several([name])
    }

    /// Any number of candidates.
    pub fn several(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            names: names.into_iter().map(Into::into).collect(),
            rationale: None,
        }
    }

    /// One line that names the discriminating fact.
    pub fn rationale(self, line: impl Into<String>) -> Self {
        Self {
            rationale: Some((line.into(), Author::Harness)),
            ..self
        }
    }

    /// The same, where a model wrote the line.
    pub fn model_rationale(self, line: impl Into<String>) -> Self {
        Self {
            rationale: Some((line.into(), Author::Model)),
            ..self
        }
    }
}

/// What the app's own router decided.
#[derive(Default)]
#[must_use]
pub struct Envelope {
    ranked: Vec<Ranked>,
    policy_version: Option<String>,
    took: Duration,
}

impl Envelope {
    /// Adds the next candidate in the router's order, as one that it chose.
    pub fn selected(mut self, candidate: Candidate) -> Self {
        self.ranked.push(Ranked {
            candidate,
            is_selected: true,
            rejection: None,
        });
        self
    }

    /// Adds the next candidate, as one that it did not choose.
    pub fn rejected(mut self, candidate: Candidate, why: impl Into<Rejection>) -> Self {
        self.ranked.push(Ranked {
            candidate,
            is_selected: false,
            rejection: Some(why.into()),
        });
        self
    }

    /// The version of the router's policy.
    pub fn policy_version(self, version: impl Into<String>) -> Self {
        Self {
            policy_version: Some(version.into()),
            ..self
        }
    }

    /// How long the router took.
    pub fn took(self, took: Duration) -> Self {
        Self { took, ..self }
    }
}

/// A choice that has been made. The next action with a selected name is joined to it.
#[derive(Clone, Debug)]
pub struct Choice {
    id: SpanId,
    ranked: Vec<Ranked>,
}

impl Choice {
    /// The best of the selected candidates. `None` if nothing was left, or the chooser picked nothing.
    pub fn name(&self) -> Option<&str> {
        self.selected().next().map(Candidate::name)
    }

    /// The selected candidates, by rank.
    pub fn selected(&self) -> impl Iterator<Item = &Candidate> {
        self.ranked
            .iter()
            .filter(|it| it.is_selected)
            .map(|it| &it.candidate)
    }

    /// The others, by rank.
    pub fn rejected(&self) -> impl Iterator<Item = (&Candidate, &Rejection)> {
        self.ranked
            .iter()
            .filter_map(|it| Some((&it.candidate, it.rejection.as_ref()?)))
    }

    /// A context in which every action is joined to this choice, whatever its name, in other processes too.
    pub fn context(&self) -> Context {
        let context = scope::current_context();
        let scope = context.get::<Scope>().map(|scope| Scope {
            choice: Some(self.id),
            ..scope.clone()
        });
        Context(scope.map_or(context.clone(), |scope| context.with_value(scope)))
    }
}

impl Decision {
    /// A choice of tool among these.
    pub fn new(name: impl Into<String>, candidates: impl IntoIterator<Item = Candidate>) -> Self {
        Self {
            name: name.into(),
            kind: DecisionKind::Tool,
            candidates: candidates.into_iter().collect(),
            policy: None,
            rationale: None,
            state: None,
            state_summary: None,
            model: None,
        }
    }

    /// What is being chosen, if it is not a tool.
    pub fn kind(self, kind: DecisionKind) -> Self {
        Self { kind, ..self }
    }

    /// A policy in place of the workflow's.
    pub fn policy(self, policy: impl Into<Arc<Policy>>) -> Self {
        Self {
            policy: Some(policy.into()),
            ..self
        }
    }

    /// One line that names the discriminating fact. A chooser's own takes its place.
    pub fn rationale(self, line: impl Into<String>) -> Self {
        Self {
            rationale: Some(line.into()),
            ..self
        }
    }

    /// What the agent sees, whole.
    pub fn state<T: Serialize + ?Sized>(self, state: &T) -> Self {
        Self {
            state: Some(value::json(state)),
            ..self
        }
    }

    /// One line on what the agent knows.
    pub fn state_summary(self, line: impl Into<String>) -> Self {
        Self {
            state_summary: Some(line.into()),
            ..self
        }
    }

    /// The model that scores or picks.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self {
            model: Some(model.into()),
            ..self
        }
    }

    /// Selects the best candidate that the policy leaves open.
    pub fn decide(self) -> Choice {
        let mut deciding = self.begin(Picker::Score, None);
        let best = Pick::several(deciding.eligible().first().map(Candidate::name));
        deciding.select(&best);
        let pick = deciding.ask().unwrap_or(best);
        deciding.end(pick)
    }

    /// Lets `chooser` pick among the candidates that the policy leaves open, if it leaves any. They come best first.
    pub fn choose(self, chooser: impl FnOnce(&[Candidate]) -> Pick) -> Choice {
        let deciding = self.begin(Picker::Chooser, None);
        let pick = deciding.ask_if_open().unwrap_or_else(|| {
            let eligible = deciding.eligible();
            deciding.told(within(&deciding.context, || chooser(&eligible)))
        });
        deciding.end(pick)
    }

    /// As [`Decision::choose`].
    pub async fn choose_async(self, chooser: impl AsyncFnOnce(&[Candidate]) -> Pick) -> Choice {
        let deciding = self.begin(Picker::Chooser, None);
        let pick = match deciding.ask_if_open() {
            Some(pick) => pick,
            None => {
                let eligible = deciding.eligible();
                deciding
                    .told(within_async(&deciding.context, async || chooser(&eligible).await).await)
            }
        };
        deciding.end(pick)
    }

    /// Records a choice that the app's own router has made. The envelope's candidates are the only ones.
    pub fn record(self, envelope: Envelope) -> Choice {
        let deciding = self.begin(Picker::Router, Some(envelope));
        deciding.ask();
        deciding.finish()
    }

    fn begin(self, picker: Picker, envelope: Option<Envelope>) -> Deciding {
        let here = Here::or_own_run(&self.name);
        let site = here.scope.frame.next_site(&self.name);
        let began = SystemTime::now();
        let began = envelope
            .as_ref()
            .and_then(|it| began.checked_sub(it.took))
            .unwrap_or(began);
        let mut span = here.start(
            SpanKind::Decision,
            named(format!("decide {}", self.name)).with_start_time(began),
            &site,
        );
        let (ranked, policy_version) = envelope
            .map(|it| (it.ranked, it.policy_version))
            .unwrap_or_else(|| {
                let policy = here.policy(self.policy.as_ref());
                let ranked = policy
                    .as_deref()
                    .unwrap_or(&Policy::default())
                    .rank(&self.name, self.candidates)
                    .into_iter();
                let ranked = ranked.map(|(candidate, rejection)| Ranked {
                    candidate,
                    is_selected: false,
                    rejection,
                });
                (
                    ranked.collect(),
                    policy.map(|policy| policy.version().into()),
                )
            });
        span.set_text(attribute::DECISION_NAME, &self.name);
        span.set_member(attribute::DECISION_KIND, self.kind);
        span.set_member(attribute::DECISION_PICKER, picker);
        span.set(attribute::POLICY_VERSION, policy_version);
        span.set("gen_ai.request.model", self.model);
        span.confide_line(attribute::STATE_SUMMARY, self.state_summary.as_deref());
        if let Some(state) = self.state {
            span.set(attribute::STATE_REF, Some(span.id().to_string()));
            span.confide_serialised(payload::STATE, state);
        }
        let (frame, context) = here.inside(SpanKind::Decision, site, &span);
        let mut progress = here.scope.agent.progress.lock();
        span.set(attribute::ITERATION, Some(progress.next_iteration()));
        *frame.consumed.lock() = progress.take_consumed();
        drop(progress);
        let rationale = self.rationale.map(|line| (line, Author::Harness));
        Deciding {
            span,
            picker,
            ranked,
            rationale,
            frame,
            context,
            here,
        }
    }
}

struct Deciding {
    span: Span,
    picker: Picker,
    ranked: Vec<Ranked>,
    rationale: Option<(String, Author)>,
    frame: Arc<Frame>,
    context: opentelemetry::Context,
    here: Here,
}

impl Deciding {
    fn eligible(&self) -> Vec<Candidate> {
        self.ranked
            .iter()
            .filter(|it| it.rejection.is_none())
            .map(|it| it.candidate.clone())
            .collect()
    }

    /// `None` where the app's code is to pick.
    fn ask(&self) -> Option<Pick> {
        let boundary = || Boundary::Decision {
            picker: self.picker,
            candidates: candidates::whole(&self.ranked),
        };
        match replay::ask(&self.frame.site, boundary) {
            Answer::Use { value } => Some(Pick::several(replay::rebuild::<Vec<String>>(
                &self.frame.site,
                value,
            ))),
            _ => None,
        }
    }

    fn ask_if_open(&self) -> Option<Pick> {
        self.ask().or_else(|| {
            self.ranked
                .iter()
                .all(|it| it.rejection.is_some())
                .then(|| self.told(Pick::default()))
        })
    }

    fn told(&self, pick: Pick) -> Pick {
        replay::told(&self.frame.site, &pick.names);
        pick
    }

    /// A chooser cannot select what the policy has closed.
    fn select(&mut self, pick: &Pick) {
        for ranked in &mut self.ranked {
            ranked.is_selected = ranked.rejection.is_none()
                && pick.names.iter().any(|it| it == ranked.candidate.name());
        }
    }

    fn end(mut self, pick: Pick) -> Choice {
        self.select(&pick);
        for ranked in self.ranked.iter_mut().filter(|it| !it.is_selected) {
            ranked
                .rejection
                .get_or_insert(RejectionReason::Outranked.into());
        }
        self.rationale = pick.rationale.or(self.rationale.take());
        self.finish()
    }

    fn finish(mut self) -> Choice {
        let (ranked, id) = (std::mem::take(&mut self.ranked), self.span.id());
        candidates::record(&ranked, &mut self.span);
        let names = ranked
            .iter()
            .rev()
            .map(|it| (it.candidate.name(), it.is_selected));
        self.here.scope.agent.progress.lock().decided(id, names);
        if let Some((line, author)) = &self.rationale {
            self.span
                .confide_line(attribute::DECISION_RATIONALE, Some(line));
            self.span.confide(
                attribute::RATIONALE_AUTHOR,
                (*author == Author::Model).then_some("model"),
            );
        }
        self.span
            .set(attribute::CONSUMED, texts(&*self.frame.consumed.lock()));
        Choice { id, ranked }
    }
}
