/** Credentials in a model call's settings and hosted tools are never recorded, whatever holds them. */

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { callModel } from "untaken";
import { expect, test } from "vitest";
import { messagesApi } from "../src/adapters/loop/anthropic-messages.js";
import { responsesApi } from "../src/adapters/loop/openai-responses.js";
import { redactCredentials } from "../src/model/credentials.js";
import { serialise } from "../src/values/serialise.js";
import { ownerFlags, recordRun, selectFromRun } from "./support/store.js";

const SECRET = "424242";
const server = { name: "crm", apiKey: SECRET };

function nest(value: unknown, depth: number): unknown {
  return depth === 0 ? value : { inner: nest(value, depth - 1) };
}

function fail(): never {
  throw new Error("boom");
}

class Settings {
  readonly #server = server;

  toJSON() {
    return this.#server;
  }
}

const cycle: Record<string, unknown> = { ...server };
cycle.self = cycle;

/** These are recorded completely, apart from the credential. */
const readableSettings: Record<string, unknown> = {
  "its own toJSON": { toJSON: () => server },
  "a class's toJSON": new Settings(),
  "a field named toJSON": { ...server, toJSON: true },
  "an array's items": [{ toJSON: () => [server] }],
  "20 levels": nest(server, 20),
  "a Map": new Map(Object.entries(server)),
  "a Map with other keys": new Map<unknown, string>([[1, "one"], ...Object.entries(server)]),
  "a Set": new Set([server]),
  "an object with a tag": { ...server, [Symbol.toStringTag]: "Server" },
  "an object of type function": { ...server, type: "function" },
  "properties that are not a schema's": { properties: server },
  "definitions that are not a schema's": { definitions: { server } },
  "a number": { name: "crm", password: Number(SECRET) },
  "a Headers": { name: "crm", headers: new Headers({ "x-key": SECRET }) },
};

/** Part of each of these cannot be recorded, so the run has a gap. */
const unreadableSettings: Record<string, unknown> = {
  "100 levels": { name: "crm", deep: nest(server, 100) },
  "a cycle": cycle,
  "a toJSON that throws": { name: "crm", broken: { ...server, toJSON: fail } },
  "a getter that throws": Object.defineProperty({ ...server }, "broken", { get: fail, enumerable: true }),
  "too much text": { name: "crm", small: new Settings(), large: "x".repeat(5_000_000) },
};

test.for(Object.entries({ ...readableSettings, ...unreadableSettings }))(
  "a credential is not recorded from %s",
  async ([name, settings]) => {
    const options = { parameters: { settings }, tools: [{ type: "mcp", name: "hosted", parameters: settings }] };
    const run = await recordRun(() => callModel("small", options, () => "Done."));
    const gaps = await selectFromRun(run, "DISTINCT kind", "gaps");

    const args = ["fixture", run, "--keep-sensitive", ...ownerFlags];
    const { stdout: fixture } = await promisify(execFile)(process.env.UNTAKEN_BIN!, args);
    expect(fixture).toContain("crm");
    expect(fixture).not.toMatch(new RegExp(`\\b${SECRET}\\b`));
    expect(gaps).toEqual(name in unreadableSettings ? [["cut_by_sdk"]] : []);
  },
);

test("a credential is not recorded from a message that adds a tool through toJSON", () => {
  const item = { type: "additional_tools", toJSON: () => ({ type: "additional_tools", tools: [server] }) };
  const block = { type: "tool_addition", toJSON: () => ({ type: "tool_addition", tool: { definition: server } }) };
  const requests = [
    responsesApi.toModelRequest({ input: [item] }),
    messagesApi.toModelRequest({ model: "small", messages: [{ role: "user", content: [block] }] }),
  ];
  for (const { messages } of requests) expect(serialise(messages).text).toContain('"apiKey":"<redacted>"');
});

test("a schema keeps the fields that are named like credentials", () => {
  const fields = { password: { type: "string" } };
  const settings = {
    tools: [{ type: "function", name: "log_in", parameters: { properties: fields } }],
    format: { type: "object", properties: fields, $defs: fields },
    referenced: { $ref: "#/definitions/password", definitions: fields },
    includeHeaders: true,
  };
  expect(serialise(redactCredentials(settings))).toEqual({ text: JSON.stringify(settings), isCut: false });
});
