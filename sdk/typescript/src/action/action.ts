import { Boundary } from "../boundary.js";
import { Place } from "../context/place.js";
import { contextUnder, enter, startStep, type Scope } from "../context/scope.js";
import type { DecisionRef } from "../decision/envelope.js";
import { toToolError } from "../replay/faults.js";
import type { Question } from "../replay/protocol.js";
import { settle, type Awaitable } from "../settle.js";
import { Step } from "../tracing/step.js";
import { fieldAt, idsIn, type Fields } from "../values/fields.js";
import { mask, maskArguments } from "../values/mask.js";
import type { Status } from "../vocabulary.js";
import { warn } from "../warn.js";
import { obstacle, type Clearance } from "./clearance.js";
import { classify } from "./error-class.js";
import { ApprovalRequired, Denied } from "./errors.js";
import type { Call } from "./options.js";

const ARGUMENTS = "gen_ai.tool.call.arguments";
const CHECKS = "untaken.policy.checks";

export interface Annotation {
  /** One line on what came back. */
  summary?: string | undefined;
  /** The records touched, each as `system:id`. */
  entities?: readonly string[] | undefined;
  mutationId?: string | undefined;
  /** For a tool that reports a failure, or half a success, without throwing. */
  status?: Status | undefined;
}

/** One attempt to use a tool, from its clearance to its result. */
export class Action {
  consumed: string[] | undefined;
  /** Set by an adapter. Takes over a `tool()` call that is this same call, and gives the arguments to run with. */
  absorb: ((call: Call) => Awaitable<Fields> | undefined) | undefined;
  readonly #step: Step;
  readonly #boundary: Boundary;
  readonly #decision: DecisionRef | undefined;
  readonly #planIndex: number;
  #annotation: Annotation = {};
  #entities: string[] = [];
  #stop: { error: unknown } | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly site: string,
    private clearance: Clearance,
    decision?: DecisionRef,
  ) {
    const { agent } = scope;
    const { name, id, rationale } = clearance.call;
    this.#boundary = new Boundary(scope, site);
    this.#decision = decision ?? agent.decisions.get(name) ?? scope.choice;
    this.#planIndex = scope.action ? -1 : agent.plan.take(name);
    this.consumed = agent.takeConsumed();
    this.#step = startStep(scope, "action", `execute_tool ${name}`, site)
      .show("gen_ai.operation.name", "execute_tool")
      .show("gen_ai.tool.name", name)
      .show("gen_ai.tool.call.id", id)
      .show("untaken.plan.position", scope.action ? undefined : agent.plan.position(this.#planIndex))
      .show("untaken.decision.span", this.#decision?.id)
      .show("untaken.recovers", agent.recovers)
      .keepLine("untaken.decision.rationale", rationale)
      .keepLine("untaken.rationale.author", rationale === undefined ? undefined : "model");
    agent.recovers = undefined;
    this.#step.onAbandon = () => this.#end("unknown");
    this.#describe();
  }

  get isEnded(): boolean {
    return this.#step.isEnded;
  }

  /** Runs the tool, or throws `Denied`. */
  run<T>(fn: (args: Fields) => T): T {
    const { options, arguments: args } = this.clearance.call;
    const { simulator, errors } = options;
    const question = () => this.#question();
    return settle(
      () => {
        if (obstacle(this.clearance) !== undefined) this.#boundary.report(question);
        this.#enforce();
        return this.#boundary.cross(question, {
          live: () => this.#upstream(() => fn(args)),
          simulate: simulator && (() => this.#upstream(() => simulator(args as never) as T)),
          raise: (fault) => toToolError(fault, errors),
        });
      },
      (result) => this.#succeed(result),
      (error) => this.#fail(error),
    );
  }

  /** Records a call that will not run. */
  skip(): void {
    this.#step.show("untaken.error.class", "policy");
    this.#end("skipped");
  }

  /** Replaces the clearance of a running action with a fuller one, and throws if that stops it. */
  reclear(clearance: Clearance): void {
    this.clearance = clearance;
    this.#describe();
    this.#enforce();
  }

  annotate(annotation: Annotation): void {
    const entities = [...(this.#annotation.entities ?? []), ...(annotation.entities ?? [])];
    this.#annotation = { ...this.#annotation, ...annotation, entities };
  }

  #question(): Question {
    const { call, ruling } = this.clearance;
    const { effect = "unknown", simulator, subagent = false } = call.options;
    return {
      kind: "tool",
      arguments: call.arguments,
      effect,
      outcome: ruling?.outcome,
      denied: obstacle(this.clearance) !== undefined,
      simulated: simulator !== undefined,
      subagent,
    };
  }

  #enforce(): void {
    const why = obstacle(this.clearance);
    if (why === undefined) return;
    this.#stop = this.clearance.ruling?.failure ?? { error: new Denied(this.clearance.call.name, why) };
    throw this.#stop.error;
  }

  /** Written before the tool runs, since the tool may change its arguments. */
  #describe(): void {
    const { call, proposed, ruling, approval, observeOnly } = this.clearance;
    const { effect = "unknown", safe } = call.options;
    const step = this.#step;
    step.isConsequential = effect !== "read" || (ruling?.outcome ?? "allow") !== "allow" || approval !== undefined;
    if (step.isConsequential && this.#decision?.queued) this.#decision.queued.isConsequential = true;
    this.#entities = this.#entitiesIn(call.arguments);
    step
      .show("untaken.effect", effect)
      .show("untaken.safe", safe)
      .show("untaken.approval.ref", approval?.ref)
      .showJson(ARGUMENTS, maskArguments(call.arguments, safe))
      .keepJson(ARGUMENTS, call.arguments)
      .keepJson("untaken.proposed", proposed);
    if (!ruling) return;
    step
      .show("untaken.policy.outcome", ruling.outcome)
      .show("untaken.policy.version", ruling.version)
      .show("untaken.policy.mode", observeOnly ? "observe" : undefined)
      .keepLine("untaken.policy.record", ruling.record);
    if (ruling.checks.length === 0) return;
    const isSafe = (field = "") => safe?.includes(field) ?? false;
    const masked = ruling.checks.map((check) => ({ ...check, actual: mask(check.actual, isSafe(check.field)) }));
    step.showJson(CHECKS, masked).keepUnmasked(CHECKS, ruling.checks);
  }

  #upstream<T>(fn: () => T): T {
    const { agent, choice, baggage } = this.scope;
    const step = new Step("upstream", this.clearance.call.name, undefined, agent.run, contextUnder(this.#step.span));
    const inside: Scope = { agent, span: step.span, place: new Place(this.site), choice, action: this, baggage };
    const end = () => {
      step.isConsequential = this.#step.isConsequential;
      step.end();
    };
    return settle(() => enter(inside, fn), end, end);
  }

  #succeed(result: unknown): void {
    this.#boundary.succeed(result);
    if (this.isEnded) return;
    this.#entities.push(...this.#entitiesIn(result));
    this.#annotation.mutationId ??= this.#mutationIn(result);
    this.#step.keepJson("gen_ai.tool.call.result", result ?? null);
    this.#end(this.#annotation.status ?? "success");
  }

  #fail(error: unknown): void {
    this.#boundary.fail(error, this.clearance.call.options.errors);
    if (this.isEnded) return;
    if (this.#stop && this.#stop.error === error) {
      if (this.clearance.ruling?.failure) this.#step.fail(error);
      this.skip();
    } else if (error instanceof ApprovalRequired) {
      // A tool inside this one paused, and there is no telling how much had been done by then.
      this.#end("unknown");
    } else {
      this.#step.fail(error).show("untaken.error.class", classify(error, this.clearance.call.options.errors));
      this.#end("failed");
    }
  }

  #end(status: Status): void {
    const { agent } = this.scope;
    const { call, approval } = this.clearance;
    const { summary, entities, mutationId } = this.#annotation;
    const refs = entities ? [...this.#entities, ...entities] : this.#entities;
    this.#step
      .show("untaken.result.status", status)
      .show("untaken.consumed", this.consumed)
      .keepLine("untaken.result.summary", summary)
      .keepLines("untaken.entity.refs", refs.length > 1 ? [...new Set(refs)] : refs)
      .keepLine("untaken.mutation.id", mutationId)
      .end();

    if (status === "failed" || status === "skipped") {
      agent.plan.free(this.#planIndex);
      agent.failures.set(call.name, this.#step.id);
      if (approval) approval.isSpent = false;
    } else if (status !== "unknown") {
      agent.results.set(call.name, this.#step.id);
      if (agent.decisions.get(call.name) === this.#decision) agent.decisions.delete(call.name);
    }
  }

  #entitiesIn(source: unknown): string[] {
    const { entities } = this.clearance.call.options;
    if (!entities) return [];
    return Object.entries(entities).flatMap(([path, system]) =>
      idsIn(fieldAt(source, path)).map((id) => `${system}:${id}`),
    );
  }

  #mutationIn(result: unknown): string | undefined {
    const { name, options } = this.clearance.call;
    const { mutationId } = options;
    if (mutationId === undefined) return undefined;
    try {
      return idsIn(typeof mutationId === "string" ? fieldAt(result, mutationId) : mutationId(result as never))[0];
    } catch (error) {
      warn(`mutation ${name}`, `The mutationId function of ${name} threw: ${String(error)}`);
      return undefined;
    }
  }
}
