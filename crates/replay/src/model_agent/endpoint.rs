//! The one endpoint to which an experiment sends prompts, and the limits on what it is sent.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use parking_lot::Mutex;
use untaken_conversation::{Message, Prompt};
use untaken_providers::{CallError, Client, Completion, Request, Usage};

use super::tokens::TokenCount;
use crate::error::{InputError, MeasurementError, ReplayError};
use crate::reasons::UnsupportedReason;

/// The name that is sent if the record has none. A local server usually ignores it.
const UNNAMED_MODEL: &str = "default";
/// After this many failures in a row, the endpoint is taken to be down and is left alone.
const MAX_FAILURES_IN_A_ROW: u32 = 8;

pub struct CallLimits {
    /// Each retry counts as a call.
    pub calls: u32,
    /// No call begins once the provider has counted this many tokens.
    pub tokens: u64,
    /// How many calls may be under way at once.
    pub concurrency: usize,
    /// Setting this ends the calls that are under way, and no other begins.
    pub interrupted: Arc<AtomicBool>,
}

/// Where the user sets an endpoint's key, its name for the model and its API, for an error's advice.
pub struct SettingNames {
    pub key: String,
    pub model_name: String,
    pub api: String,
}

/// It may be shared by several threads, and by the experiments on several runs.
pub struct ModelEndpoint {
    client: Client,
    host: String,
    has_key: bool,
    settings: SettingNames,
    limits: CallLimits,
    calls_sent: AtomicU32,
    input_tokens: AtomicU64,
    output_tokens: AtomicU64,
    failures_in_a_row: AtomicU32,
    /// It is locked during the first call of each model, so that this call goes alone.
    first_calls: Mutex<FirstCalls>,
}

#[derive(Default)]
struct FirstCalls {
    /// The models that have answered.
    models: BTreeSet<Option<String>>,
    /// The parameters of those first calls that the API does not take.
    omitted_parameters: BTreeSet<String>,
    /// How a model's first call failed. Nothing is sent after that.
    failure: Option<FirstFailure>,
}

struct FirstFailure {
    error: CallError,
    is_model_named: bool,
}

pub(super) struct Reply {
    pub(super) message: Message,
    pub(super) usage: Usage,
}

pub(super) struct Sent {
    pub(super) result: Result<Reply, SendError>,
    /// How many requests went to the endpoint.
    pub(super) attempts: u32,
}

pub(super) enum SendError {
    /// The endpoint, the key or the model is wrong, so the experiment must end.
    Rejected(ReplayError),
    Undecided(UnsupportedReason),
}

impl ModelEndpoint {
    /// Sends nothing yet. `has_key` only affects the advice in an error.
    pub fn new(client: Client, has_key: bool, limits: CallLimits) -> Self {
        Self {
            host: client.host(),
            settings: SettingNames {
                key: client.api().key_variable().into(),
                model_name: "--model-name".into(),
                api: "--model-api".into(),
            },
            client,
            has_key,
            limits,
            calls_sent: AtomicU32::new(0),
            input_tokens: AtomicU64::new(0),
            output_tokens: AtomicU64::new(0),
            failures_in_a_row: AtomicU32::new(0),
            first_calls: Mutex::default(),
        }
    }

    /// For an endpoint that was not set up with the command line's flags.
    #[must_use]
    pub fn with_setting_names(self, settings: SettingNames) -> Self {
        Self { settings, ..self }
    }

