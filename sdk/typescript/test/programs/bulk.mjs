// Ends while a request too large for the socket's buffers is still being written.
import { setTimeout as sleep } from "node:timers/promises";
import { tool } from "untaken";

const dump = tool("dump", () => "x".repeat(3_900_000));
dump();
dump();
await sleep(500);
const done = Date.now();
process.on("exit", () => console.log(Date.now() - done));
