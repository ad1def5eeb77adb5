import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const QUIET = ["--disable-background-networking", "--disable-quic", "--disable-component-update", "--disable-sync", "--no-first-run"];

export function launch() {
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)));
  const executablePath = (process.env.CHROMIUM ? [process.env.CHROMIUM] : onPath).find(existsSync);
  assert.ok(executablePath, "Chromium is missing. Install it (apt-get install chromium), or give its path in CHROMIUM.");
  return chromium.launch({ executablePath, args: QUIET });
}
