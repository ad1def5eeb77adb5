/** Identifies the version of the app's own copy of `ai`. */

import type * as ai from "ai";

/** The exports of `ai` that the adapter uses. */
const EXPORTS = [
  "generateText",
  "streamText",
  "ToolLoopAgent",
  "wrapLanguageModel",
  "customProvider",
  "gateway",
  "generateId",
  "APICallError",
] as const;

// This file is part of the public types, so it may name only exports that every supported version has.
/** The `ai` module, version 6 or 7. */
export type Ai = Pick<typeof ai, (typeof EXPORTS)[number]>;

export type MajorVersion = 6 | 7;

const MAJOR_VERSIONS_BY_SPECIFICATION: Partial<Record<string, MajorVersion>> = { v3: 6, v4: 7 };

/**
 * Returns undefined for a version that is not supported. The package does not export its version, but each major
 * version has its own model specification, which shows on any model that it wraps.
 */
export function detectMajorVersion(aiModule: Ai): MajorVersion | undefined {
  if (!EXPORTS.every((name) => name in aiModule)) return undefined;
  try {
    const probeModel = { specificationVersion: "v3", provider: "untaken", modelId: "probe", supportedUrls: {} };
    const wrappedModel = aiModule.wrapLanguageModel({ model: probeModel as never, middleware: {} });
    return MAJOR_VERSIONS_BY_SPECIFICATION[wrappedModel.specificationVersion];
  } catch {
    return undefined;
  }
}
