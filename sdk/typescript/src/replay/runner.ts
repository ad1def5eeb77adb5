#!/usr/bin/env node
/** The command `untaken-node FILE:EXPORT`. It loads the app once, and plays rollouts until the engine has no more. */

import "./children.js";
import { writeSync } from "node:fs";
import { setImmediate as nextEventLoopTurn } from "node:timers/promises";
import { inspect } from "node:util";
import { abandonOpenSteps } from "../tracing/open-steps.js";
import { getField } from "../values/fields.js";
import { beginRollout, currentRollout, markProcessAsRunner, withRollout } from "./current-rollout.js";
import { callEntryPoint, loadEntryPoint, type EntryPoint } from "./entry-point.js";
import { isReplaying, type RecordedError, type RolloutStart } from "./protocol.js";
import { toRecordedError } from "./recorded-errors.js";
import { RolloutRuns } from "./rollout-runs.js";
import { exitAfterIgnoredStop, Stopped, type Rollout } from "./rollout.js";

const USAGE = "This is the command that a replay starts:\n  untaken replay FIXTURE -- npx untaken-node FILE:EXPORT";
const EXIT_CRASHED = 1;
const EXIT_BAD_USAGE = 2;

/** How long the entry point has to return after its rollout is stopped. */
const STOP_GRACE_MS = 1000;

async function main([target, ...extraArguments]: string[]): Promise<never> {
  if (!isReplaying || target === undefined || extraArguments.length > 0) exitWithMessage(EXIT_BAD_USAGE, USAGE);
  markProcessAsRunner();
  process.on("uncaughtException", onUncaughtException);

  const entryPoint = await loadEntryPoint(target);
  if (!entryPoint) exitWithMessage(EXIT_BAD_USAGE, `${target} is not an exported function. ${USAGE}`);

  let rollout = currentRollout();
  while (rollout.start) {
    const error = await playRollout(rollout, rollout.start, entryPoint);
    const { status } = RolloutRuns.of(rollout);
    // Steps that are still open would otherwise stay in memory for ever, and be missing from an export.
    abandonOpenSteps(rollout.isStopped ? { error: new Stopped("the replay stopped this rollout") } : undefined);
    const nextStart = rollout.end(status, error);
    rollout = beginRollout(nextStart);
  }
  process.exit(0);
}

/** Resolves with the error that the entry point threw, if it threw one. */
async function playRollout(
  rollout: Rollout,
  start: RolloutStart,
  entryPoint: EntryPoint,
): Promise<RecordedError | undefined> {
  const entryPointFinished = withRollout(rollout, () => callEntryPoint(entryPoint, start)).then(
    () => undefined,
    (error: unknown) => toRecordedError(error),
  );
  const allRunsEnded = entryPointFinished.then(() => RolloutRuns.of(rollout).waitUntilAllEnded());
  await Promise.race([allRunsEnded, rollout.stopped]);

  const giveUp = () => exitAfterIgnoredStop(`it had not returned after ${STOP_GRACE_MS} ms`);
  const graceTimer = setTimeout(giveUp, STOP_GRACE_MS);
  const error = await entryPointFinished;
  clearTimeout(graceTimer);

  // If the app left behind a task that is about to run, this lets the task take its step within this rollout.
  await nextEventLoopTurn();
  return error;
}

/** A stop is often thrown where nothing handles it, as in a task that nobody awaits. That is not a crash. */
function onUncaughtException(error: unknown): void {
  const isStop = error instanceof Stopped || getField(error, "cause") instanceof Stopped;
  if (!isStop) crash(error);
}

/** The engine shows only the last lines of the output, so the error's message is repeated after its stack. */
function crash(error: unknown): never {
  exitWithMessage(EXIT_CRASHED, `${inspect(error)}\n${toRecordedError(error).message}`);
}

function exitWithMessage(code: number, message: string): never {
  writeSync(2, `untaken-node: ${message}\n`);
  process.exit(code);
}

main(process.argv.slice(2)).catch(crash);
