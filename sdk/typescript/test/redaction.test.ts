/** The shared cases for what an action's span shows of its arguments. */

import { trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { expect, test } from "vitest";
import { readCases } from "./support/cases.js";
import { playScript } from "./support/script.js";

interface Case {
  name: string;
  arguments: object;
  safe?: string[];
  numbered?: number;
  policy?: string[];
  masked: object | string;
  actual?: unknown[];
}

const { cases } = readCases("masking") as { cases: Case[] };
const backend = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(backend)] });
trace.setGlobalTracerProvider(provider);

test.for(cases)("$name", async ({ arguments: args, safe, numbered = 0, policy, masked, actual = [] }) => {
  const added = Object.fromEntries(Array.from({ length: numbered }, (_, index) => [`k${index}`, null]));
  const tool = { name: "pay", safe, arguments: { ...args, ...added } };
  playScript({ workflow: { name: "masking", policy }, steps: [{ tool }] });
  await provider.forceFlush();
  const { attributes } = backend.getFinishedSpans().findLast(({ name }) => name === "execute_tool pay")!;
  const shown: unknown = JSON.parse(attributes["gen_ai.tool.call.arguments"] as string);
  expect(shown).toEqual(typeof masked === "string" ? masked : { ...masked, ...added });
  const checks = JSON.parse((attributes["untaken.policy.checks"] ?? "[]") as string) as { actual: unknown }[];
  expect(checks.map((check) => check.actual)).toEqual(actual);
});
