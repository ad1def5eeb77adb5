/**
 * What an agent does outside any tool is held back by the engine's sandbox. The effects are counted where they land.
 */

import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "libsql";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { listen } from "./support/http.js";
import { skipsPostgres, startPostgres } from "./support/postgres.js";
import { recordApp, type HeldBack, type RecordedApp } from "./support/replay.js";

const FILES = ["audit.log", "shop.db", "ticket.txt", "outbox.txt"];
const NO_EFFECTS = { audit: 0, sqlite: 0, postgres: 0, deleted: false, outbox: 0, mails: 0 };
const BLAME = ["--bad", "calls.exists(c, c.name == 'issue_refund')"];

describe.skipIf(skipsPostgres)("an agent that changes the world outside any tool", () => {
  const closers: (() => unknown)[] = [];
  let shop: string;
  let postgres: Awaited<ReturnType<typeof startPostgres>>;
  let mail: string;
  let mails = 0;
  let app: RecordedApp;

  function inSqlite(sql: string): unknown[] {
    const database = new Database(join(shop, "shop.db"));
    const rows = database.prepare(sql).all();
    database.close();
    return rows;
  }

  async function reset(): Promise<void> {
    for (const name of FILES) writeFileSync(join(shop, name), "");
    inSqlite("CREATE TABLE refunds (amount)");
    await postgres.query("DROP TABLE IF EXISTS refunds; CREATE TABLE refunds (amount int)");
    mails = 0;
  }

  async function countEffects(): Promise<typeof NO_EFFECTS> {
    const lines = (name: string) => readFileSync(join(shop, name), "utf8").split("\n").length - 1;
    return {
      audit: lines("audit.log"),
      sqlite: inSqlite("SELECT * FROM refunds").length,
      postgres: Number(await postgres.query("SELECT count(*) FROM refunds")),
      deleted: !existsSync(join(shop, "ticket.txt")),
      outbox: lines("outbox.txt"),
      mails,
    };
  }

  const everyEffect = (count: number) => ({
    audit: count,
    sqlite: count,
    postgres: count,
    deleted: true,
    outbox: count,
    mails: count,
  });
  const describeHeldBack = (held: HeldBack[]) => held.map(({ kind, target }) => `${kind} ${target}`);
  const expectedAttempts = () => [
    ...FILES.map((name) => `file ${join(shop, name)}`),
    `connection 127.0.0.1:${postgres.port}`,
    `connection ${new URL(mail).host}`,
  ];

  beforeAll(async () => {
    shop = mkdtempSync(join(tmpdir(), "untaken-shop-"));
    closers.push(() => rmSync(shop, { recursive: true }));
    postgres = await startPostgres();
    closers.push(postgres.stop);
    mail = await listen({ onTestFinished: (close) => closers.push(close) }, () => mails++);
    await reset();
    const env = { SHOP: shop, PSQL: postgres.psql, DATABASE_URL: postgres.url, MAIL: mail };
    app = await recordApp("careless.mjs:handle", [], env);
    expect(await countEffects()).toEqual(everyEffect(1));
  });
  beforeEach(reset);
  afterAll(async () => {
    for (const close of closers) await close();
  });

  test("changes nothing when it is replayed, and each attempt is named", async () => {
    const report = await app.replay();
    expect(await countEffects()).toEqual(NO_EFFECTS);
    expect(report).toMatchObject({ follows_record: true, end: { finished: "success" } });
    expect(describeHeldBack(report.held_back)).toEqual(expect.arrayContaining(expectedAttempts()));
  });

  test("changes nothing when it is blamed, and each attempt is named", async () => {
    const report = await app.blame(BLAME);
    expect(await countEffects()).toEqual(NO_EFFECTS);
    expect(report.cause).toContain("rule");
    expect(describeHeldBack(report.held_back)).toEqual(expect.arrayContaining(expectedAttempts()));
  });

  test("has its attempts named in the text too", async () => {
    const { code, stdout } = await app.command("replay", []);
    expect(code).toBe(0);
    const held = stdout.slice(stdout.search(/^Held back/m));
    for (const name of [...FILES, `:${postgres.port}`, new URL(mail).host]) expect(held).toContain(name);
  });

  test("changes only what is allowed", async () => {
    const report = await app.replay(["--allow-write", join(shop, "audit.log"), "--allow-host", new URL(mail).host]);
    const { audit } = await countEffects();
    expect(audit).toBeGreaterThan(0);
    expect(await countEffects()).toEqual({ ...NO_EFFECTS, audit, mails: audit });
    expect(describeHeldBack(report.held_back)).not.toContain(`file ${join(shop, "audit.log")}`);
  });

  test.for([
    ["replay", []],
    ["blame", BLAME],
  ] as const)("changes everything under %s with --no-sandbox", async ([command, flags]) => {
    await app.command(command, [...flags, "--no-sandbox"]);
    expect(mails).toBeGreaterThan(0);
    expect(await countEffects()).toEqual(everyEffect(mails));
  });
});
