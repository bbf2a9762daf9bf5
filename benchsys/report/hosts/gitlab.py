"""A merge request on GitLab, as a job of GitLab CI sees it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchsys.errors import UsageError
from benchsys.report.hosts.api import Api, HostError
from benchsys.report.hosts.host import Current

_LONGEST_FIELD = 255


class GitLab:
    comment_limit = 1_000_000
    queued = False
    summary: Path | None = None
    token_advice = (
        "set GITLAB_TOKEN, as a variable that is not protected, to a token with the api scope: "
        "CI_JOB_TOKEN cannot write notes"
    )

    def __init__(self, environment: Mapping[str, str], posting: bool = False) -> None:
        """A job that is only `posting` needs no target branch."""
        get = environment.get
        on_branch = not get("CI_MERGE_REQUEST_IID") and get("CI_OPEN_MERGE_REQUESTS")
        try:
            if on_branch:  # as in group/project!12,group/other!3
                target, _, number = on_branch.split(",")[0].rpartition("!")
            else:
                number = environment["CI_MERGE_REQUEST_IID"]
                target = get("CI_MERGE_REQUEST_PROJECT_ID") or environment["CI_PROJECT_ID"]
            self.number, self.tested = int(number), environment["CI_COMMIT_SHA"]
            root = environment["CI_API_V4_URL"]
        except (KeyError, ValueError) as error:
            raise UsageError(
                f"this pipeline has no merge request ({error!r}): give the job the rule "
                '$CI_PIPELINE_SOURCE == "merge_request_event"'
            ) from None
        # The source's and the target's commits are set in merged-results pipelines only.
        self.head = get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or self.tested
        self.targets = list(filter(None, [get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")]))
        self.fork_point = None if self.targets else get("CI_MERGE_REQUEST_DIFF_BASE_SHA")
        self.labels = get("CI_MERGE_REQUEST_LABELS", "").split(",")
        self._request = f"/projects/{quote(target, safe='')}/merge_requests/{self.number}"
        self._project = f"/projects/{quote(get('CI_PROJECT_ID', target), safe='')}"
        self._pipeline = get("CI_PIPELINE_ID")
        self.has_token = bool(get("GITLAB_TOKEN"))
        self._api = Api(root, {"PRIVATE-TOKEN": get("GITLAB_TOKEN", "")})
        if on_branch and not posting:
            as_job = Api(root, {"JOB-TOKEN": get("CI_JOB_TOKEN", "")})
            self._ask_for_target(self._api if self.has_token else as_job)

    def _ask_for_target(self, api: Api) -> None:
        """A branch pipeline's variables do not name it, and a guess could give a wrong base."""
        try:
            request = api.request("GET", self._request)
        except HostError as error:
            raise HostError(
                f"this branch pipeline cannot learn its merge request's target ({error}): let "
                '`workflow: rules` allow $CI_PIPELINE_SOURCE == "merge_request_event" instead'
            ) from None
        tip = (request.get("diff_refs") or {}).get("start_sha")  # null while GitLab prepares it
        self.targets = list(filter(None, [tip, f"remotes/origin/{request['target_branch']}"]))
        self.labels = list(request["labels"])

    def current(self) -> Current:
        request = self._api.request("GET", self._request)
        return Current(request["sha"], list(request["labels"]))

    def comments(self) -> Iterator[dict[str, Any]]:
        return (
            note for note in self._api.pages(f"{self._request}/notes") if not note.get("system")
        )

    def is_ours(self, comment: dict[str, Any]) -> bool:
        try:
            return bool(self._api.request("GET", "/user")["id"] == comment["author"]["id"])
        except (HostError, KeyError):
            return True  # GitLab itself refuses to edit another's note

    def create(self, body: str) -> None:
        self._api.request("POST", f"{self._request}/notes", once=True, json={"body": body})

    def edit(self, comment_id: int, body: str) -> None:
        self._api.request("PUT", f"{self._request}/notes/{comment_id}", json={"body": body})

    def set_status(self, name: str, exit_code: int, text: str, link: str | None) -> None:
        """In this very pipeline; a status without one would start a pipeline of its own.

        GitLab refuses the name of any job in the pipeline, and `benchsys` is the usual one.
        """
        state = "failed" if exit_code else "success"
        status = {"name": f"{name} verdict", "state": state, "description": text[:_LONGEST_FIELD]}
        status |= {"target_url": link} if link and len(link) <= _LONGEST_FIELD else {}
        status |= {"pipeline_id": self._pipeline} if self._pipeline else {}
        sha = self.tested if self._pipeline else self.head
        self._api.request("POST", f"{self._project}/statuses/{sha}", json=status)
