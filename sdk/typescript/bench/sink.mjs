// Accepts OTLP requests and discards them. It is a separate process, so that its CPU time is not measured.
import { createServer } from "node:http";

const server = createServer((request, response) => request.resume().on("end", () => response.end()));
server.listen(0, "127.0.0.1", () => process.send(`http://127.0.0.1:${server.address().port}`));
process.on("disconnect", () => process.exit());
