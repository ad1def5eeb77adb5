import OpenAI from "openai";
import { workflow } from "untaken";
import { instrument } from "untaken/openai";
import { note } from "./ledger.cjs";
import { agent, baseURL, converse, functions, HOSTED, MCP, options, PROMPT, result, schema, SESSION } from "./shop.mjs";

const { client, execute } = instrument(new OpenAI({ baseURL, apiKey: "none" }), options);
const model = "scripted";
const definitions = Object.keys(functions).map((name) => ({ name, parameters: schema }));

const chatLoop =
  (send) =>
  async (content, history = []) => {
    const tools = definitions.map((definition) => ({ type: "function", function: definition }));
    const messages = [{ role: "system", content: PROMPT }, ...history, { role: "user", content }];
    for (;;) {
      const { message } = (await send({ model, messages, tools, ...(HOSTED && { web_search_options: {} }) }))
        .choices[0];
      if (!message.tool_calls?.length) return [...messages, message];
      const answer = async (call) => {
        const content = await result(execute(call, functions[call.function.name]));
        return { role: "tool", tool_call_id: call.id, content };
      };
      messages.push(message, ...(await Promise.all(message.tool_calls.map(answer))));
    }
  };

const responsesLoop = (send) => async (content) => {
  const tools = [
    ...definitions.map((definition) => ({ type: "function", ...definition })),
    ...(HOSTED ? [{ type: "web_search" }] : []),
  ];
  const input = [{ role: "user", content }];
  for (;;) {
    const output = await send({ model, instructions: PROMPT, input, tools });
    const calls = output.filter((item) => item.call_id);
    if (calls.length === 0) return [...input, ...output];
    const answer = async (call) => {
      const output = await result(execute(call, functions[call.name]));
      return { type: "function_call_output", call_id: call.call_id, output };
    };
    input.push(...calls, ...(await Promise.all(calls.map(answer))));
  }
};

export const bare = chatLoop((body) => client.chat.completions.create(body));
export const chat = agent(bare);
export const streamedChat = agent(chatLoop((body) => client.chat.completions.stream(body).finalChatCompletion()));
export const responses = agent(responsesLoop(async (body) => (await client.responses.create(body)).output));
export const streamedResponses = agent(
  responsesLoop(async (body) => {
    const output = [];
    for await (const { type, item } of await client.responses.create({ ...body, stream: true })) {
      if (type === "response.output_item.done") output.push(item);
    }
    return output;
  }),
);

const crm = { type: "mcp", server_label: "crm", server_url: MCP.url, authorization: MCP.token, headers: MCP.headers };
const adding = (tools, body) => ({
  ...body,
  input: [{ type: "additional_tools", role: "developer", tools }, ...body.input],
});
const responsesWith = (send) => agent(responsesLoop(async (body) => (await send(body)).output));

export const withCredentials = responsesWith((body) =>
  client.responses.create(adding([crm], { ...body, tools: [...body.tools, crm] })),
);
export const additionalTools = responsesWith((body) => client.responses.create(adding([crm], body)));
export const storedPrompt = responsesWith((body) => client.responses.create({ ...body, prompt: { id: "pmpt_1" } }));
export const bodyInOptions = responsesWith((body) =>
  client.responses.create(body, { body: { ...body, tools: [crm] } }),
);
export const betaOfCopy = responsesWith((body) =>
  client.withOptions({ maxRetries: 0 }).beta.responses.create({ ...body, tools: [crm] }),
);

export const runTools = agent(() => client.chat.completions.runTools({ model, messages: [], tools: [] }).done());
export const runToolsOfCopy = agent(() =>
  client.withOptions({}).chat.completions.runTools({ model, messages: [], tools: [] }).done(),
);
export const otherMethod = agent(() => client.files.delete("file-1"));

export const turn = workflow("support", { session: SESSION }, async (history) => {
  const messages = await bare(history.at(-1).content, history.slice(0, -1));
  return note("output", messages.slice(history.length + 1));
});
export const conversation = () => converse(turn);
