"""An API with no notahuman code. It listens on loopback, so that only the proxy in front of it can reach it."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Forecast(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if not (agent_id := self.headers["X-Agent-Id"]):
            self.send_error(403, "Call this API through its proxy")
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"forecast": "sunny", "for": agent_id}).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Forecast).serve_forever()
