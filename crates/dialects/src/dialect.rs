//! The list of dialects, and the order in which they read a span.
//!
//! Every dialect reads every span, because one span may mix dialects. Each dialect takes the
//! attributes that it understands, so later dialects no longer see them. Attributes that no dialect
//! takes end up in the span's `unknown_attributes`.
//!
//! The crate's documentation says how to add a dialect.

mod adk;
mod agentcore;
mod events;
mod genai;
mod genkit;
mod laminar;
mod langchain;
mod langfuse;
mod langgraph_resume;
mod langsmith;
mod litellm;
mod logfire;
mod mcp;
mod mlflow;
mod openinference;
mod openllmetry;
mod platform;
mod pydantic;
mod spring_ai;
mod strands;
mod untaken;
mod voltagent;

use std::sync::LazyLock;

use bumpalo::Bump;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use self::Reader::{Code, Data};
use crate::coding::Agent;
use crate::facts::SpanFacts;
use crate::mapping::{MappedFacts, Mapping, Winner};
use crate::span_reader::SpanReader;

/// The built-in dialects, in the order in which they run. Those that assign facts outright come
/// first. Those that refine what `genai` has read come after it.
const DIALECTS: &[(&str, Reader)] = &[
    ("untaken", Code(untaken::read)),
    ("voltagent", Code(voltagent::read)),
    ("genkit", Code(genkit::read)),
    ("logfire", Code(logfire::read)),
    ("litellm", Code(litellm::read)),
    ("openllmetry", Code(openllmetry::read)),
    ("openinference", Code(openinference::read)),
    ("vercel", Data(include_str!("dialect/vercel.toml"))),
    ("langsmith", Code(langsmith::read)),
    ("mlflow", Code(mlflow::read)),
    ("mastra", Data(include_str!("dialect/mastra.toml"))),
    ("any_agent", Data(include_str!("dialect/any_agent.toml"))),
    ("spring_ai", Data(include_str!("dialect/spring_ai.toml"))),
    ("genai", Code(genai::read)),
    ("langfuse", Code(langfuse::read)),
    ("laminar", Code(laminar::read)),
    ("adk", Code(adk::read)),
    ("pydantic", Code(pydantic::read)),
    ("mcp", Code(mcp::read)),
    ("agentcore", Code(agentcore::read)),
    ("events", Code(events::read)),
    ("langchain", Code(langchain::read)),
];

/// Every record that a dialect reads as an interrupt must contain one of these strings.
const INTERRUPT_MARKERS: &[&str] = &["Interrupt", "ApprovalRequired", "\"approvals\""];

enum Reader {
    Code(fn(&mut SpanReader<'_>)),
    /// The text of a TOML file of `[[dialect]]` tables.
    Data(&'static str),
}

/// For each of [`DIALECTS`], its mappings. A dialect that is code has none.
static BUILT_IN_MAPPINGS: LazyLock<Vec<Vec<Mapping>>> = LazyLock::new(|| {
    DIALECTS
        .iter()
        .map(|(_, reader)| reader.parse_mappings())
        .collect()
});

impl Reader {
    #[expect(
        clippy::expect_used,
        reason = "the files are constants, which every test parses"
    )]
    fn parse_mappings(&self) -> Vec<Mapping> {
        #[derive(Deserialize)]
        struct File {
            dialect: Vec<Mapping>,
        }
        match self {
            Code(_) => Vec::new(),
            Data(text) => {
                toml::from_str::<File>(text)
                    .expect("a built-in dialect is valid")
                    .dialect
            }
        }
    }
}

/// The dialects in use: the built-in ones, and the `[[dialect]]` tables of the configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Dialects {
    configured: Vec<Mapping>,
    #[serde(skip)]
    switched_off: Option<&'static str>,
}

impl Dialects {
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        let of_spans = DIALECTS.iter().map(|&(name, _)| name);
        of_spans.chain(Agent::ALL.map(Agent::name))
    }

    /// Every built-in dialect but one. Tests use this to see what becomes of real telemetry that no
    /// dialect understands.
    pub fn all_except(name: &'static str) -> Self {
        Self {
            configured: Vec::new(),
            switched_off: Some(name),
        }
    }

    pub fn has_only_built_in(&self) -> bool {
        self.configured.is_empty()
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.switched_off != Some(name)
    }

    /// Runs every dialect on one span. What the configuration says overrides the built-in dialects.
    pub(crate) fn read_span(&self, span: &mut SpanReader<'_>) {
        events::merge_attributes_into_span(span);
        span.facts.redacted_sides = span.attributes.take_redacted();
        let configured_facts = MappedFacts::read(&self.configured, span);

        for ((name, reader), mappings) in DIALECTS.iter().zip(BUILT_IN_MAPPINGS.iter()) {
            if !self.is_on(name) {
                continue;
            }
            if let Code(read) = reader {
                read(span);
            } else if let Some(facts) = MappedFacts::read(mappings, span) {
                facts.apply(span, Winner::OtherDialect);
            }
        }
        if let Some(facts) = configured_facts {
            facts.apply(span, Winner::Mapping);
        }
    }

    /// Corrects the facts of a run's spans where a dialect spreads one call over several of them.
    /// The spans are in order of their start.
    pub(crate) fn read_across_spans<'a>(&self, spans: &mut [SpanFacts<'a>], arena: &'a Bump) {
        if self.is_on("logfire") {
            logfire::join_streamed_calls(spans);
        }
        if self.is_on("litellm") {
            litellm::complete_replies(spans, arena);
        }
        if self.is_on("voltagent") {
            voltagent::complete_loops(spans);
        }
        if self.is_on("spring_ai") {
            spring_ai::subtract_earlier_tokens(spans);
        }
    }
}

/// Tests quickly, without decoding, whether a record might say that its run paused for a person.
/// There can be false positives, but no false negatives.
pub fn may_mark_interrupt(encoded_record: &[u8]) -> bool {
    static FINDERS: LazyLock<Vec<Finder<'static>>> =
        LazyLock::new(|| INTERRUPT_MARKERS.iter().map(Finder::new).collect());
    FINDERS
        .iter()
        .any(|finder| finder.find(encoded_record).is_some())
}
