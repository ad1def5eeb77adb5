/** Ends the run of a stream. A stream outlives the call that starts it, so the run is ended from inside the stream. */

import type { StreamTextTransform, TextStreamPart, ToolSet } from "ai";
import type { Failure } from "../../failure.js";
import type { RunPart } from "../../run/run-part.js";
import type { OnEnd, Settings } from "./types.js";

type Part = TextStreamPart<ToolSet>;

/** Version 7 also accepts the callback under its earlier name. */
export function getOnEnd({ onEnd, onFinish }: Settings): OnEnd | undefined {
  return onEnd ?? onFinish;
}

/** The run ends only after the app's own callback, because that callback may call `outcome`. */
export function endRunAfterCallback(runPart: RunPart | undefined, appCallback: OnEnd | undefined): OnEnd {
  return async (event) => {
    try {
      await appCallback?.(event);
    } finally {
      runPart?.succeed(event.text);
    }
  };
}

/**
 * Adds a transform that ends the run in the cases where `onEnd` is not called, such as some failures. `onError` is not
 * used for this, because setting it would silence the framework's own logging.
 */
export function withEndOfStreamTransform(
  runPart: RunPart | undefined,
  appTransforms: Settings["experimental_transform"],
): StreamTextTransform<ToolSet>[] {
  const transforms = [appTransforms ?? []].flat();
  return [...transforms, () => createEndOfStreamTransform(runPart)];
}

function createEndOfStreamTransform(runPart: RunPart | undefined): TransformStream<Part, Part> {
  let failure: Failure | undefined;
  let hasFinishedStep = false;
  const transformer = {
    transform(part: Part, controller: TransformStreamDefaultController<Part>) {
      if (part.type === "error") failure = part;
      if (part.type === "abort") failure = { error: new DOMException(part.reason, "AbortError") };
      if (part.type === "finish-step") hasFinishedStep = true;
      controller.enqueue(part);
    },
    flush() {
      if (failure) {
        runPart?.fail(failure.error);
      } else if (!hasFinishedStep) {
        // The framework calls `onEnd` only if a step has finished.
        runPart?.succeed();
      }
    },
    cancel: (reason: unknown) => runPart?.fail(reason),
  };
  return new TransformStream(transformer);
}
