import { Boundary } from "../boundary.js";
import { Place } from "../context/place.js";
import { startStep, type Scope } from "../context/scope.js";
import type { Item } from "../delivery/item.js";
import type { Question } from "../replay/protocol.js";
import type { Step } from "../tracing/step.js";
import type { DecisionKind, Picker } from "../vocabulary.js";
import { toWire, type Entry, type WireCandidates } from "./candidates.js";

const CANDIDATES = "untaken.decision.candidates";

export interface DecisionRef {
  readonly id: string;
  /** Its step, and then its item in the queue, if it was made in this process. */
  queued?: Pick<Item, "isConsequential"> | undefined;
}

export interface EnvelopeOptions {
  /** What is being chosen. Defaults to `tool`. */
  kind?: DecisionKind | undefined;
  /** One line that names the discriminating fact. */
  rationale?: string | undefined;
  /** What the agent saw. `untaken show RUN --state REF` prints it. */
  state?: unknown;
  /** One line on what the agent knew. */
  stateSummary?: string | undefined;
  /** The app's own reference to the state, in place of `state`. */
  stateRef?: string | undefined;
  /** The model that chose. */
  model?: string | undefined;
}

/** A decision that is being made. */
export class Envelope {
  readonly site: string;
  readonly step: Step;
  readonly boundary: Boundary;
  readonly ref: DecisionRef;
  consumed: string[] | undefined;
  /** The latest model call inside it, whose payload holds what the model saw. */
  modelCall: { readonly id: string; readonly model: string } | undefined;

  constructor(
    private readonly outer: Scope,
    name: string,
    private readonly picker: Picker,
    private readonly options: EnvelopeOptions,
    private readonly entries: readonly Entry<unknown>[],
  ) {
    this.site = outer.place.next(name);
    this.boundary = new Boundary(outer, this.site);
    this.step = startStep(outer, "decision", `decide ${name}`, this.site)
      .show("untaken.decision.name", name)
      .show("untaken.decision.kind", options.kind ?? "tool")
      .show("untaken.decision.picker", picker)
      .show("untaken.iteration", outer.agent.nextIteration())
      .keepLine("untaken.state.summary", options.stateSummary)
      .keepJson("untaken.state", options.state);
    this.step.onAbandon = () => this.close();
    this.ref = { id: this.step.id, queued: this.step };
    this.consumed = outer.agent.takeConsumed();
  }

  /** The scope of a chooser or a model call inside it. */
  inside(): Scope {
    return { ...this.outer, span: this.step.span, place: new Place(this.site), envelope: this };
  }

  governedBy(version: string | undefined, observeOnly = false): this {
    this.step.show("untaken.policy.version", version).show("untaken.policy.mode", observeOnly ? "observe" : undefined);
    return this;
  }

  /** With the entries as they are now selected. */
  question(): Question {
    return { kind: "decision", picker: this.picker, candidates: this.#toWire().raw };
  }

  fail(error: unknown): void {
    this.boundary.fail(error);
    if (!this.step.isEnded) this.step.fail(error);
    this.close();
  }

  /** Records the entries as they are now selected. */
  close(rationale = this.options.rationale): void {
    const { step, options, modelCall } = this;
    if (step.isEnded) return;
    const { raw, masked, isCut } = this.#toWire();
    if (isCut) step.markCut(CANDIDATES);
    this.ref.queued = step
      .showJson(CANDIDATES, masked ?? raw)
      .keepUnmasked(CANDIDATES, masked && raw)
      .keepLine("untaken.decision.rationale", rationale)
      .show("untaken.state.ref", options.stateRef ?? (options.state === undefined ? modelCall?.id : step.id))
      .show("gen_ai.request.model", options.model ?? modelCall?.model)
      .show("untaken.consumed", this.consumed)
      .end();

    const { decisions } = this.outer.agent;
    if (decisions.size > 0) for (const { name } of this.entries) decisions.delete(name);
    for (const { name, selected } of this.entries) if (selected) decisions.set(name, this.ref);
  }

  #toWire(): WireCandidates {
    return toWire(this.entries, this.picker === "model" ? "not_chosen" : "outranked");
  }
}
