//! The table of the API's routes, in the order in which `/openapi.json` lists them.

use axum::routing;
use schemars::SchemaGenerator;
use serde_json::{Map, Value};
use untaken_findings::{Finding, FindingCaveats};
use untaken_model::Run;
use untaken_reports::overview::{NamedMetrics, OverviewWindow, WorkflowOverview};
use untaken_reports::{Conversation, ListTotals, ListedRun, RunFilter};
use untaken_service::{
    AddNote, AddNotes, Backup, CancelExperiment, CohortRequest, ConversationOptions,
    ConversationReading, CountCheckedRuns, CountRuns, DiffRuns, DoctorRequest, DraftGate, Erase,
    ExplainRuns, Export, ExportOtlp, FindingWithRuns, FixtureOptions, GateRequest, GetConversation,
    GetExchanges, GetExperiment, GetFinding, GetFindingCaveats, GetFixture, GetOverview,
    GetPayloads, GetRun, GetRuns, HasConversation, ImportReport, ListConversations, ListFindings,
    ListModels, ListPins, ListRuns, ListTokens, ListWorkflows, Maintain, MakeToken,
    MayLackEarlierTurn, NoteModelSend, Operation, PinRequest, PlanExperiment, Repair, Restore,
    RetentionRequest, RevokeToken, RotateKey, RunComparison, SampleRuns, SearchEvent, SearchText,
    SetFindingState, SqlStream, StartExperiment, Statement, Unpin, Verify, WhatIfRequest,
};
use untaken_store::Scope;

use super::route::{Input, JSON, Route};
use super::{handlers, import, search, sql};

/// An answer whose fields the document does not describe.
type AnyObject = Map<String, Value>;

pub(crate) fn all_routes() -> Vec<Route> {
    let mut routes = get_routes();
    routes.push(search_route());
    routes.push(sql_route());
    routes.push(import_route());
    routes.extend(post_routes());
    routes
}

fn get_routes() -> Vec<Route> {
    vec![
        Route::get::<ListFindings, ListFindings, Vec<Finding>, _>(
            "findings",
            "List findings: open ones first, then by rank and by their number of runs",
            handlers::execute_query::<ListFindings>,
        ),
        Route::get::<GetFinding, handlers::PageOfFinding, FindingWithRuns, _>(
            "findings/{id}",
            "One finding, with a page of its runs",
            handlers::get_finding,
        ),
        Route::get::<CountCheckedRuns, CountCheckedRuns, u64, _>(
            "checked-runs",
            "Count the runs that signals have looked at",
            handlers::execute_query::<CountCheckedRuns>,
        ),
        Route::get::<GetFindingCaveats, GetFindingCaveats, FindingCaveats, _>(
            "finding-caveats",
            "Why the findings may show less than the stored runs hold",
            handlers::execute_query::<GetFindingCaveats>,
        ),
        Route::get::<ListRuns, RunFilter, Vec<ListedRun>, _>(
            "runs",
            "List runs, newest first",
            handlers::list_runs,
        ),
        Route::get::<GetRun, (), Run, _>(
            "runs/{id}",
            "One run, with all of its rows",
            handlers::get_run,
        ),
        Route::get::<GetPayloads, (), AnyObject, _>(
            "runs/{id}/raw",
            "A run's spans and log records, as they were sent",
            handlers::get_payloads,
        ),
        Route::get::<GetConversation, ConversationOptions, ConversationReading, _>(
            "runs/{id}/conversation",
            "What was said and done in a run or its session, with the real values",
            handlers::get_conversation,
        ),
        Route::get::<HasConversation, (), bool, _>(
            "runs/{id}/conversation/exists",
            "Whether a run's payloads are kept, and have any content",
            handlers::has_conversation,
        ),
        Route::get::<MayLackEarlierTurn, (), bool, _>(
            "runs/{id}/may-lack-earlier-turn",
            "Whether a turn before this run may have been sampled out, expired, erased or lost",
            handlers::may_lack_earlier_turn,
        ),
        Route::get::<GetFixture, FixtureOptions, AnyObject, _>(
            "runs/{id}/fixture",
            "A run as a file for `replay` and `blame`",
            handlers::get_fixture,
        ),
        Route::get::<DiffRuns, (), RunComparison, _>(
            "runs/{id}/diff/{other}",
            "Two runs, step by step and by their writes",
            handlers::diff_runs,
        ),
        Route::get::<ListConversations, RunFilter, Vec<Conversation>, _>(
            "conversations",
            "List conversations, latest first",
            handlers::list_conversations,
        ),
        Route::get::<CountRuns, RunFilter, ListTotals, _>(
            "totals",
            "Count the runs, conversations and calls that pass a filter",
            handlers::count_runs,
        ),
        Route::get::<ListWorkflows, OverviewWindow, Vec<NamedMetrics>, _>(
            "workflows",
            "The totals of each workflow",
            handlers::list_workflows,
        ),
        Route::get::<GetOverview, OverviewWindow, WorkflowOverview, _>(
            "overview",
            "A workflow's trends, routes and limits",
            handlers::get_overview,
        ),
    ]
}

