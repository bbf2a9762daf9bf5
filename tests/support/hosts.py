"""GitHub, GitLab and a webhook on loopback, with the limits that the real ones enforce."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

BOT = {"user": {"login": "github-actions[bot]", "type": "Bot"}, "author": {"id": 1}}
PERSON = {"user": {"login": "someone", "type": "User"}, "author": {"id": 2}}


class Hosts:
    def __init__(self):
        self.comments, self.statuses, self.messages, self.requests = [], [], [], []
        self.head, self.labels = "", []
        self.target, self.jobs = "main", ["benchsys", "benchsys-comment"]
        """A merge request's target branch, and the names of its pipeline's jobs."""
        self.interruptions = []
        """Replies (method, code, headers, with effect) that the next such requests get instead."""
        self.on_message = lambda: None
        """Called when the webhook has taken a message, before it answers."""
        hosts = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                length = int(self.headers.get("Content-Length", 0))
                body = json.loads(self.rfile.read(length)) if length else None
                code, headers, reply = hosts.reply(self.command, self.path, self.headers, body)
                data = json.dumps(reply).encode()
                self.send_response(code)
                for name, value in (headers | {"Content-Length": len(data)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PATCH = do_PUT = answer

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add_comment(self, body, author=PERSON, **more):
        self.comments.append({"id": len(self.comments) + 1, "body": body, **author, **more})
        return self.comments[-1]

    @property
    def ours(self):
        return [comment["body"] for comment in self.comments if comment["author"]["id"] == 1]

    def reply(self, method, target, headers, body):
        self.requests.append((method, target))
        if self.interruptions and self.interruptions[0][0] == method:
            _, code, extra, effect = self.interruptions.pop(0)
            if effect:
                self.route(method, target, headers, body)
            return code, extra, {"message": "try later"}
        code, reply = self.route(method, target, headers, body)
        return code, {}, reply

    def route(self, method, target, headers, body):
        url = urlsplit(target)
        path, query, gitlab = url.path, parse_qs(url.query), url.path.startswith("/api/v4")
        if path == "/hook":
            self.messages.append(body["text"])
            self.on_message()
            return 200, "ok"
        token = headers.get("PRIVATE-TOKEN") if gitlab else headers.get("Authorization", "")[7:]
        if gitlab and headers.get("JOB-TOKEN") == "job" and method == "GET" and "merge_req" in path:
            token = "reader"
        if token not in ("writer", "reader"):
            return 401, {"message": "Bad credentials"}
        if method != "GET" and token == "reader":
            return 403, {"message": "Resource not accessible by integration"}
        if method != "GET" and len(body.get("body", "")) > (1_000_000 if gitlab else 65_536):
            return 422, {"message": "Body is too long"}
        route = f"{method} {re.sub('^/api/v4/projects/(5|o%2Fr)|^/repos/o/r', '', path)}"
        if route in ("GET /issues/7/comments", "GET /merge_requests/7/notes"):
            size = min(int(query.get("per_page", [20 if gitlab else 30])[0]), 100)
            start = size * (int(query.get("page", [1])[0]) - 1)
            return 200, self.comments[:: -1 if gitlab else 1][start : start + size]
        if route in ("POST /issues/7/comments", "POST /merge_requests/7/notes"):
            return 201, self.add_comment(body["body"], BOT)
        if edit := re.fullmatch(
            r"(?:PATCH /issues/comments|PUT /merge_requests/7/notes)/(\d+)", route
        ):
            self.comments[int(edit[1]) - 1]["body"] = body["body"]
            return 200, {}
        if route.startswith("POST /statuses/"):
            states = ("success", "failed") if gitlab else ("success", "failure", "error")
            if len(body["description"]) > (255 if gitlab else 140) or body["state"] not in states:
                return 422, {"message": "Validation Failed"}
            if gitlab and body["name"] in self.jobs:  # GenericCommitStatus's validations
                return 400, {"message": {"name": ["has already been taken"]}}
            if gitlab and len(body.get("target_url", "")) > 255:
                return 400, {"message": {"target_url": ["is too long"]}}
            self.statuses.append(body | {"sha": path.rpartition("/")[2]})
            return 201, {}
        others = {
            "GET /pulls/7": {
                "head": {"sha": self.head},
                "labels": [{"name": n} for n in self.labels],
            },
            "GET /merge_requests/7": {
                "sha": self.head,
                "labels": self.labels,
                "target_branch": self.target,
                "diff_refs": None,
            },
            "GET /api/v4/user": {"id": 1},
        }
        return (200, others[route]) if route in others else (403 if path == "/user" else 404, {})

    def github(self, folder, head, base="0" * 40, tested=None, token="writer", event=None):
        """The environment of a job of GitHub Actions."""
        self.head = self.head or head
        request = {"number": 7, "head": {"sha": head}, "base": {"sha": base, "ref": "main"}}
        (folder / "event.json").write_text(json.dumps(event or {"pull_request": request}))
        return {
            "GITHUB_API_URL": self.url,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_SHA": tested or "f" * 40,
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_TOKEN": token,
        }

    def gitlab(self, head, token="writer", **more):
        self.head = self.head or head
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": f"{self.url}/api/v4",
            "CI_PROJECT_ID": "5",
            "CI_MERGE_REQUEST_IID": "7",
            "CI_COMMIT_SHA": head,
            "CI_JOB_TOKEN": "job",
            "GITLAB_TOKEN": token,
            **more,
        }
