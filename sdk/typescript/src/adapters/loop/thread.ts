import { currentScope } from "../../context/scope.js";
import { currentRollout } from "../../replay/current.js";
import { isReplaying } from "../../replay/protocol.js";
import { Runs } from "../../replay/runs.js";
import type { Conversation } from "../conversation.js";
import type { Turn } from "../turn.js";

/** A loop that stops early says nothing, so its run is ended after this long with no call under way. */
const QUIET_MS = 60_000;

/** A conversation whose loop the app drives, one request or call at a time. */
export class Thread {
  /** The latest model call. */
  turn: Turn | undefined;
  readonly #caller = currentScope()?.agent;
  #busy = 0;
  #failure: { error: unknown } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isEnded = false;

  constructor(
    readonly conversation: Conversation,
    private readonly onEnd: (thread: Thread) => void,
  ) {
    if (isReplaying) Runs.of(currentRollout(conversation.scope.agent.runId)).closers.push(() => this.#endIfIdle());
  }

  /** Whether the code that is running may go on with it. Call ids alone do not say: some servers reuse them. */
  get isCurrent(): boolean {
    return !this.#isEnded && currentScope()?.agent === this.#caller;
  }

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  begin(): void {
    clearTimeout(this.#timer);
    this.#busy += 1;
  }

  /** A failure is the run's only if the loop does not go on after it. */
  rest(failure?: { error: unknown }): void {
    this.#failure = failure;
    if (this.conversation.run) this.conversation.run.trouble = failure;
    if (--this.#busy === 0 && !this.#isEnded) this.#timer = setTimeout(() => this.end(), QUIET_MS).unref();
  }

  #endIfIdle(): void {
    if (this.#busy === 0) this.end();
  }

  end(output?: unknown): void {
    clearTimeout(this.#timer);
    this.#isEnded = true;
    this.onEnd(this);
    this.conversation.run?.close(output);
  }
}
