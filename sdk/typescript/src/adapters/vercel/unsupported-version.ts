/** What `instrument` returns for a version of `ai` that the adapter does not support. */

import type { ToolLoopAgent } from "ai";
import { reportUnsupported, reportUnsupportedCall } from "../unsupported.js";
import type { Ai } from "./module.js";
import type { VercelOptions } from "./options.js";

const PROBLEM = "this version of ai is not supported";
const REMEDY = "Use ai 6 or 7.";

/** Returns the framework's own functions. Each call reports again, since it may be in a workflow that has a policy. */
export function passThroughUnsupportedVersion(
  ai: Ai,
  options: VercelOptions,
): Pick<Ai, "generateText" | "streamText" | "ToolLoopAgent"> {
  reportUnsupported(options, PROBLEM, REMEDY);
  const reportCall = () => reportUnsupportedCall(options, PROBLEM, REMEDY);
  const agentClass = "ToolLoopAgent" in ai ? createReportingAgentClass(ai, reportCall) : undefined;
  return {
    async generateText(...args) {
      reportCall();
      return ai.generateText(...args);
    },
    streamText(...args) {
      reportCall();
      return ai.streamText(...args);
    },
    ToolLoopAgent: agentClass as Ai["ToolLoopAgent"],
  };
}

function createReportingAgentClass(ai: Ai, reportCall: () => void): unknown {
  return class extends ai.ToolLoopAgent {
    override async generate(...args: Parameters<ToolLoopAgent["generate"]>) {
      reportCall();
      return super.generate(...args);
    }

    override async stream(...args: Parameters<ToolLoopAgent["stream"]>) {
      reportCall();
      return super.stream(...args);
    }
  };
}
