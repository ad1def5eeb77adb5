/** The clients' own tool runners, and the other ways to a model that do not start at `create`. */

import type Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { BetaToolRunner } from "@anthropic-ai/sdk/lib/tools/BetaToolRunner";
import type OpenAI from "openai";
import { zodFunction } from "openai/helpers/zod";
import { instrument } from "untaken/openai";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { BASE_REQUEST, createClients } from "./support/clients.js";
import { FINAL_ANSWER } from "./support/model.js";
import {
  EXPECTED_WHEN_ENFORCING,
  grant,
  HUGE_REFUND,
  RULE_BREAKING_SCRIPT,
  EXPECTED_WHEN_OBSERVING,
  TOOL_PARAMETERS,
  SMALL_REFUND,
} from "./support/shop.js";
import { selectActions, findOnlyRun, selectFromRun } from "./support/store.js";

type Run = (name: string) => (args: unknown) => Promise<unknown>;
type Clients = { openai: OpenAI; anthropic: Anthropic };

const definitions = Object.entries(TOOL_PARAMETERS).map(([name, keys]) => {
  const schema = z.strictObject(Object.fromEntries(keys.map((key) => [key, z.union([z.string(), z.number()])])));
  return { name, description: name, schema, parameters: z.toJSONSchema(schema) as never };
});

const zodFunctions = (run: Run) =>
  definitions.map(({ name, schema }) => zodFunction({ name, parameters: schema, function: run(name) }));

const runnables = (run: Run) =>
  definitions.map(({ name, description, schema: inputSchema }) =>
    betaZodTool({ name, description, inputSchema, run: (args) => run(name)(args).then(JSON.stringify) }),
  );

const runners: Record<string, (clients: Clients, run: Run) => PromiseLike<unknown>> = {
  "runTools with zodFunction": ({ openai }, run) =>
    openai.chat.completions.runTools({ ...BASE_REQUEST, tools: zodFunctions(run) }).done(),
  "streamed runTools with a parser": ({ openai }, run) => {
    const tools = definitions.map(({ schema, ...definition }) => {
      const parse = (json: string) => schema.parse(JSON.parse(json));
      return { type: "function" as const, function: { ...definition, parse, function: run(definition.name) } };
    });
    return openai.chat.completions.runTools({ ...BASE_REQUEST, tools, stream: true }).done();
  },
  "runTools with no parser": ({ openai }, run) => {
    const tools = definitions.map(({ name, description, parameters }) => {
      const fn = (json: string) => run(name)(JSON.parse(json));
      return { type: "function" as const, function: { name, description, parameters, function: fn } };
    });
    return openai.chat.completions.runTools({ ...BASE_REQUEST, tools }).done();
  },
  toolRunner: ({ anthropic }, run) =>
    anthropic.beta.messages.toolRunner({ ...BASE_REQUEST, tools: runnables(run), thread: false }),
  "streamed toolRunner": ({ anthropic }, run) =>
    anthropic.beta.messages.toolRunner({ ...BASE_REQUEST, tools: runnables(run), thread: false, stream: true }),
};

const adaptedClients = ({ openai, anthropic }: Awaited<ReturnType<typeof createClients>>) => ({
  openai: openai.client,
  anthropic: anthropic.client,
});

describe.for(Object.entries(runners))("%s", ([, startRunner]) => {
  test("filters, checks, transforms, asks and records the reasons", async (test) => {
    const app = await createClients(test, RULE_BREAKING_SCRIPT.slice(1), { ask: grant });
    await startRunner(adaptedClients(app), app.run);
    expect(app.ran).toEqual(EXPECTED_WHEN_ENFORCING.ran);
    expect(app.modelServer.bodies[0]).not.toContain("delete_account");
    expect(app.modelServer.bodies.at(-1)).toContain("denied by policy (huge)");
    const run = await findOnlyRun(app.name);
    expect(await selectFromRun(run, "status, model_calls", "runs")).toEqual([["success", 4]]);
    expect(await selectActions(run, EXPECTED_WHEN_ENFORCING.columns)).toEqual(EXPECTED_WHEN_ENFORCING.actions.slice(1));
    expect(await selectFromRun(run, "kind", "gaps")).toEqual([]);
  });

  test("with nobody to ask, denies a closed tool and a call that needs approval", async (test) => {
    const app = await createClients(test, [RULE_BREAKING_SCRIPT[0]!, RULE_BREAKING_SCRIPT[3]!]);
    await startRunner(adaptedClients(app), app.run);
    expect(app.ran).toEqual([]);
    expect(app.modelServer.bodies.at(-1)).toContain("it needs approval");
  });

  test("changes nothing when it only observes", async (test) => {
    const plain = await createClients(test, RULE_BREAKING_SCRIPT);
    const observed = await createClients(test, RULE_BREAKING_SCRIPT, { observeOnly: true });
    await startRunner(plain.plain, plain.run);
    await startRunner(adaptedClients(observed), observed.run);
    expect([observed.modelServer.bodies, observed.ran]).toEqual([plain.modelServer.bodies, plain.ran]);
    expect(await selectActions(await findOnlyRun(observed.name), EXPECTED_WHEN_OBSERVING.columns)).toEqual(
      EXPECTED_WHEN_OBSERVING.actions,
    );
  });
});

