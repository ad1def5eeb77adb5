/** Plays the scripts of sdk/cases through the public interface. It imports nothing else of the tests. */

import * as untaken from "untaken";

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
    policy?: string[];
    check?: untaken.Verdict;
    recheck?: untaken.Verdict;
    simulator?: unknown;
  };
  observe: untaken.ObserveOptions & { source: string; value: unknown };
  retrieve: Pick<untaken.RetrieveOptions, "query" | "threshold"> & {
    source: string;
    documents?: unknown[];
    top_k?: number;
    fails?: { message: string };
    simulator?: unknown[];
  };
  model: Record<"model" | "prompt_version" | "prompt" | "reply", string> & Record<`${"in" | "out"}put_tokens`, number>;
  draw: "now" | "random";
  agent: Named<{ steps: Step[] }>;
  hop: Step[];
  consume: string[];
  recover: string;
  iteration: number;
  outcome: untaken.Status;
}
export type Step = Partial<Steps>;

export interface Script {
  workflow: Named<{ plan?: string[]; input?: unknown; policy?: string[] | null; answer?: untaken.Answer }>;
  steps: Step[];
  resume?: untaken.Answer & { steps: Step[] };
}

/** What the app saw while a script was played. */
export interface PlayResult {
  run: string;
  ran: [name: string, given: unknown][];
  asked: object[];
  results: object[];
}

class ScriptedError extends Error {}

/** Scripts are synchronous, so one is played at a time. */
let played: PlayResult;

const addResult = (value: unknown) => played.results.push({ value: value ?? null });
const parsePolicy = (lines?: string[] | null) => (lines ? untaken.Policy.parse(lines.join("\n")) : undefined);

function callTool(step: Steps["tool"]): void {
  const { name, arguments: args, effect, safe, entities, returns, fails, check, recheck, simulator } = step;
  const verdicts = [check, recheck];
  const options: untaken.ToolOptions<unknown> = {
    effect,
    safe,
    entities,
    mutationId: step.mutation_id,
    errors: fails && { [fails.class]: ScriptedError },
    policy: parsePolicy(step.policy),
    check: check && (() => verdicts.shift() ?? { outcome: "allow" }),
    simulator: simulator === undefined ? undefined : () => simulator,
  };
  const tool = untaken.tool(name, options, (given: object) => {
    played.ran.push([name, given]);
    if (fails) throw new ScriptedError(fails.message);
    return returns;
  });
  try {
    addResult(tool(args));
  } catch (error) {
    if (error instanceof untaken.Stopped || error instanceof untaken.ApprovalRequired) throw error;
    played.results.push(error instanceof untaken.Denied ? { denied: true } : { error: (error as Error).message });
  }
}

function retrieve({ source, documents = [], top_k: topK, fails, simulator, ...options }: Steps["retrieve"]): void {
  const search = () => {
    played.ran.push(["search", source]);
    if (fails) throw new ScriptedError(fails.message);
    return documents;
  };
  try {
    addResult(untaken.retrieve(source, search, { ...options, topK, simulator: simulator && (() => simulator) }));
  } catch (error) {
    if (error instanceof untaken.Stopped) throw error;
    played.results.push({ error: (error as Error).message });
  }
}

function callModel(step: Steps["model"]): void {
  const usage = { inputTokens: step.input_tokens, outputTokens: step.output_tokens };
  const options = { prompt: step.prompt, promptVersion: step.prompt_version, reply: () => usage };
  const reply = untaken.callModel(step.model, options, ({ model }) => {
    played.ran.push(["model", model]);
    return step.reply;
  });
  addResult(reply);
}

const players: { [Kind in keyof Steps]: (step: Steps[Kind]) => unknown } = {
  decide: ({ name, candidates, pick, state_summary: stateSummary, ...options }) =>
    addResult(
      untaken.decide(name, candidates, { ...options, stateSummary, choose: pick ? () => pick : undefined }).names,
    ),
  record: ({ name, candidates, kind, policy_version: policyVersion, within }) =>
    untaken.recordDecision(name, candidates, { kind, policyVersion }).activate(() => playSteps(within)),
  tool: callTool,
  observe: ({ source, value, ...options }) => addResult(untaken.observe(source, value, options)),
  retrieve,
  model: callModel,
  draw: (what) => addResult(what === "now" ? untaken.now().getTime() / 1000 : untaken.random()),
  agent: ({ name, steps }) => untaken.workflow(name, () => playSteps(steps))(),
  hop(steps) {
    const carrier = untaken.inject();
    untaken.activate({}, () => untaken.activate(carrier, () => playSteps(steps)));
  },
  consume: (names) => untaken.consume(...names),
  recover: untaken.recover,
  iteration: untaken.iteration,
  outcome: untaken.outcome,
};

function playSteps(steps: Step[]): void {
  for (const [kind, step] of steps.flatMap((entry) => Object.entries(entry)))
    players[kind as keyof Steps](step as never);
}

/** The token, if `fn` pauses. */
function catchResumeToken(fn: () => void): string | undefined {
  try {
    fn();
  } catch (error) {
    if (error instanceof untaken.ApprovalRequired) return error.token;
    if (!(error instanceof untaken.Stopped)) throw error;
  }
  return undefined;
}

export function playScript({ workflow, steps, resume }: Script): PlayResult {
  const { name, input, answer, policy: lines, ...options } = workflow;
  const policy = parsePolicy(lines);
  played = { run: "", ran: [], asked: [], results: [] };
  const ask: untaken.Ask = (request) => {
    played.asked.push(request.arguments);
    return answer!;
  };
  const body: (input: unknown) => void = () => {
    played.run = untaken.runId()!;
    playSteps(steps);
  };
  const token = catchResumeToken(() => untaken.workflow(name, { ...options, policy, ask: answer && ask }, body)(input));
  if (resume) catchResumeToken(() => untaken.resume(token!, { ...resume, policy }, () => playSteps(resume.steps)));
  return played;
}
