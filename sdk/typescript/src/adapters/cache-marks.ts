/** Anthropic caches a prompt up to each tool that has a cache mark. Removing a tool must not remove its mark. */

/** How cache marks are stored on one framework's tool definitions. */
export interface CacheMarkAccess<Tool> {
  hasMark(tool: Tool): boolean;
  /** A tool whose loading is deferred is not allowed to have a mark. */
  canHoldMark(tool: Tool): boolean;
  /** A copy of `tool` that has the mark of `source`. */
  withMarkOf(tool: Tool, source: Tool): Tool;
}

/** Keeps the tools that are offered. The mark of a removed tool moves to the nearest earlier tool that can hold it. */
export function filterKeepingCacheMarks<Tool>(
  tools: readonly Tool[],
  isOffered: (tool: Tool) => boolean,
  marks: CacheMarkAccess<Tool>,
): Tool[] {
  const offered: Tool[] = [];
  for (const tool of tools) {
    if (isOffered(tool)) {
      offered.push(tool);
    } else if (marks.hasMark(tool)) {
      const index = offered.findLastIndex((earlierTool) => marks.canHoldMark(earlierTool));
      const newHolder = offered[index];
      if (newHolder && !marks.hasMark(newHolder)) offered[index] = marks.withMarkOf(newHolder, tool);
    }
  }
  return offered;
}
