//! The application layer: everything that a user can ask of a store.
//!
//! Each request, whether it reads or writes, is one type that implements [`Operation`], and
//! [`Service::execute`] carries it out. A command, an API route, a page and an MCP tool only build
//! an operation and present its response, so they cannot disagree. Nothing here knows of HTTP.
//!
//! Ingest and the server's upkeep are blocking methods of [`Service`] and not operations, because
//! their callers choose the thread that they run on and limit how many run at once.
//!
//! The doc comments and schema names of the `JsonSchema` types are published in `/openapi.json`.

mod caller;
mod failure;
mod ingest;
mod jobs;
mod models;
mod operations;
mod service;
mod upkeep;

pub use self::caller::Caller;
pub use self::failure::{Failure, FailureKind};
pub use self::ingest::ImportReport;
pub use self::models::{EndpointConfig, Models};
pub use self::operations::admin::{Backup, Repair, RotateKey};
pub use self::operations::cohorts::CohortRequest;
pub use self::operations::conversation::uncut::{GetUncutConversation, UncutConversation};
pub use self::operations::conversation::{
    ConversationOptions, ConversationReading, GetConversation, HasConversation,
};
pub use self::operations::doctor::{Diagnosis, DoctorRequest};
pub use self::operations::erase::Erase;
pub use self::operations::evidence::{ColdRuns, Export, Restore, Verify};
pub use self::operations::exchanges::GetExchanges;
pub use self::operations::experiments::{
    CancelExperiment, GetChangeableParts, GetExperiment, ListExperiments, ListModels,
    PlanExperiment, StartExperiment,
};
pub use self::operations::explain::ExplainRuns;
pub use self::operations::export_otlp::ExportOtlp;
pub use self::operations::findings::{FindingWithRuns, GetFinding, ListFindings, SetFindingState};
pub use self::operations::gate::GateRequest;
pub use self::operations::gate_draft::DraftGate;
pub use self::operations::lists::{
    CountRuns, FindNeighbour, GetOverview, ListConversations, ListFilterNames, ListRuns,
    ListWorkflows, PageOfConversations, PageOfOverview, PageOfRuns,
};
pub use self::operations::maintain::{Maintain, MaintenanceReport, TenantUpkeep};
pub use self::operations::missing_turns::MayLackEarlierTurn;
pub use self::operations::model_sends::NoteModelSend;
pub use self::operations::notes::{AddNote, AddNotes, InvalidNote, NotesReport, UnmatchedNote};
pub use self::operations::payloads::{
    FixtureOptions, GetFixture, GetPayloads, GetRunWithPayloads, RunWithPayloads,
};
pub use self::operations::retention::{
    CountRecords, ListPins, PinRequest, RetentionRequest, Unpin,
};
pub use self::operations::run_findings::{CountCheckedRuns, GetFindingCaveats, ListFindingsOfRun};
pub use self::operations::runs::{DiffRuns, FindRun, GetRun, GetRunPair, GetRuns, RunComparison};
pub use self::operations::sample::SampleRuns;
pub use self::operations::search::{
    FindNeighbourWithText, GetFirstWords, SearchEvent, SearchEvents, SearchText,
};
pub use self::operations::selection::RunSelection;
pub use self::operations::sql::{RowStream, SqlSheet, SqlStream, Statement, may_read_findings};
pub use self::operations::tokens::{CreatedToken, ListTokens, MakeToken, RevokeToken};
pub use self::operations::whatif::{DraftPolicy, WhatIfRequest};
pub use self::service::{JsonOperation, Operation, Service, now};
