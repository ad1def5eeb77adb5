/** Points each test, and each process that it starts, at the suite's server and at nothing else. */

import { inject } from "vitest";

for (const name of Object.keys(process.env)) {
  const isSetting = /^(OTEL_|OPENAI_|ANTHROPIC_|UNTAKEN_(?!BIN)|TRACEPARENT|TRACESTATE|BAGGAGE)/.test(name);
  if (isSetting) Reflect.deleteProperty(process.env, name);
}
process.env.UNTAKEN_ENDPOINT = inject("server");
process.env.DO_NOT_TRACK = "1";
