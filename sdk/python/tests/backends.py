"""A plain OTLP/HTTP receiver, which can also relay, stall or refuse."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Backend(ThreadingHTTPServer):
    """`answer` may give a status to refuse a request with. What is accepted is passed on to `relay_to`."""

    def __init__(self, relay_to=None, answer=lambda request: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.relay_to = relay_to
        self.answer = answer
        self.requests = []
        self.accepted = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that gave up on a stalled request is no error."""

    def bodies(self, path):
        return [request.body for request in self.accepted if request.path == path]

    def spans(self):
        exports = map(ExportTraceServiceRequest.FromString, self.bodies("/v1/traces"))
        scopes = [scope for export in exports for resource in export.resource_spans for scope in resource.scope_spans]
        return [span for scope in scopes for span in scope.spans]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = b""
        self.server.requests.append(self)
        self.reply(self.server.answer(self) or 404)

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(self)
        if refusal := self.server.answer(self):
            return self.reply(refusal)
        self.server.accepted.append(self)
        if not self.server.relay_to:
            return self.reply(200)
        headers = {"content-type": self.headers["content-type"]}
        answer = urllib3.request("POST", self.server.relay_to + self.path, body=self.body, headers=headers, timeout=60)
        return self.reply(answer.status)

    def reply(self, status):
        self.send_response(status)
        self.send_header("content-length", "0")
        self.send_header("location", "/moved")
        self.end_headers()

    def log_message(self, *_):
        pass
