"""A simulated OpenAI-compatible server on loopback. It needs only the standard library, so any venv can run it.

Words in the conversation choose the reply: `[http400]`, `[length]`, `[no-ids]`, `[slow]`, and `[tool]`, which calls
the first tool offered until a tool has answered.
"""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT_TOKENS = 7
RESPONSE_TOKENS = 3
SLOW_SECONDS = 30


@contextmanager
def fake_model():
    """Yields the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def completion(request):
    messages = request.get("messages", [])
    script = json.dumps(messages)
    message, finish_reason = {"role": "assistant", "content": "It is 4."}, "length" if "[length]" in script else "stop"
    if "[tool]" in script and not any(message.get("role") == "tool" for message in messages):
        name = request["tools"][0]["function"]["name"] if request.get("tools") else "add"
        call = {"id": "call-1", "type": "function", "function": {"name": name, "arguments": "{}"}}
        message, finish_reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    response = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model", "fake"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": PROMPT_TOKENS,
            "completion_tokens": RESPONSE_TOKENS,
            "total_tokens": PROMPT_TOKENS + RESPONSE_TOKENS,
        },
    }
    if "[no-ids]" not in script:  # As vLLM returns them. They differ by turn, since trainers merge equal prompts.
        response["prompt_token_ids"] = [len(messages)] * PROMPT_TOKENS
        response["choices"][0]["token_ids"] = list(range(RESPONSE_TOKENS))
    return response


def _as_stream(response):
    [choice] = response["choices"]
    delta = choice.pop("message")
    chunk = {**response, "object": "chat.completion.chunk", "choices": [{**choice, "delta": delta}]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, json.dumps({"object": "list", "data": [{"id": "fake", "object": "model"}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script = json.dumps(request.get("messages"))
        if "[slow]" in script:
            time.sleep(SLOW_SECONDS)
        if "[http400]" in script:
            self._send(400, json.dumps({"error": {"message": "simulated failure", "type": "invalid_request_error"}}))
        elif request.get("stream"):
            self._send(200, _as_stream(completion(request)), "text/event-stream")
        else:
            self._send(200, json.dumps(completion(request)))

    def _send(self, status, text, kind="application/json"):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
