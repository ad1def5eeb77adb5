/** Plays the shared scripts through the public interface, with a second backend listening to the same spans. */

import { readFileSync } from "node:fs";
import * as untaken from "untaken";
import { describe, expect, test } from "vitest";
import { appTracing } from "./support/app-tracing.js";
import { otherBackend } from "./support/http.js";
import { sql } from "./support/store.js";

type Named<T = object> = T & { name: string };
type Decision = Named<{ kind?: untaken.DecisionKind; candidates: untaken.RoutedCandidate[] }>;

interface Steps {
  decide: Decision & { rationale?: string; state?: unknown; state_summary?: string; pick?: string };
  record: Decision & { policy_version: string; within: Step[] };
  tool: Named<Pick<untaken.ToolOptions, "effect" | "safe" | "entities">> & {
    arguments: object;
    mutation_id?: string;
    returns?: unknown;
    fails?: { class: untaken.ErrorClass; message: string };
  };
  observe: untaken.ObserveOptions & { source: string; value: unknown };
  model: Record<"model" | "prompt_version" | "prompt" | "reply", string> & Record<`${"in" | "out"}put_tokens`, number>;
  agent: Named<{ steps: Step[] }>;
  hop: Step[];
  consume: string[];
  recover: string;
  iteration: number;
  outcome: untaken.Status;
}
type Step = Partial<Steps>;

interface Case {
  name: string;
  workflow: Named<{ plan?: string[]; input?: unknown; policy?: string[]; answer?: untaken.Answer }>;
  steps: Step[];
  resume?: untaken.Answer & { steps: Step[] };
  secrets: string[];
  expect: { sql: string; rows: unknown[][] }[];
}

const { cases } = JSON.parse(
  readFileSync(new URL("../../cases/wire.json", import.meta.url), "utf8"),
  (_key, value: { repeat?: unknown; times: number } | null) =>
    typeof value?.repeat === "string" ? value.repeat.repeat(value.times) : value,
) as { cases: Case[] };

class Scripted extends Error {}

const players: { [Kind in keyof Steps]: (step: Steps[Kind]) => unknown } = {
  decide: ({ name, candidates, pick, state_summary: stateSummary, ...options }) =>
    untaken.decide(name, candidates, { ...options, stateSummary, choose: pick ? () => pick : undefined }),
  record: ({ name, candidates, kind, policy_version: policyVersion, within }) =>
    untaken.recordDecision(name, candidates, { kind, policyVersion }).activate(() => play(within)),
  tool({ name, arguments: args, mutation_id: mutationId, returns, fails, ...options }) {
    const body: (args: object) => unknown = () => {
      if (fails) throw new Scripted(fails.message);
      return returns;
    };
    try {
      untaken.tool(name, { ...options, mutationId, errors: fails && { [fails.class]: Scripted } }, body)(args);
    } catch (error) {
      if (!(error instanceof Scripted || error instanceof untaken.Denied)) throw error;
    }
  },
  observe: ({ source, value, ...options }) => untaken.observe(source, value, options),
  model({
    model,
    prompt,
    prompt_version: promptVersion,
    reply,
    input_tokens: inputTokens,
    output_tokens: outputTokens,
  }) {
    untaken.callModel(model, { prompt, promptVersion, reply: () => ({ inputTokens, outputTokens }) }, () => reply);
  },
  agent: ({ name, steps }) => untaken.workflow(name, () => play(steps))(),
  hop(steps) {
    const carrier = untaken.inject();
    untaken.activate({}, () => untaken.activate(carrier, () => play(steps)));
  },
  consume: (names) => untaken.consume(...names),
  recover: untaken.recover,
  iteration: untaken.iteration,
  outcome: untaken.outcome,
};

function play(steps: Step[]): void {
  for (const [kind, step] of steps.flatMap((it) => Object.entries(it))) players[kind as keyof Steps](step as never);
}

function tokenOf(fn: () => void): string | undefined {
  try {
    fn();
    return undefined;
  } catch (error) {
    if (error instanceof untaken.ApprovalRequired) return error.token;
    throw error;
  }
}

describe.for([false, true])("with the app's own tracing: %s", (isTraced) => {
  test.for(cases)("$name", async ({ workflow, steps, resume, secrets, expect: queries }, context) => {
    const backend = await otherBackend(context);
    const app = isTraced ? appTracing(context, backend.url) : undefined;
    const { name, input, answer, policy: lines, ...options } = workflow;
    const policy = lines && untaken.Policy.parse(lines.join("\n"));
    let run = "";
    const body: (input: unknown) => void = () => {
      run = untaken.runId()!;
      play(steps);
    };
    const token = tokenOf(() =>
      untaken.workflow(name, { ...options, policy, ask: answer && (() => answer) }, body)(input),
    );
    if (resume) tokenOf(() => untaken.resume(token!, { ...resume, policy }, () => play(resume.steps)));

    for (const query of queries)
      expect.soft(await sql(query.sql.replaceAll("$run", run)), query.sql).toEqual(query.rows);
    if (!app) return;
    await app.forceFlush();
    expect(backend.text()).toContain("untaken.workflow");
    for (const secret of secrets) expect(backend.text()).not.toContain(secret);
  });
});
