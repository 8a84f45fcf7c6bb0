"""Simulated steps, and an HTTP server that answers as it is told."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.services.process import wait_until

PATIENCE = 60


def healthy(step, size=32, **fields):
    return [{"step": step, "group": number // 8, "reward": number % 2, **fields} for number in range(size)]


def unscored(step, size=32, **fields):
    return healthy(step, size, **{"reward": None, **fields})


def append(path, *steps):
    with path.open("a") as file:
        file.write("".join(json.dumps(row) + "\n" for rows in steps for row in rows))


class Endpoint(ThreadingHTTPServer):
    """`answer` takes the request's handler, and returns a status, headers and a body, or None if it answered itself."""

    def __init__(self, answer=lambda request: (200, {}, b"ok")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.closing = answer, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def posts(self, at_least=0):
        wait_until(lambda: len(self.requests) >= at_least, PATIENCE, f"{at_least} posts")
        return [json.loads(request.body) for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        if answer := self.server.answer(self):
            status, headers, body = answer
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