test("a runner checks what the tool's parser gives, not what the model wrote", async (test) => {
  const { openai, anthropic, ran, run } = await createClients(test, [SMALL_REFUND]);
  const name = "issue_refund";
  const parse = () => HUGE_REFUND.issue_refund;
  const definition = { name, description: name, parameters: {}, parse, function: run(name) };
  await openai.client.chat.completions
    .runTools({ ...BASE_REQUEST, tools: [{ type: "function", function: definition }] })
    .done();
  await anthropic.client.beta.messages.toolRunner({ ...BASE_REQUEST, tools: [{ ...runnables(run)[1]!, parse }] });
  expect(ran).toEqual([]);
});

test.for(["addTools", "setMessagesParams"])("toolRunner checks a tool that %s gave it", async (method, test) => {
  const { anthropic, modelServer, ran, run } = await createClients(test, [HUGE_REFUND, SMALL_REFUND]);
  const tools = runnables(run);
  const runner = anthropic.client.beta.messages.toolRunner({ ...BASE_REQUEST, tools: [] });
  if (method === "addTools") runner.addTools(...tools);
  else runner.setMessagesParams((params) => ({ ...params, tools }));
  await runner;
  expect(ran).toEqual([["issue_refund", SMALL_REFUND.issue_refund]]);
  expect(modelServer.bodies.at(-1)).toContain("denied by policy (huge)");
});

const toolset = { type: "computer_toolset_20260801", run: () => [] } as never;
const uncheckableRunners: Record<string, (clients: Clients, run: Run) => unknown> = {
  "a thread's toolRunner": ({ anthropic }, run) =>
    anthropic.beta.messages
      .thread({ ...BASE_REQUEST, tools: runnables(run) })
      .fork()
      .toolRunner(),
  "new BetaToolRunner()": ({ anthropic }, run) =>
    new BetaToolRunner(anthropic, { ...BASE_REQUEST, tools: runnables(run) }),
  "the toolset": ({ anthropic }) => anthropic.beta.messages.toolRunner({ ...BASE_REQUEST, tools: [toolset] }),
  "a session's toolRunner": ({ anthropic }, run) =>
    anthropic.beta.sessions.events.toolRunner("session", { tools: runnables(run) }),
  toolHandlers: ({ openai }, run) =>
    openai.beta.agents.sessions.stream("session", { toolHandlers: { issue_refund: run("issue_refund") } } as never),
};

test.for(Object.entries(uncheckableRunners))("%s is refused under a policy", async ([what, startRunner], test) => {
  const app = await createClients(test, [HUGE_REFUND]);
  expect(() => startRunner(adaptedClients(app), app.run)).toThrow(what);
  expect(() => startRunner(adaptedClients(app), app.run)).toThrow("the policy cannot be enforced");
  expect([app.ran, app.modelServer.bodies]).toEqual([[], []]);
});

test("withOptions keeps the adapter", async (test) => {
  const app = await createClients(test, [HUGE_REFUND]);
  const copies = {
    openai: app.openai.client.withOptions({ timeout: 9000 }).withOptions({ maxRetries: 1 }),
    anthropic: app.anthropic.client.withOptions({ timeout: 9000 }),
  };
  expect([copies.openai.timeout, copies.anthropic.timeout]).toEqual([9000, 9000]);
  await runners["runTools with zodFunction"]!(copies, app.run);
  await runners.toolRunner!(copies, app.run);
  expect(app.ran).toEqual([]);
  expect(app.modelServer.bodies.filter((body) => body.includes("denied by policy (huge)"))).toHaveLength(2);
});

test("instrumenting an adapted client replaces its adapter", async (test) => {
  const { name, openai } = await createClients(test, [], { name: "first" });
  await instrument(openai.client, { name }).client.chat.completions.create(BASE_REQUEST);
  expect(await selectFromRun(await findOnlyRun(name), "model_calls", "runs")).toEqual([[1]]);
});

test("beta.responses goes through the adapter", async (test) => {
  const { modelServer, name, openai, ran, run } = await createClients(test, [HUGE_REFUND]);
  const tools = definitions.map(({ name, parameters }) => ({
    type: "function" as const,
    name,
    parameters,
    strict: true,
  }));
  const send = (input: unknown[]) =>
    openai.client.beta.responses.create({ model: "scripted", tools, input: input as never });
  const call = (await send(BASE_REQUEST.messages)).output.find((item) => item.type === "function_call")!;
  const output = await openai.execute(call, run(call.name));
  const last = await send([
    ...BASE_REQUEST.messages,
    call,
    { type: "function_call_output", call_id: call.call_id, output },
  ]);
  expect(JSON.stringify(last.output)).toContain(FINAL_ANSWER);
  expect(ran).toEqual([]);
  expect(modelServer.bodies[0]).not.toContain("delete_account");
  expect(await selectFromRun(await findOnlyRun(name), "model_calls, actions", "runs")).toEqual([[2, 1]]);
});
