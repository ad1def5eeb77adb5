//! What the tracing platforms have in common. Each records a step of an app as a kind, an input, an
//! output and some metadata. A platform's dialect finds those four, and this module reads them.

use untaken_model::Role;
use untaken_privacy::Raw;

use super::{langchain, langgraph_resume};
use crate::documents::{DocumentStep, DocumentStepKind, read_documents};
use crate::model_bodies::{read_request, read_response};
use crate::span_reader::SpanReader;
use crate::tool_values::unwrap_arguments;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StepKind {
    Model,
    Tool,
    Agent,
    Retriever,
    Embedding,
    Reranker,
    Guardrail,
    Evaluator,
    /// The framework reads or writes the agent's memory.
    Memory,
    /// A function of the app or a node of a graph, which only groups other steps.
    Chain,
    /// A step that is understood and of no interest, such as a parser.
    Other,
}

pub(super) struct Step<'a> {
    /// `None` if the platform has a kind that this release does not know.
    pub(super) kind: Option<StepKind>,
    pub(super) name: Raw<'a>,
    pub(super) input: Raw<'a>,
    pub(super) output: Raw<'a>,
    /// A map. In a LangChain app, this is LangChain's metadata.
    pub(super) metadata: Raw<'a>,
}

pub(super) fn read_step<'a>(span: &mut SpanReader<'a>, step: &Step<'a>) {
    read_metadata(span, step.metadata);
    let Some(kind) = step.kind else {
        return;
    };
    span.suggest_role(role_of_step(kind, step));
    span.facts.model.is_embedding |= kind == StepKind::Embedding;

    match span.role {
        Some(Role::Model) => {
            read_request(span, step.input);
            read_response(span, step.output);
        }
        Some(Role::Tool) => read_tool_call(span, step),
        Some(Role::Agent) => read_agent(span, step),
        Some(Role::Observation) => read_retrieval(span, step),
        _ => {}
    }
    match kind {
        StepKind::Agent | StepKind::Chain => read_entry_point(span, step),
        StepKind::Reranker => read_reranker(span, step),
        StepKind::Guardrail => span.report_guardrail(step.output),
        StepKind::Evaluator => span.report_evaluator(step.output),
        StepKind::Memory => span.facts.tool.is_memory = true,
        StepKind::Model
        | StepKind::Tool
        | StepKind::Retriever
        | StepKind::Embedding
        | StepKind::Other => {}
    }
}

fn role_of_step(kind: StepKind, step: &Step<'_>) -> Role {
    let node = step.metadata.get("langgraph_node");
    let integration = step.metadata.get("ls_integration");
    let is_whole_graph = node.is_null()
        && integration
            .among(&["langgraph", "langchain_create_agent", "deepagents"])
            .is_some();
    match kind {
        StepKind::Model => Role::Model,
        StepKind::Tool | StepKind::Memory => Role::Tool,
        StepKind::Retriever | StepKind::Reranker => Role::Observation,
        // LangGraph's prebuilt agent gives this name to the node that calls the model.
        StepKind::Agent if node.is("agent") && step.name.is("agent") => Role::Other,
        StepKind::Agent => Role::Agent,
        StepKind::Chain if is_whole_graph => Role::Agent,
        StepKind::Chain
        | StepKind::Embedding
        | StepKind::Guardrail
        | StepKind::Evaluator
        | StepKind::Other => Role::Other,
    }
}

fn read_metadata<'a>(span: &mut SpanReader<'a>, metadata: Raw<'a>) {
    let facts = &mut span.facts;
    facts.user.fill(metadata.get("user_id"));
    facts
        .session
        .fill(metadata.any(&["session_id", "thread_id", "conversation_id"]));
    langchain::read_thread_and_agent(facts, metadata);
}

fn read_tool_call<'a>(span: &mut SpanReader<'a>, step: &Step<'a>) {
    let metadata = step.metadata;
    let tool = &mut span.facts.tool;
    tool.name.fill(step.name);
    tool.arguments
        .fill(unwrap_arguments(step.input, span.arena));
    tool.result.fill(step.output);
    tool.call_id.fill(metadata.get("tool_call_id"));

    // A LangChain tool that handles its own error ends with a successful status.
    tool.hides_failure |= metadata
        .any(&["ls_integration", "langgraph_node"])
        .is_some();
    langchain::read_tool_call_id(&mut span.facts, metadata);
}

fn read_agent<'a>(span: &mut SpanReader<'a>, step: &Step<'a>) {
    span.facts.agent.fill(step.name);
    span.facts.input.fill(step.input);
    span.facts.tool.result.fill(step.output);
}

fn read_retrieval<'a>(span: &mut SpanReader<'a>, step: &Step<'a>) {
    let output = step.output.json(span.arena);
    let tool = &mut span.facts.tool;
    tool.name.fill(step.name);
    tool.arguments
        .fill(unwrap_arguments(step.input, span.arena));
    tool.result.fill(output.get("documents").or(output));
}

/// The reranker's output is read as any observation's is.
fn read_reranker<'a>(span: &mut SpanReader<'a>, step: &Step<'a>) {
    let input = step.input.json(span.arena);
    *span.document_step() = DocumentStep {
        kind: DocumentStepKind::Rerank,
        query: input.get("query"),
        input: read_documents(input, span.arena),
        output: None,
        top_k: input.any(&["top_k", "top_n"]).integer(),
    };
}

/// Reads what the step through which an app is called says about the whole run.
fn read_entry_point<'a>(span: &mut SpanReader<'a>, step: &Step<'a>) {
    let facts = &mut span.facts;
    if facts.resume.is_none() {
        facts.resume = langgraph_resume::read_answer(step.input, span.arena);
    }
    // A name with a space is not a function's, and may have been put together from a user's data.
    if facts.parent.is_none() && !step.name.contains(" ") {
        facts.workflow.fill(step.name);
    }
}
