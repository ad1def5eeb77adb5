/** Prints the SDK's warnings. */

const warnedTopics = new Set<string>();

/**
 * Prints only the first warning on each topic. `process.emitWarning` is not used because it prints on the next tick,
 * and an exiting process has no next tick.
 */
export function warnOnce(topic: string, message: string): void {
  if (warnedTopics.has(topic)) return;
  warnedTopics.add(topic);
  console.warn(`untaken: ${message}`);
}
