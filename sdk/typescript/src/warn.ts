const given = new Set<string>();

/** Warns once for each topic. `process.emitWarning` would not do: it waits for a tick that an exit never reaches. */
export function warn(topic: string, message: string): void {
  if (given.has(topic)) return;
  given.add(topic);
  console.warn(`untaken: ${message}`);
}
