"""From a git remote to the links on pages, in the terminal and in notifications."""

import html

import pytest

from benchsys.report import webhook
from benchsys.report.digest import digest
from benchsys.settings import Settings
from benchsys.spec.forge import Forge, web_address
from benchsys.spec.result import Commit
from benchsys.store import alerts

from support.dashboard import client_for
from support.exchange import StoreProject
from support.nights import Nights

GITHUB = "commit/{bad}", "compare/{good}...{bad}"
GITLAB = "-/commit/{bad}", "-/compare/{good}...{bad}"
CLOUD = "commits/{bad}", "branches/compare/{bad}%0D{good}"
SERVER = "commits/{bad}", "compare/commits?sourceBranch={bad}&targetBranch={good}"
AZURE = "commit/{bad}", "branchCompare?baseVersion=GC{good}&targetVersion=GC{bad}"
HOSTS = [
    ("github.com/a/b", GITHUB, "git@github.com:a/b.git", "https://x:secret@github.com/a/b.git/"),
    ("gitlab.com/a/s/b", GITLAB, "git@gitlab.com:a/s/b.git", "https://gitlab.com/a/s/b.git"),
    ("bitbucket.org/a/b", CLOUD, "git@bitbucket.org:a/b.git", "https://me@bitbucket.org/a/b.git"),
    (
        "code.invalid/projects/OPS/repos/b",
        SERVER,
        "ssh://git@code.invalid:7999/ops/b.git",
        "https://me@code.invalid/scm/ops/b.git",
    ),
    ("codeberg.org/a/b", GITHUB, "ssh://git@codeberg.org:22/a/b.git", "https://codeberg.org/a/b"),
    (
        "dev.azure.com/a/p/_git/b",
        AZURE,
        "git@ssh.dev.azure.com:v3/a/p/b",
        "https://a@dev.azure.com/a/p/_git/b",
    ),
]


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """A project that measured every tenth commit, and the ends of the range that broke a case."""
    project = StoreProject(tmp_path_factory.mktemp("sparse") / "project")
    project.commit()
    for number in range(1, 21):
        project.git("commit", "--allow-empty", "-qm", f"subject {number}")
    shas = project.git("rev-list", "--reverse", "HEAD").split()
    project.git("remote", "add", "origin", "elsewhere")
    nights = Nights(project)
    for place, value in ((0, 1.0), (10, 1.0), (20, "wrong")):
        nights.add({"a": value}, shas[place])
    yield nights, {"good": shas[10], "bad": shas[20]}
    nights.database.close()


def check(nights, ends, address, pages):
    nights.detect()
    commit, link = (f"https://{address}/{page.format(**ends)}" for page in pages)
    client, found = client_for(nights.database), alerts.load(nights.database, "default")
    home = client.get("/").text
    assert f'Somewhere in <a href="{html.escape(link)}">a range of 10 commits</a>' in home
    assert f'href="{commit}"' in home and "secret" not in home
    (alert,) = client.get("/api/alerts").json["alerts"]
    assert (alert["commit_count"], alert["commits_url"], alert["culprit"]) == (10, link, None)
    for text, form in (
        (nights.project.cli("alerts").out, f" {link}\n"),
        (digest(Settings(), found, [], None, []), f"]({link})"),
        (digest(Settings(), [], found, None, []), f"]({link})"),
        (webhook.message(Settings(), found), f"<{html.escape(link)}|"),
    ):
        assert "somewhere in a range of 10 commits" in text and form in text
        assert "subject 20" not in text


@pytest.mark.parametrize(("address", "pages", "ssh", "https"), HOSTS, ids=[h[0] for h in HOSTS])
def test_each_host_gets_its_own_links(sparse, address, pages, ssh, https):
    for remote in (ssh, https):
        sparse[0].project.git("remote", "set-url", "origin", remote)
        check(*sparse, address, pages)


def test_the_settings_name_a_host_that_is_not_recognised(sparse):
    project = sparse[0].project
    project.git("remote", "set-url", "origin", "work:a/b.git")
    project.write("benchsys.toml", 'forge = "gitlab"\nrepository = "https://code.invalid/a/b/"')
    try:
        check(*sparse, "code.invalid/a/b", GITLAB)
    finally:
        (project.root / "benchsys.toml").unlink()


@pytest.mark.parametrize(
    ("remote", "kind", "address"),
    [
        ("ssh://git@ssh.github.com:443/a/b.git", None, "https://github.com/a/b"),
        ("http://h.invalid:3000/git/a/b.git", None, "http://h.invalid:3000/git/a/b"),
        ("https://h.invalid/bb/scm/~me/b.git", None, "https://h.invalid/bb/users/me/repos/b"),
        ("git@h.invalid:a/b.git", "bitbucket-server", "https://h.invalid/projects/A/repos/b"),
        ("https://gitlab.invalid/scm/a/b.git", None, "https://gitlab.invalid/scm/a/b"),
        *((local, None, None) for local in ("", "/srv/a:b.git", "../b", "file:///srv/b.git")),
    ],
)
def test_other_remotes(remote, kind, address):
    assert web_address(remote, kind) == address


def test_an_address_cannot_end_a_link():
    link = Forge("https://h.invalid/a)|<b> c").commit("a/b")
    assert link == "https://h.invalid/a%29%7C%3Cb%3E%20c/commit/a%2Fb"


@pytest.mark.parametrize(
    ("parent", "words"),
    [("a" * 40, "in one commit, bbbbbbbbbb it"), (None, "somewhere in a range of commits, a")],
)
def test_without_git_only_a_parent_tells_the_range(store_project, parent, words):
    nights = Nights(store_project)
    nights.add({"a": 1.0}, Commit("a" * 40, None, None, None), kind="import")
    nights.add({"a": "wrong"}, Commit("b" * 40, parent, "it", None), kind="import")
    nights.database.close()
    assert words in store_project.cli("detect").out
