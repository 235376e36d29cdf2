"""A stand-in for a W&B server on loopback. It holds one run, and keeps every request."""

import gzip
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"name": "treated", "entity": {"name": "me"}}


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # each one's path and unpacked body
        self._lines, self._run = [], None

    def login(self):
        """The variables of a user who is logged in here. They leave W&B no other address."""
        return {
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB__STATS_COREWEAVE_METADATA_BASE_URL": self.url,
        }

    def received(self):
        return b"\n".join(self.requests)

    def history(self):
        return [json.loads(line) for line in self._lines]

    def stream(self, request):
        """A client says at which line its rows go, so one that starts afresh overwrites."""
        if chunk := request.get("files", {}).get("wandb-history.jsonl"):
            self._lines[chunk["offset"] : chunk["offset"] + len(chunk["content"])] = chunk[
                "content"
            ]
        return {}

    def answer(self, request):
        operation = re.search(r"(?:query|mutation)\s*(\w*)", request["query"])[1]
        if operation == "UpsertBucket":
            name = request["variables"].get("name") or self._run["name"]
            self._run = {"id": "1", "name": name, "displayName": name, "project": PROJECT}
            return {"upsertBucket": {"bucket": self._run, "inserted": True}}
        if operation == "RunResumeStatus":
            return {"model": PROJECT | {"bucket": self._run and self._run | self._progress()}}
        if operation == "CreateRunFiles":
            names = request["variables"]["files"]
            files = [{"name": name, "uploadUrl": f"{self.url}/files/{name}"} for name in names]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        if operation == "ArtifactType":
            return {"project": {"artifact": None}}
        if operation == "CreateArtifact":  # as if the server had its files already
            artifact = {"id": "1", "state": "COMMITTED", "artifactSequence": {}}
            return {"createArtifact": {"artifact": artifact}}
        if "Viewer" in operation:
            flags = json.dumps({"code_saving_enabled": True})  # a preference of the account
            return {"viewer": {"id": "1", "entity": "me", "flags": flags, "teams": {"edges": []}}}
        if operation == "ServerFeaturesQuery":
            return {"serverInfo": {"features": []}}
        if "Probe" in operation:
            return {
                kind: {"fields": []} for kind in ("QueryType", "MutationType", "ServerInfoType")
            }
        return {}

    def _progress(self):
        return {
            "historyLineCount": len(self._lines),
            "historyTail": json.dumps(self._lines[-1:]),
            "summaryMetrics": self._lines[-1] if self._lines else "{}",
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "config": "{}",
            "tags": [],
            "wandbConfig": '{"t": 1}',  # the telemetry by which a client knows that a run has begun
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] else body
        self.server.requests.append(self.path.encode() + b" " + body)
        answer = {}
        if self.path.endswith("file_stream"):
            answer = self.server.stream(json.loads(body))
        elif self.path.endswith("graphql"):
            answer = {"data": self.server.answer(json.loads(body))}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def serving_one_run():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
