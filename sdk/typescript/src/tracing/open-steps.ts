/** The steps that have not ended, so that an exit in the middle of a run still records it. */

export interface Abandonable {
  abandon(failure?: { error: unknown }): void;
}

/** A promise that never settles leaves its steps here for good. */
const MAX_OPEN = 50_000;

const open = new Set<Abandonable>();

export function noteOpened(step: Abandonable): void {
  if (open.size < MAX_OPEN) open.add(step);
}

export function noteEnded(step: Abandonable): void {
  open.delete(step);
}

export function abandonOpenSteps(failure?: { error: unknown }): void {
  for (const step of [...open].reverse()) step.abandon(failure);
}
