"""A pull request on GitHub, as a job of GitHub Actions sees it."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchsys.errors import UsageError
from benchsys.report.hosts.api import Api, HostError
from benchsys.report.hosts.host import Current

_STATES = {0: "success", 1: "failure"}
_DESCRIPTION = 140
_QUEUE_BRANCH = re.compile(r"/pr-(\d+)-[0-9a-f]+$")  # gh-readonly-queue/BASE/pr-NUMBER-SHA


class GitHub:
    comment_limit = 65_536
    fork_point: str | None = None
    queued = False
    token_advice = (
        "GITHUB_TOKEN needs `pull-requests: write` and `statuses: write`. A fork's never has them: "
        "have a workflow_run job post the saved report with `benchsys pr --post`"
    )

    def __init__(self, environment: Mapping[str, str], claimed: int | None) -> None:
        """`claimed` is the number in a saved report: a follow-up job's event has none for forks."""
        try:
            event = json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())
            self._repository = f"/repos/{environment['GITHUB_REPOSITORY']}"
            self._read(event, environment, claimed)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read GitHub's event: {error!r}") from None
        token = environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN")
        self.has_token = bool(token)
        headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {token}"}
        self._api = Api(environment.get("GITHUB_API_URL", "https://api.github.com"), headers)
        summary = environment.get("GITHUB_STEP_SUMMARY")
        self.summary = Path(summary) if summary else None

    def _read(self, event: Any, environment: Mapping[str, str], claimed: int | None) -> None:
        self.labels: list[str] = []
        self.targets: list[str] = []
        if claimed is not None and "workflow_run" in event:
            run = event["workflow_run"]
            self.number = claimed
            self.head = self.tested = str(run["head_sha"])
            if run.get("event") == "merge_group":
                self._in_queue(run["head_branch"])
            return
        if group := event.get("merge_group"):
            # Its base is the entry before it in the queue, and may lie several commits back.
            self.head = self.tested = str(group["head_sha"])
            self.fork_point = str(group["base_sha"])
            self._in_queue(group["head_ref"])
            return
        if "pull_request" not in event:
            kind = environment.get("GITHUB_EVENT_NAME", "this")
            raise UsageError(
                f"the {kind} event has no pull request: run on `pull_request` or `merge_group`"
            )
        request = event["pull_request"]
        head, base = request["head"], request["base"]
        privileged = environment.get("GITHUB_EVENT_NAME") == "pull_request_target"
        if privileged and claimed is None and head.get("repo") != base.get("repo"):
            raise UsageError(
                "pull_request_target would run a fork's code beside the repository's secrets: "
                "run on `pull_request`, as the workflows of `benchsys init` do"
            )
        self.number = int(request.get("number") or event["number"])
        self.head, self.tested = str(head["sha"]), environment.get("GITHUB_SHA", "")
        self.targets = [base["sha"], *([f"remotes/origin/{base['ref']}"] if "ref" in base else [])]
        self.labels = [label["name"] for label in request.get("labels", [])]

    def _in_queue(self, branch: str) -> None:
        """The event names no pull request, but the queue's branch does. Its labels still count."""
        found = _QUEUE_BRANCH.search(branch)
        self.queued, self.number = True, int(found[1]) if found else 0

    def current(self) -> Current:
        if self.queued and not self.number:
            return Current(self.head, [])
        request = self._api.request("GET", f"{self._repository}/pulls/{self.number}")
        head = self.head if self.queued else request["head"]["sha"]
        return Current(head, [label["name"] for label in request["labels"]])

    def comments(self) -> Iterator[dict[str, Any]]:
        return self._api.pages(f"{self._repository}/issues/{self.number}/comments")

    def is_ours(self, comment: dict[str, Any]) -> bool:
        """Anybody can start a comment with our marker. An app's token has no /user."""
        author = comment.get("user") or {}
        if author.get("type") != "User":
            return True
        try:
            return bool(self._api.request("GET", "/user")["login"] == author["login"])
        except HostError:
            return False

    def create(self, body: str) -> None:
        path = f"{self._repository}/issues/{self.number}/comments"
        self._api.request("POST", path, once=True, json={"body": body})

    def edit(self, comment_id: int, body: str) -> None:
        path = f"{self._repository}/issues/comments/{comment_id}"
        self._api.request("PATCH", path, json={"body": body})

    def set_status(self, name: str, exit_code: int, text: str, link: str | None) -> None:
        state = _STATES.get(exit_code, "error")
        status = {"context": name, "state": state, "description": text[:_DESCRIPTION]}
        status |= {"target_url": link} if link else {}
        self._api.request("POST", f"{self._repository}/statuses/{self.head}", json=status)
