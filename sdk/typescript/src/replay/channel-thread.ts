/** Holds the socket to the engine, for a thread that blocks until it is answered. */

import { connect } from "node:net";
import { createInterface } from "node:readline";
import { workerData, type MessagePort } from "node:worker_threads";

export interface Wiring {
  readonly host: string;
  readonly port: number;
  /** Takes a `Request`, and gives a line, or null once the connection has closed. */
  readonly pipe: MessagePort;
  /** Counts what has been put in the pipe. */
  readonly replies: Int32Array;
}

export interface Request {
  readonly line: string;
  /** Whether the reply comes from the engine, or only says that the line has left. */
  readonly isQuestion: boolean;
}

const { host, port, pipe, replies } = workerData as Wiring;

function reply(line: string | null): void {
  pipe.postMessage(line);
  Atomics.add(replies, 0, 1);
  Atomics.notify(replies, 0);
}

try {
  const socket = connect({ host, port, noDelay: true });
  // An error is followed by `close`.
  createInterface(socket)
    .on("line", reply)
    .on("error", () => undefined);
  socket.on("error", () => undefined).on("close", () => reply(null));
  pipe.on("message", ({ line, isQuestion }: Request) => {
    socket.write(`${line}\n`, isQuestion ? undefined : () => reply("null"));
  });
} catch {
  reply(null);
}
