/** The public interface of the `untaken` package. The adapters have entry points of their own. */

export { flush, init } from "./lifecycle.js";
export type { InitOptions } from "./delivery/settings.js";

export { iteration, outcome, workflow, type WorkflowOptions } from "./run/workflow.js";
export { resume, type ResumeOptions } from "./run/resume.js";

export { Policy, type PolicyVerdict } from "./policy/policy.js";
export { PolicyError } from "./policy/error.js";

export { decide, recordDecision } from "./decision/decide.js";
export type { DecideOptions, Picked, RecordOptions, RoutedCandidate } from "./decision/decide.js";
export type { Candidate } from "./decision/candidates.js";
export type { Choice, Rejection } from "./decision/choice.js";

export { annotate, recover, tool } from "./action/tool.js";
export { ApprovalRequired, Denied } from "./action/errors.js";
export type { Annotation } from "./action/action.js";
export type { Answer, ApprovalRequest, Ask } from "./action/approval-types.js";
export type { Check, ToolOptions, Verdict } from "./action/options.js";

export { consume, observe, type ObserveOptions } from "./observation.js";
export { retrieve, type RetrieveOptions } from "./retrieval.js";
export type { DocumentFields } from "./values/documents.js";
export { callModel, type CallModelOptions, type ModelSettings } from "./model/call-model.js";
export { now, random } from "./draws.js";

export { isReplay } from "./replay/protocol.js";
export { Stopped } from "./replay/rollout.js";

export { activate, bind, environ, fetch, inject, logFields, runId, type Carrier } from "./context/propagation.js";

export type { DecisionKind, Effect, ErrorClass, PolicyOutcome, RejectionReason, Status } from "./vocabulary.js";
