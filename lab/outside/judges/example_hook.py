"""The example hook's code, run by Python against a web server on loopback."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

from samtranslator.yaml_helper import yaml_parse

from outside.host import PROJECT, Json
from outside.judges import require


class Application(BaseHTTPRequestHandler):
    """Answers with the status that the path names."""

    def do_GET(self) -> None:
        self.send_response(int(self.path.strip("/")))
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def answer_for(url: str) -> Json:
    template = yaml_parse((PROJECT / "infra/examples/smoke-hook.yaml").read_text())
    module: dict[str, Json] = {}
    exec(template["Resources"]["Hook"]["Properties"]["Code"]["ZipFile"], module)
    with patch.dict(os.environ, URL=url, no_proxy="*"):
        return module["handler"]({"cluster": "shop", "point": "afterNodes"}, None)


def judge() -> str:
    with HTTPServer(("127.0.0.1", 0), Application) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        answers = [answer_for(f"http://127.0.0.1:{server.server_port}/{status}") for status in (200, 503)]
        server.shutdown()
    require([it["status"] for it in answers] == ["SUCCEEDED", "IN_PROGRESS"], str(answers))
    return "the example passes a page that answers, and waits for one that fails"
