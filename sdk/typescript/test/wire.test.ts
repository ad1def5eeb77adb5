/** Plays the shared scripts through the public interface, with a second backend listening to the same spans. */

import { describe, expect, test } from "vitest";
import { registerAppTracing } from "./support/app-tracing.js";
import { readCases } from "./support/cases.js";
import { startOtherBackend } from "./support/http.js";
import { playScript, type Script } from "./support/script.js";
import { sql } from "./support/store.js";

interface Case extends Script {
  name: string;
  secrets: string[];
  expect: { sql: string; rows: unknown[][] }[];
}

const { cases } = readCases("wire") as { cases: Case[] };

describe.for([false, true])("with the app's own tracing: %s", (isTraced) => {
  test.for(cases)("$name", async ({ secrets, expect: queries, ...script }, context) => {
    const backend = await startOtherBackend(context);
    const app = isTraced ? registerAppTracing(context, backend.url) : undefined;
    const { run } = playScript(script);
    for (const query of queries)
      expect.soft(await sql(query.sql.replaceAll("$run", run)), query.sql).toEqual(query.rows);
    if (!app) return;
    await app.forceFlush();
    expect(backend.text()).toContain("untaken.workflow");
    for (const secret of secrets) expect(backend.text()).not.toContain(secret);
  });
});
