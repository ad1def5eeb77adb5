/** Anthropic caches a prompt up to each tool that has a cache breakpoint. Removing a tool must keep its breakpoint. */

/** How cache breakpoints are stored on one framework's tool definitions. */
export interface CacheBreakpointAccess<Tool> {
  hasBreakpoint(tool: Tool): boolean;
  /** A tool whose loading is deferred is not allowed to have a breakpoint. */
  canHoldBreakpoint(tool: Tool): boolean;
  /** A copy of `tool` that has the breakpoint of `source`. */
  withBreakpointOf(tool: Tool, source: Tool): Tool;
}

/** Keeps the tools that are offered. A removed tool's breakpoint moves to the nearest earlier tool that can hold it. */
export function filterKeepingCacheBreakpoints<Tool>(
  tools: readonly Tool[],
  isOffered: (tool: Tool) => boolean,
  breakpoints: CacheBreakpointAccess<Tool>,
): Tool[] {
  const offered: Tool[] = [];
  for (const tool of tools) {
    if (isOffered(tool)) {
      offered.push(tool);
    } else if (breakpoints.hasBreakpoint(tool)) {
      const index = offered.findLastIndex((earlierTool) => breakpoints.canHoldBreakpoint(earlierTool));
      const newHolder = offered[index];
      if (newHolder && !breakpoints.hasBreakpoint(newHolder))
        offered[index] = breakpoints.withBreakpointOf(newHolder, tool);
    }
  }
  return offered;
}
