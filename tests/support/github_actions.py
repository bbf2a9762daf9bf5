"""Runs a repository's workflows as GitHub Actions does, as far as those of `init` need."""

import json
import re
import shutil

import yaml

from support.project import Finished
from support.runners import LARGE, Machine

_WITHOUT_EFFECT = ("actions/setup-python", "actions/cache/restore", "actions/cache/save")


def evaluate(expression, context):
    def value(found):
        if found[0].startswith("'"):
            return found[0]
        place = context
        for name in found[0].split("."):
            place = (place or {}).get(name)
        return repr(place)

    text = str(expression).removeprefix("${{").removesuffix("}}").replace("!cancelled()", "'yes'")
    text = re.sub(r"'[^']*'|[a-z][\w.-]*", value, " ".join(text.split()))
    return eval(text.replace("&&", "and").replace("||", "or"))


def expand(text, context):
    return re.sub(r"\$\{\{.*?}}", lambda found: str(evaluate(found[0], context)), str(text))


class Actions:
    """`project` is the repository on GitHub, with the default branch `main`."""

    def __init__(self, project, hosts):
        self._project, self._hosts = project, hosts

    def pull_request(self, branch, repository=1):
        """What each job that ran has printed, by the name of its workflow."""
        git = self._project.git
        head, base = git("rev-parse", branch), git("rev-parse", "main")
        tree = git("merge-tree", "--write-tree", base, head)
        merge = git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge")
        git("update-ref", ref := "refs/pull/7/merge", merge)
        self._hosts.head = head
        request = {"number": 7, "head": {"sha": head, "repo": {"id": repository}}, "labels": []}
        request["base"] = {"sha": base, "ref": "main", "repo": {"id": 1}}
        return self._trigger("pull_request", {"pull_request": request}, ref, merge, (branch, head))

    def merge_group(self, base, head):
        branch = f"gh-readonly-queue/main/pr-7-{base}"
        self._project.git("update-ref", ref := f"refs/heads/{branch}", head)
        group = {"head_sha": head, "head_ref": ref, "base_sha": base, "base_ref": "refs/heads/main"}
        return self._trigger("merge_group", {"merge_group": group}, ref, head, (branch, head))

    def schedule(self, **secrets):
        main = self._project.git("rev-parse", "main")
        return {
            workflow["name"]: self._run(workflow, "schedule", {}, "refs/heads/main", main, secrets)
            for workflow in self._workflows(main, "schedule")
        }

    def _workflows(self, commit, trigger):
        names = self._project.git("ls-tree", "--name-only", commit, ".github/workflows/").split()
        found = (yaml.safe_load(self._project.git("show", f"{commit}:{name}")) for name in names)
        return [workflow for workflow in found if trigger in workflow[True]]  # YAML's `on`

    def _trigger(self, name, event, ref, commit, source):
        ran, main = {}, self._project.git("rev-parse", "main")
        for workflow in self._workflows(commit, name):
            self._artifacts = {}
            done = ran[workflow["name"]] = self._run(workflow, name, event, ref, commit)
            run = {"id": 1, "name": workflow["name"], "event": name}
            run |= {"head_branch": source[0], "head_sha": source[1]}
            run["conclusion"] = "skipped" if not done else "failure" if done.code else "success"
            for after in self._workflows(main, "workflow_run"):
                if workflow["name"] in after[True]["workflow_run"]["workflows"]:
                    ran[f"after {workflow['name']}"] = self._run(
                        after, "workflow_run", {"workflow_run": run}, "refs/heads/main", main
                    )
        return {name: done for name, done in ran.items() if done}

    def _run(self, workflow, name, event, ref, commit, secrets=None):
        """A workflow that can post gets a machine without torch. None if its job is skipped."""
        (job,) = workflow["jobs"].values()
        posts = workflow["permissions"].get("statuses") == "write"
        event = event | {"repository": {"id": 1}}
        github = {"event": event, "event_name": name, "token": "writer" if posts else "reader"}
        if not evaluate(job.get("if", "'yes'"), {"github": github}):
            return None
        machine = Machine(self._project.root.parent, self._project.env, LARGE if posts else ())
        (temp := machine.folder / "temp").mkdir()
        (temp / "event.json").write_text(json.dumps(event))
        (temp / "path").touch()
        machine.env |= {
            "GITHUB_API_URL": self._hosts.url,
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_PATH": str(temp / "path"),
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_SHA": commit,
            "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
            "RUNNER_TEMP": str(temp),
            **workflow["env"],
        }
        context = {"github": github, "runner": {"temp": str(temp)}, "secrets": secrets}
        folder = machine.folder / "work" / workflow["defaults"]["run"]["working-directory"]
        whole = Finished(0, "", "")
        for step in job["steps"]:
            if whole.code and "cancelled()" not in step.get("if", ""):
                continue
            if "uses" in step:
                self._use(step, machine, context)
                continue
            variables = {k: expand(v, context) for k, v in step.get("env", {}).items()}
            variables["PATH"] = ":".join(
                [*(temp / "path").read_text().split(), machine.env["PATH"]]
            )
            done = machine.shell(expand(step["run"], context), folder, variables)
            whole = Finished(done.code, whole.out + done.out, whole.err + done.err)
        return whole

    def _use(self, step, machine, context):
        action, given = step["uses"].partition("@")[0], step["with"]
        if action == "actions/checkout":
            assert "ref" not in given
            work = machine.check_out(self._project.root, machine.env["GITHUB_SHA"])
            if machine.env["GITHUB_REF"] == "refs/heads/main":
                machine.shell("git checkout -qB main", work)
            # As in a private repository, to which the job has no credentials left.
            machine.shell("git remote set-url origin /nowhere", work)
            assert given.get("fetch-depth") == 0 or "workflow_run" in context["github"]["event"]
        elif action == "actions/upload-artifact":
            if (path := machine.folder / expand(given["path"], context)).exists():
                self._artifacts[given["name"]] = path
        elif action == "actions/download-artifact":
            if found := self._artifacts.get(given["name"]):
                (target := machine.folder / expand(given["path"], context)).mkdir()
                shutil.copy(found, target)
            assert found or step.get("continue-on-error")
        else:
            assert action in _WITHOUT_EFFECT
