/**
 * Tracks the steps that have not ended, so that they are still recorded if the process exits in the middle of a run.
 */

import type { Failure } from "../failure.js";

interface OpenStep {
  abandon(failure?: Failure): void;
}

/** The steps of a promise that never settles stay in the set for ever, so the set needs a limit. */
const MAX_OPEN_STEPS = 50_000;

const openSteps = new Set<OpenStep>();

export function trackOpenStep(step: OpenStep): void {
  if (openSteps.size < MAX_OPEN_STEPS) openSteps.add(step);
}

export function untrackOpenStep(step: OpenStep): void {
  openSteps.delete(step);
}

/** Ends every open step, newest first, so that a step ends before its parent. */
export function abandonOpenSteps(failure?: Failure): void {
  const newestFirst = [...openSteps].reverse();
  for (const step of newestFirst) step.abandon(failure);
}
