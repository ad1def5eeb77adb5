/** Records one decision: its candidates, which were selected, and what the agent knew. */

import { startSpan, type RunContext } from "../context/run-context.js";
import { SiteCounter } from "../context/site-counter.js";
import { Boundary } from "../replay/boundary.js";
import type { Question } from "../replay/protocol.js";
import type { SpanRecorder } from "../tracing/span-recorder.js";
import type { DecisionKind, Picker } from "../vocabulary.js";
import { toCandidateRecords, type CandidateRecords } from "./candidate-records.js";
import type { RankedCandidate } from "./candidates.js";
import type { DecisionRef } from "./decision-ref.js";

const CANDIDATES_KEY = "untaken.decision.candidates";

/** What is recorded with a decision, apart from its candidates. */
export interface EnvelopeOptions {
  /** What is being chosen. Defaults to `tool`. */
  kind?: DecisionKind | undefined;
  /** One line that states the fact which decided the choice. */
  rationale?: string | undefined;
  /** What the agent knew when it decided. `untaken show RUN --state REF` prints it. */
  state?: unknown;
  /** One line that summarises what the agent knew. */
  stateSummary?: string | undefined;
  /** Your own reference to the state, such as a key in your database. Use it instead of `state`. */
  stateRef?: string | undefined;
  /** The name of the model that made the choice. */
  model?: string | undefined;
}

/** A decision that has started. The caller marks the selected candidates, and then calls `end`. */
export class OpenDecision {
  readonly boundary: Boundary;
  readonly ref: DecisionRef;
  /** The spans of the observations and tool results that this decision uses. */
  consumedSpanIds: string[] | undefined;
  /** The latest model call inside this decision. Its payload holds what the model saw. */
  latestModelCall: { readonly spanId: string; readonly model: string } | undefined;

  readonly #site: string;
  readonly #recorder: SpanRecorder;

  constructor(
    private readonly outerContext: RunContext,
    name: string,
    private readonly picker: Picker,
    private readonly options: EnvelopeOptions,
    private readonly candidates: readonly RankedCandidate[],
  ) {
    const { agent } = outerContext;
    this.#site = outerContext.sites.next(name);
    this.boundary = new Boundary(agent.runId, this.#site);
    this.#recorder = startSpan(outerContext, "decision", `decide ${name}`, this.#site)
      .setAttribute("untaken.decision.name", name)
      .setAttribute("untaken.decision.kind", options.kind ?? "tool")
      .setAttribute("untaken.decision.picker", picker)
      .setAttribute("untaken.iteration", agent.nextIteration())
      .setPayloadLine("untaken.state.summary", options.stateSummary)
      .setPayloadJson("untaken.state", options.state);
    this.#recorder.onAbandon = () => this.end();
    this.ref = { id: this.#recorder.id, localRecord: this.#recorder };
    this.consumedSpanIds = agent.takeConsumedSpanIds();
  }

  get isEnded(): boolean {
    return this.#recorder.isEnded;
  }

  /** The run context for a chooser or a model call inside this decision. */
  createInnerContext(): RunContext {
    return { ...this.outerContext, span: this.#recorder.span, sites: new SiteCounter(this.#site), decision: this };
  }

  /** Records which version of the policy applied, and whether it was only observed. */
  recordPolicy(version: string | undefined, observeOnly?: boolean): void {
    this.#recorder
      .setAttribute("untaken.policy.version", version)
      .setAttribute("untaken.policy.mode", observeOnly ? "observe" : undefined);
  }

  /** The question for the replay engine, with the candidates as they are currently selected. */
  buildReplayQuestion(): Question {
    return { kind: "decision", picker: this.picker, candidates: this.#toCandidateRecords().raw };
  }

  fail(error: unknown): void {
    this.boundary.reportFailure(error);
    if (!this.isEnded) this.#recorder.setError(error);
    this.end();
  }

  /** Records the decision, with the candidates as they are currently selected. Later calls do nothing. */
  end(rationale = this.options.rationale): void {
    if (this.isEnded) return;

    const { raw, redacted, isCut } = this.#toCandidateRecords();
    if (isCut) this.#recorder.markCut(CANDIDATES_KEY);
    this.#recorder.setJsonAttribute(CANDIDATES_KEY, redacted ?? raw);
    if (redacted) this.#recorder.setPayloadUnredactedList(CANDIDATES_KEY, raw);

    this.#recorder
      .setPayloadLine("untaken.decision.rationale", rationale)
      .setAttribute("untaken.state.ref", this.options.stateRef ?? this.#spanIdHoldingState())
      .setAttribute("gen_ai.request.model", this.options.model ?? this.latestModelCall?.model)
      .setAttribute("untaken.consumed", this.consumedSpanIds);
    this.ref.localRecord = this.#recorder.end();
    this.#rememberSelection();
  }

  /** The state is in this decision's own payload if the app passed one, and otherwise in the model call's payload. */
  #spanIdHoldingState(): string | undefined {
    return this.options.state === undefined ? this.latestModelCall?.spanId : this.#recorder.id;
  }

  /** Lets later actions find this decision by their names. It replaces earlier decisions about the same candidates. */
  #rememberSelection(): void {
    const { decisionsBySelection } = this.outerContext.agent;
    if (decisionsBySelection.size > 0) {
      for (const candidate of this.candidates) decisionsBySelection.delete(candidate.name);
    }
    for (const candidate of this.candidates) {
      if (candidate.selected) decisionsBySelection.set(candidate.name, this.ref);
    }
  }

  #toCandidateRecords(): CandidateRecords {
    return toCandidateRecords(this.candidates, this.picker === "model" ? "not_chosen" : "outranked");
  }
}
