"""The example Alertmanager configuration, delivering to a receiver on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from tests.services.process import free_port
from tests.services.prometheus import Alertmanager
from tests.support import ROOT

EXAMPLE = ROOT / "deploy/alertmanager/alertmanager.yml"


@contextmanager
def notifying(directory, receiver="webhook"):
    """Yields Alertmanager, and the list of what it has posted. Only addresses and waits differ from the example."""
    with _receiving() as (url, posts):
        (directory / "slack-url").write_text(url)
        config = yaml.safe_load(EXAMPLE.read_text())
        config["route"] |= {"receiver": receiver, "group_wait": "1s", "group_interval": "1s"}
        webhook, slack = config["receivers"]
        webhook["webhook_configs"][0]["url"] = url
        slack["slack_configs"][0]["api_url_file"] = str(directory / "slack-url")
        (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
        with Alertmanager(directory, directory / "alertmanager.yml") as alertmanager:
            yield alertmanager, posts


@contextmanager
def _receiving():
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", free_port()), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", posts
        finally:
            server.shutdown()
