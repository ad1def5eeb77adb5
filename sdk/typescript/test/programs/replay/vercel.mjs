import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { instrument } from "untaken/vercel";
import { note } from "./ledger.cjs";
import { agent, baseURL, converse, functions, HOSTED, options, PAYMENTS, PROMPT, schema, SESSION } from "./shop.mjs";

const sdk = instrument(ai, options);
const provider = createOpenAI({ baseURL, apiKey: "none" });
const inputSchema = ai.jsonSchema(schema);
const tools = Object.fromEntries(Object.entries(functions).map(([name, execute]) => [name, { inputSchema, execute }]));
if (HOSTED) tools.search = provider.tools.webSearch();
const settings = { model: provider.chat("scripted"), tools, stopWhen: ai.stepCountIs(9), system: PROMPT };

const said = async (result) => (await (await result).response).messages;
const newAgent = () => new sdk.ToolLoopAgent({ ...settings, instructions: PROMPT });

export const generateText = agent((prompt) => said(sdk.generateText({ ...settings, prompt })));
export const streamText = agent((prompt) => said(sdk.streamText({ ...settings, prompt, onError() {} })));
export const agentGenerate = agent((prompt) => said(newAgent().generate({ prompt })));
export const agentStream = agent((prompt) => said(newAgent().stream({ prompt })));

export async function turn(messages) {
  const { generateText } = instrument(ai, { ...options, session: SESSION });
  return note("output", await said(generateText({ ...settings, messages })));
}
export const conversation = () => converse(turn);

export const paysInCallback = agent((prompt) => {
  const onStepFinish = () => fetch(PAYMENTS, { method: "POST" }).catch(() => undefined);
  return sdk.generateText({ ...settings, prompt, onStepFinish });
});

/** With no workflow around it and nobody to ask, so it pauses. It leaves its last stream unread. */
export async function paused(input) {
  const messages = [{ role: "user", content: typeof input === "string" ? input : input[0].content }];
  const first = sdk.streamText({ ...settings, messages });
  if (process.env.UNTAKEN_REPLAY) return first;
  const { approvalId } = (await first.content).find(({ type }) => type === "tool-approval-request");
  const answer = { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved: true }] };
  await sdk.streamText({ ...settings, messages: [...messages, ...(await first.response).messages, answer] }).text;
}

/** With no options, so that nothing declares its tool a read. */
export const noExecute = (prompt) =>
  instrument(ai).generateText({ ...settings, prompt, tools: { find_charge: { inputSchema } } });

/** Recorded by the framework's own telemetry, and replayed through the adapter. */
export async function stock(prompt) {
  const plain = { ...settings, prompt };
  if (process.env.UNTAKEN_REPLAY) return instrument(ai).generateText(plain);
  const { NodeTracerProvider, SimpleSpanProcessor } = await import("@opentelemetry/sdk-trace-node");
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-proto");
  const { detectResources, envDetector } = await import("@opentelemetry/resources");
  const exporter = new OTLPTraceExporter({ url: `${process.env.UNTAKEN_ENDPOINT}/v1/traces` });
  const resource = detectResources({ detectors: [envDetector] });
  const tracing = new NodeTracerProvider({ resource, spanProcessors: [new SimpleSpanProcessor(exporter)] });
  tracing.register();
  await ai.generateText({ ...plain, experimental_telemetry: { isEnabled: true } });
  await tracing.shutdown();
}
