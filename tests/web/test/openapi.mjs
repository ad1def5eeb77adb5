import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { refund } from "../support/runs.mjs";
import { execute, folder, makeToken, serve } from "../support/untaken.mjs";

const CHECKS = ["not_a_server_error", "response_schema_conformance", "status_code_conformance", "content_type_conformance"];
// These go last, so that the rest has runs to read and a token to read them with.
const DESTRUCTIVE = "/(erase|tokens/revoke)$";

/** Random bodies of these routes are nearly all refused, which would leave their answers unchecked. */
const goodBodies = (run) => ({
  diff: { cohorts: ["release=1.0", "release=2.0"] },
  gate: { rules: '[[rule]]\naction = "issue_refund"\napproved = true' },
  notes: { run, label: "wrong", score: 0, text: "Too late" },
  "notes/bulk": { notes: [{ run, label: "right" }, { session: "none", score: 1 }] },
  explain: { selector: "release=1.0" },
  "gate/draft": { selector: "release=1.0" },
  pin: { run },
  unpin: { run },
  sql: { sql: "SELECT * FROM actions" },
  whatif: { policy: 'version = "none"' },
  erase: { run, dry_run: true },
});

test("schemathesis finds no server error, and no answer that /openapi.json does not describe", async (t) => {
  const server = await serve();
  t.after(server.stop);
  const [run, other] = [refund(), refund("issue_credit", "2.0")];
  await server.send(run, other);
  await server.api("maintain", {});

  const description = await (await fetch(`${server.url}/openapi.json`)).json();
  const giveExample = (route, body) => (description.paths[`/api/v1/${route}`].post.requestBody.content["application/json"].example = body);
  for (const [route, body] of Object.entries(goodBodies(run.id))) {
    await server.api(route, body);
    giveExample(route, body);
  }
  giveExample("tokens/create", { scopes: ["read"] });
  const cwd = folder();
  await writeFile(join(cwd, "openapi.json"), JSON.stringify(description));
  await writeFile(join(cwd, "schemathesis.toml"), `[parameters]\n"path.id" = "${run.id}"\n"path.other" = "${other.id}"\n`);

  const args = [
    ...["run", "openapi.json", "--url", server.url, "--checks", CHECKS.join(), "--no-color"],
    ...["--header", `Authorization: Bearer ${await makeToken(server.data, "admin,raw,audit")}`],
    ...["--phases", "examples,coverage,fuzzing", "--max-examples", "10", "--seed", "1", "--generation-database", "none"],
    // These judge the machine's speed, and not the answers.
    ...["--suppress-health-check", "too_slow", "--request-timeout", "60"],
  ];
  for (const selection of ["--exclude-path-regex", "--include-path-regex"]) {
    assert.match(await execute(process.env.SCHEMATHESIS, [...args, selection, DESTRUCTIVE], { cwd }), /Tested: [1-9]/);
  }
});