fn search_route() -> Route {
    Route {
        operation_name: Some(SearchText::NAME),
        path: "search",
        scope: SearchText::SCOPE,
        summary: "Find runs by their words, newest first. Each line of the answer is one event",
        input: Input::Json(SchemaGenerator::subschema_for::<SearchText>),
        response: SchemaGenerator::subschema_for::<SearchEvent>,
        response_type: search::JSON_LINES,
        handler: routing::post(search::search_text),
    }
}

fn sql_route() -> Route {
    Route {
        operation_name: Some(SqlStream::NAME),
        path: "sql",
        scope: SqlStream::SCOPE,
        summary: "Run one statement that reads",
        input: Input::Json(SchemaGenerator::subschema_for::<Statement>),
        response: SchemaGenerator::subschema_for::<Vec<AnyObject>>,
        response_type: JSON,
        handler: routing::post(sql::execute_sql),
    }
}

fn import_route() -> Route {
    Route {
        operation_name: None,
        path: "import",
        scope: Scope::Ingest,
        summary: "Store a file of OTLP, another tool's export, or chat transcripts",
        input: Input::File(SchemaGenerator::subschema_for::<import::ImportOptions>),
        response: SchemaGenerator::subschema_for::<ImportReport>,
        response_type: JSON,
        handler: routing::post(import::import),
    }
}

/// Some hundreds of thousands of notes.
const MAX_NOTES_BYTES: usize = 32 << 20;

fn post_routes() -> Vec<Route> {
    vec![
        Route::post::<AddNote>("notes", "Leave a note or a score on a run or a step"),
        Route::post::<AddNotes>(
            "notes/bulk",
            "Leave many notes, on runs or on whole sessions",
        )
        .with_body_limit(MAX_NOTES_BYTES),
        Route::post::<GetExchanges>(
            "exchanges",
            "What a run's model calls were sent, and what they answered",
        ),
        Route::post::<NoteModelSend>(
            "model-sends",
            "Note in the ledger that the prompts of some runs are about to go to a model",
        ),
        Route::post::<ListModels>("models", "List the endpoints that experiments may use"),
        Route::post::<PlanExperiment>(
            "experiments/plan",
            "What an experiment would send, and what that may cost. Nothing is sent",
        ),
        Route::post::<StartExperiment>(
            "experiments/start",
            "Start an experiment in the background",
        ),
        Route::post::<GetExperiment>(
            "experiments/status",
            "An experiment's progress, or its report",
        ),
        Route::post::<CancelExperiment>(
            "experiments/cancel",
            "Stop an experiment, and keep what it has measured",
        ),
        Route::post::<WhatIfRequest>(
            "whatif",
            "Find the stored decisions that a different policy would change",
        ),
        Route::post::<GateRequest>("gate", "Check stored runs against rules"),
        Route::post::<DraftGate>(
            "gate/draft",
            "Make regression cases from a finding or from selected runs, and draft their rule",
        ),
        Route::post::<SetFindingState>("finding-state", "Dismiss, resolve or reopen a finding"),
        Route::post::<SampleRuns>("sample", "Take a random sample of the selected runs"),
        Route::post::<CohortRequest>("diff", "Compare two cohorts of runs"),
        Route::post::<ExplainRuns>("explain", "Rank what sets the selected runs apart"),
        Route::post::<DoctorRequest>(
            "doctor",
            "Report what is missing from the stored runs, and how to fix it",
        ),
        Route::post::<Maintain>(
            "maintain",
            "Settle new runs, sample them, and delete what has expired",
        ),
        Route::post::<RetentionRequest>("retention", "What each tier holds, and for how long"),
        Route::post::<PinRequest>("pin", "Keep a run from expiring"),
        Route::post::<Unpin>("unpin", "Release a pin"),
        Route::post::<ListPins>("pins", "List the pins"),
        Route::post::<GetRuns>("read-runs", "Up to 200 runs, each with all of its rows"),
        Route::post::<Erase>("erase", "Erase a run, a conversation or a person"),
        Route::post::<Restore>("restore", "Refill the hot tables from the cold tier"),
        Route::post::<Export>("export", "The evidence for some runs, as a signed bundle"),
        Route::post::<ExportOtlp>("export/otlp", "The summarised spans of some runs, as OTLP"),
        Route::post::<Verify>(
            "verify",
            "Check the ledger, the files and the catalog against each other",
        ),
        Route::post::<MakeToken>("tokens/create", "Make a token"),
        Route::post::<ListTokens>("tokens", "List the tokens"),
        Route::post::<RevokeToken>("tokens/revoke", "Revoke a token"),
        Route::post::<RotateKey>(
            "rotate-key",
            "Rotate the key. Needs direct access to the data folder",
        ),
        Route::post::<Backup>(
            "backup",
            "Copy the store. Needs direct access to the data folder",
        ),
        Route::post::<Repair>(
            "repair",
            "Recover what is readable in damaged files. Needs direct access to the data folder",
        ),
    ]
}
