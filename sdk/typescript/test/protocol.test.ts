/** The shared cases for the replay protocol, with the real runner and a scripted engine. */

import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import ts from "typescript";
import { afterAll, expect, test } from "vitest";
import { readCases } from "./support/cases.js";
import { runNode, packageRoot } from "./support/process.js";
import type { PlayResult, Script } from "./support/script.js";

interface Case extends Partial<Script>, Pick<PlayResult, "ran" | "results"> {
  name: string;
  start?: object;
  messages: { answer?: object | null }[];
}

const sharedCases = readCases("replay") as { hello: object; start: object; workflow: object; cases: Case[] };

const folder = mkdtempSync(join(tmpdir(), "untaken-protocol-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** The player of scripts as an app for the runner, which loads no TypeScript. */
const app = join(folder, "app.mjs");
const source = readFileSync(join(packageRoot, "test/support/script.ts"), "utf8");
const player = ts.transpile(source, { module: ts.ModuleKind.ESNext, target: ts.ScriptTarget.ES2022 });
writeFileSync(
  app,
  `${player.replace('"untaken"', JSON.stringify(pathToFileURL(join(packageRoot, "dist/index.js"))))}
  export default () => console.log(JSON.stringify(playScript(JSON.parse(process.env.SCRIPT))));`,
);

/** Gives each message its answer, in order, and returns all that it was sent. */
async function playEngine(socket: Socket, answers: (object | null | undefined)[]): Promise<unknown[]> {
  const received = [];
  for await (const line of createInterface(socket)) {
    const message = JSON.parse(line) as { type: string };
    const answer = answers[received.length];
    received.push(message);
    if (answer) socket.write(`${JSON.stringify(answer)}\n`);
    else if (message.type === "ask" || message.type === "end") socket.end();
  }
  return received;
}

test.for(sharedCases.cases)("$name", async ({ workflow, start, steps, messages, results, ran }, { onTestFinished }) => {
  const engine = createServer({ noDelay: true }).listen(0, "127.0.0.1");
  onTestFinished(() => void engine.close());
  await once(engine, "listening");
  const answers = [{ ...sharedCases.start, ...start }, ...messages.map(({ answer }) => answer)];
  const received = once(engine, "connection").then(([socket]) => playEngine(socket as Socket, answers));

  const { stdout, ...exit } = await runNode(["dist/replay/runner.js", app], {
    UNTAKEN_REPLAY: `127.0.0.1:${(engine.address() as AddressInfo).port}/hush`,
    SCRIPT: JSON.stringify({ workflow: { ...sharedCases.workflow, ...workflow }, steps }),
  });
  expect(exit).toEqual({ code: 0, stderr: "" });
  const sent = messages.map((message) =>
    Object.fromEntries(Object.entries(message).filter(([key]) => key !== "answer")),
  );
  expect(await received).toMatchObject([{ ...sharedCases.hello, secret: "hush" }, ...sent]);
  expect(JSON.parse(stdout)).toEqual({ run: expect.any(String) as unknown, asked: [], results, ran });
});
