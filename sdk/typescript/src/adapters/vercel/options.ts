import type { AdapterOptions } from "../options.js";

/** The options of the adapter for the Vercel AI SDK. */
export interface VercelOptions extends AdapterOptions {
  /** Who gave the approval responses at the end of `messages`. It is recorded with each answer. */
  approver?: string | undefined;
}
