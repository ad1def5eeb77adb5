// Agents that call a model without an adapter.
import { callModel, workflow } from "untaken";

const options = { instructions: "Be fair.", prompt: "I was charged twice" };

export const readsPrompt = workflow("reads", () =>
  callModel("small", options, ({ instructions, prompt }) => `${instructions} ${prompt}`),
);

export const ignoresPrompt = workflow("ignores", () =>
  callModel("small", options, ({ instructions }) => `${instructions} ${options.prompt}`),
);
