//! Readers for other tools' file formats, which are called *forms* here. Each reader converts its
//! form to OTLP, for the dialects to read.

mod atif;
mod cloudwatch;
mod fields;
mod langfuse;
mod langsmith;
mod mlflow;
mod openai_agents;
mod phoenix;
mod session_file;
mod span_dump;
mod swe_agent;
mod trajectory;
mod zipkin;

use untaken_dialects::session_file::SessionFile;

use super::sink::{Form, FormError};

/// A new reader of each form. The first that recognises an item gets it.
pub(super) fn new_readers() -> Vec<Box<dyn Form>> {
    vec![
        Box::<SessionFile>::default(),
        Box::new(langfuse::LangfuseTraces),
        Box::new(langfuse::LangfuseObservations),
        Box::<langsmith::LangSmithRuns>::default(),
        Box::new(mlflow::MlflowTraces),
        Box::new(phoenix::PhoenixSpans),
        Box::<openai_agents::AgentsSdkSpans>::default(),
        Box::new(atif::AtifTrajectories),
        Box::new(swe_agent::SweAgentTrajectories),
        Box::new(zipkin::ZipkinSpans),
        Box::new(cloudwatch::CloudWatchEvents),
        Box::new(span_dump::SpanDump),
        Box::new(span_dump::LogDump),
    ]
}
