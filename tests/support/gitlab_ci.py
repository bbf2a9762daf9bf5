"""Runs a repository's pipelines as GitLab does, as far as the files of `init` need."""

import re
import shutil

import yaml

from support.runners import LARGE, Machine

_KEYWORDS = ("include", "stages", "variables", "workflow")


def merged(below, above):
    """Mappings are merged, and anything else is replaced, by `include` and `extends` alike."""
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: merged(below.get(key), value) for key, value in above.items()}


def configuration(root):
    own, whole = yaml.safe_load((root / ".gitlab-ci.yml").read_text()), {}
    for entry in own["include"]:
        whole = merged(whole, yaml.safe_load((root / entry["local"]).read_text()))
    return merged(whole, own)


def _when(rules, variables):
    for rule in rules:
        condition = rule.get("if", "True").replace("&&", "and")
        if eval(re.sub(r"\$(\w+)", lambda found: repr(variables.get(found[1])), condition)):
            return rule.get("when", "on_success")
    return "never"


def jobs_of(whole, variables):
    """Those of the pipeline that these variables describe; none if it is not created."""

    def extended(job):
        return merged(extended(whole[job["extends"]]), job) if "extends" in job else job

    workflow = whole.get("workflow", {}).get("rules")
    if workflow and _when(workflow, variables) == "never":
        return {}
    # Without workflow rules, a job that has no rules is `only: [branches, tags]`.
    default = [{} if workflow else {"if": '$CI_PIPELINE_SOURCE != "merge_request_event"'}]
    names = (name for name in whole if name not in _KEYWORDS and not name.startswith("."))
    jobs = {name: extended(whole[name]) for name in names}
    for job in jobs.values():
        job["when"] = _when(job.get("rules", default), variables)
    jobs = {name: job for name, job in jobs.items() if job["when"] != "never"}
    assert {needed for job in jobs.values() for needed in job.get("needs", [])} <= jobs.keys()
    return jobs


def push(branch, is_open=True, protected=False):
    return {
        "CI_PIPELINE_SOURCE": "push",
        "CI_COMMIT_BRANCH": branch,
        "CI_COMMIT_REF_PROTECTED": str(protected).lower(),
    } | ({"CI_OPEN_MERGE_REQUESTS": "o/r!7"} if is_open else {})


def merge_request(base="", source="5"):
    return {
        "CI_PIPELINE_SOURCE": "merge_request_event",
        "CI_OPEN_MERGE_REQUESTS": "o/r!7",
        "CI_MERGE_REQUEST_IID": "7",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        "CI_MERGE_REQUEST_PROJECT_ID": "5",
        "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": source,
    }


def run_pipeline(project, hosts, variables, token=None):
    """For the project's HEAD. A job in the environment `benchsys` gets the token, and no torch."""
    hosts.head = project.git("rev-parse", "HEAD")
    jobs, ran, artifacts = jobs_of(configuration(project.root), variables), {}, {}
    hosts.jobs = list(jobs)
    for name, job in jobs.items():
        needs, posts = job.get("needs", []), job.get("environment", {}).get("name") == "benchsys"
        if job["when"] != "always" and any(ran[needed].code for needed in needs):
            continue
        machine = Machine(project.root.parent, project.env, LARGE if posts else ())
        work = machine.check_out(project.root, hosts.head)
        known = variables | {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": f"{hosts.url}/api/v4",
            "CI_COMMIT_SHA": hosts.head,
            "CI_DEFAULT_BRANCH": "main",
            "CI_JOB_TOKEN": "job",
            "CI_PIPELINE_ID": "9",
            "CI_PROJECT_DIR": str(work),
            "CI_PROJECT_ID": "5",
        }
        known |= {"GITLAB_TOKEN": token} if posts and token else {}
        machine.env |= known | {k: _expanded(v, known) for k, v in job["variables"].items()}
        for file in (file for needed in needs for file in artifacts[needed]):
            shutil.copy(file, work)
        ran[name] = machine.shell("\n".join(job["before_script"] + job["script"]), work)
        kept = job.get("artifacts", {})
        paths = kept.get("paths", []) if kept.get("when") == "always" or not ran[name].code else []
        artifacts[name] = [work / path for path in paths if (work / path).exists()]
    return ran


def _expanded(text, variables):
    return re.sub(r"\$(\$|\w+)", lambda found: (variables | {"$": "$"}).get(found[1], ""), text)