    /// With its port, if the URL has one.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn max_calls(&self) -> u32 {
        self.limits.calls
    }

    pub fn calls_sent(&self) -> u32 {
        self.calls_sent.load(Relaxed)
    }

    /// As the provider has counted them.
    pub fn tokens_used(&self) -> TokenCount {
        TokenCount {
            input: self.input_tokens.load(Relaxed),
            output: self.output_tokens.load(Relaxed),
        }
    }

    pub(super) fn omitted_parameters(&self) -> BTreeSet<String> {
        self.first_calls.lock().omitted_parameters.clone()
    }

    pub(super) fn concurrency(&self) -> usize {
        self.limits.concurrency.max(1)
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.limits.interrupted.load(Relaxed)
    }

    pub(super) fn send(&self, prompt: &Prompt) -> Sent {
        let mut first_calls = self.first_calls.lock();
        if let Some(failure) = &first_calls.failure {
            return Sent::nothing(SendError::Rejected(self.explain(failure)));
        }
        if self.failures_in_a_row.load(Relaxed) >= MAX_FAILURES_IN_A_ROW {
            return Sent::nothing(SendError::Undecided(UnsupportedReason::EndpointIsDown));
        }
        if !self.try_spend_call() {
            return Sent::nothing(SendError::Undecided(UnsupportedReason::OutOfModelCalls));
        }
        if first_calls.models.contains(&prompt.model) {
            drop(first_calls);
            return self.complete(prompt).into_sent();
        }

        let call = self.complete(prompt);
        match &call.result {
            Ok(_) | Err(CallError::Unfinished { .. }) => {
                first_calls.models.insert(prompt.model.clone());
                if let Ok(request) = Request::new(self.client.api(), prompt) {
                    first_calls
                        .omitted_parameters
                        .extend(request.omitted_parameters().iter().cloned());
                }
            }
            Err(CallError::Cancelled) => {}
            Err(error) => {
                let failure = first_calls.failure.insert(FirstFailure {
                    error: error.clone(),
                    is_model_named: prompt.model.is_some(),
                });
                return Sent {
                    result: Err(SendError::Rejected(self.explain(failure))),
                    attempts: call.attempts,
                };
            }
        }
        call.into_sent()
    }

    fn try_spend_call(&self) -> bool {
        let add_one = |sent: u32| (sent < self.limits.calls).then_some(sent + 1);
        self.tokens_used().total() < self.limits.tokens
            && self
                .calls_sent
                .fetch_update(Relaxed, Relaxed, add_one)
                .is_ok()
    }

    /// The first attempt must have been paid for.
    fn complete(&self, prompt: &Prompt) -> Call {
        let mut named_prompt = None;
        if prompt.model.is_none() {
            named_prompt.insert(prompt.clone()).model = Some(UNNAMED_MODEL.into());
        }
        let mut attempts = 1;
        let mut may_retry = || {
            let is_allowed = self.try_spend_call();
            attempts += u32::from(is_allowed);
            is_allowed
        };
        let result = self.client.complete_within_budget(
            named_prompt.as_ref().unwrap_or(prompt),
            &|| self.is_interrupted(),
            &mut may_retry,
        );

        let usage = match &result {
            Ok(completion) => completion.usage,
            Err(error) => error.usage(),
        };
        self.input_tokens.fetch_add(usage.input, Relaxed);
        self.output_tokens.fetch_add(usage.output, Relaxed);
        match &result {
            // These are about one prompt, and show that the endpoint is up.
            Ok(_) | Err(CallError::Unfinished { .. } | CallError::Rejected { .. }) => {
                self.failures_in_a_row.store(0, Relaxed);
            }
            Err(_) => _ = self.failures_in_a_row.fetch_add(1, Relaxed),
        }
        Call { result, attempts }
    }

    fn explain(&self, failure: &FirstFailure) -> ReplayError {
        const UNAUTHORIZED: u16 = 401;
        let host = self.host.clone();
        let message = failure.error.to_string();
        let SettingNames {
            key,
            model_name,
            api,
        } = &self.settings;
        let hint = match &failure.error {
            CallError::Denied {
                status: UNAUTHORIZED,
                ..
            } => {
                let state = if self.has_key {
                    ""
                } else {
                    ", which is not set"
                };
                format!("\nThe key comes from {key}{state}")
            }
            CallError::Denied { .. } | CallError::Rejected { .. } if !failure.is_model_named => {
                format!("\nThe run does not name its model; give {model_name}")
            }
            CallError::Denied { .. } | CallError::Rejected { .. } => {
                format!("\nIf the endpoint knows the model by another name, give {model_name}")
            }
            CallError::OtherApi(_) => format!("\nName its API with {api}"),
            error if error.is_fatal() && !matches!(error, CallError::Unreachable(_)) => {
                String::new()
            }
            _ => return MeasurementError::EndpointFailed { host, message }.into(),
        };
        InputError::EndpointRefused {
            host,
            message,
            hint,
        }
        .into()
    }
}

struct Call {
    result: Result<Completion, CallError>,
    attempts: u32,
}

impl Call {
    fn into_sent(self) -> Sent {
        let result = match self.result {
            Ok(completion) => Ok(Reply {
                message: completion.message,
                usage: completion.usage,
            }),
            Err(error) => Err(SendError::Undecided(UnsupportedReason::ModelCallFailed {
                message: error.to_string(),
            })),
        };
        Sent {
            result,
            attempts: self.attempts,
        }
    }
}

impl Sent {
    fn nothing(error: SendError) -> Self {
        Self {
            result: Err(error),
            attempts: 0,
        }
    }
}

impl Reply {
    pub(super) fn without_usage(message: Message) -> Self {
        Self {
            message,
            usage: Usage::default(),
        }
    }
}
