// The binary under test: its commands, its server and its demo.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

export const BIN = resolve(process.env.UNTAKEN_BIN ?? assert.fail("UNTAKEN_BIN must name the untaken binary"));

// The caller's own store, key and token must not reach the binary.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(UNTAKEN|OTEL)_/.test(name)));
const root = mkdtempSync(join(tmpdir(), "untaken-web-"));
const servers = new Set();

process.on("exit", () => {
  for (const server of servers) server.kill("SIGKILL");
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

export const folder = () => mkdtempSync(join(root, "it-"));

/** What a program prints, if it ends with one of `codes`. */
export async function execute(program, args, { codes = [0], input = "", cwd = root } = {}) {
  const { error, stdout, stderr } = await new Promise((done) => {
    const child = execFile(program, args, { env, cwd, maxBuffer: 1 << 28 }, (error, stdout, stderr) => done({ error, stdout, stderr }));
    child.stdin.end(input || undefined);
  });
  assert.ok(codes.includes(error ? error.code : 0), `${program} ${args[0]} ended with ${error?.code}\n${stdout}${stderr}`);
  return stdout;
}

/** The exit code 1 says that a difference was found. */
export const untaken = (...args) => execute(BIN, args, { codes: [0, 1] });

export const makeToken = async (data, scope) => JSON.parse(await untaken("token", "create", "--data", data, "--scope", scope, "--json")).token;

export async function demo() {
  const data = folder();
  const printed = await untaken("demo", "--no-serve", "--data", data);
  const command = printed.match(/^.* blame .*$/m)[0];
  return {
    data,
    wrongRun: printed.match(/^Run ([0-9a-f]{32}) refunded/m)[1],
    wrongRuns: Number(printed.match(/finds (\d+) wrong/)[1]) + Number(printed.match(/marks (\d+) wrong/)[1]),
    blame: (options = "") => execute("sh", ["-c", command.replace(" -- ", ` ${options} -- `)]),
  };
}

/** A demo that is serving, and so has its scripted model. */
export async function servingDemo() {
  const child = spawn(BIN, ["demo", "--data", folder(), "--listen", "127.0.0.1:0"], { env, stdio: ["ignore", "pipe", "inherit"] });
  servers.add(child);
  const ended = once(child, "exit");
  let printed = "";
  for await (const line of createInterface(child.stdout)) {
    printed += `${line}\n`;
    if (line.startsWith("Serving on")) break;
  }
  const link = printed.match(/^See it at (\S+)/m)[1];
  return {
    url: new URL(link).origin,
    link,
    wrongRun: printed.match(/^Run ([0-9a-f]{32}) refunded/m)[1],
    stockRun: printed.match(/^Its run ([0-9a-f]{32}) refunded/m)[1],
    async stop() {
      child.kill();
      await ended;
      servers.delete(child);
    },
  };
}

/** The link at the end of a server's greeting. While the server has no tokens, it signs a browser in. */
async function linkIn(greeting) {
  for await (const line of createInterface(greeting)) {
    const link = line.match(/^Then: open (\S+)/)?.[1];
    if (link) return link;
  }
  assert.fail("the server did not start");
}

export async function serve(data = folder()) {
  const args = ["serve", "--data", data, "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"];
  const child = spawn(BIN, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  servers.add(child);
  const ended = once(child, "exit");
  const link = await linkIn(child.stdout);
  const { origin: url, searchParams } = new URL(link);
  const asOwner = { authorization: `Bearer ${searchParams.get("token")}` };

  async function ask(path, body, headers = {}) {
    const post = body && { method: "POST", headers: { ...headers, "content-type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(url + path, post ?? { headers });
    const text = await response.text();
    assert.equal(response.status, 200, `${path}: ${text}`);
    return JSON.parse(text);
  }

  return {
    url,
    link,
    data,
    api: (path, body) => ask(`/api/v1/${path}`, body, asOwner),
    sql: async (statement) => JSON.parse(await untaken("sql", "--data", data, "--format", "json", statement)),
    async send(...traces) {
      for (const [path, body] of traces.flatMap((trace) => trace.requests())) {
        assert.equal((await ask(path, body)).partialSuccess, undefined);
      }
    },
    async stop() {
      child.kill();
      await ended;
      servers.delete(child);
    },
  };
}
