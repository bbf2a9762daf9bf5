"""The web pages of a repository's commits, on the code hosts whose addresses are known."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

ForgeKind = Literal["github", "gitlab", "gitea", "bitbucket", "bitbucket-server", "azure"]

_PAGES: dict[str, tuple[str, str]] = {
    "github": ("commit/{sha}", "compare/{good}...{bad}"),
    "gitea": ("commit/{sha}", "compare/{good}...{bad}"),
    "gitlab": ("-/commit/{sha}", "-/compare/{good}...{bad}"),
    "bitbucket": ("commits/{sha}", "branches/compare/{bad}%0D{good}"),
    "bitbucket-server": ("commits/{sha}", "compare/commits?sourceBranch={bad}&targetBranch={good}"),
    "azure": ("commit/{sha}", "branchCompare?baseVersion=GC{good}&targetVersion=GC{bad}"),
}
_SIGNS = {
    "github": r"https://github\.com/.*",
    "gitlab": r"https?://[^/]*gitlab.*",
    "bitbucket": r"https://bitbucket\.org/.*",
    "bitbucket-server": r".*/(projects|users)/[^/]+/repos/[^/]+",
    "azure": r".*/_git/[^/]+",
}
_HOST = r"(?P<host>\[[^]]+\]|[^/:]+)"
_URL = rf"{_HOST}(:(?P<port>\d*))?/(?P<path>.+)"
_SCP = rf"{_HOST}:(?P<port>)/?(?P<path>.+)"
_SSH_PORT_OF_BITBUCKET = "7999"
_SSH_HOSTS = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}


@dataclass(frozen=True)
class Forge:
    address: str | None = None
    kind: str | None = None
    """Without it the address decides, and an unknown host is taken to be like GitHub."""

    def commit(self, sha: str) -> str | None:
        return self._page(0, sha=sha)

    def range(self, good: str, bad: str) -> str | None:
        """The commits after `good`, up to `bad`."""
        return self._page(1, good=good, bad=bad)

    def _page(self, which: int, **commits: str) -> str | None:
        address = (self.address or "").rstrip("/")
        if not address.startswith(("http://", "https://")):
            return None
        signs = (kind for kind, sign in _SIGNS.items() if re.fullmatch(sign, address, re.I))
        pages = _PAGES.get(self.kind or "") or _PAGES[next(signs, "github")]
        page = pages[which].format(**{name: quote(sha, safe="") for name, sha in commits.items()})
        return f"{quote(address, safe=':/%[]~')}/{page}"  # so that it cannot end a link's markup


def web_address(remote: str, kind: ForgeKind | None = None) -> str | None:
    """Where a remote's pages are, without any credentials that its URL holds."""
    scheme, separator, rest = remote.rstrip("/").removesuffix(".git").partition("://")
    place = (rest if separator else scheme).rpartition("@")[2]
    if not (parts := re.fullmatch(_URL if separator else _SCP, place)):
        return None
    host, port, path = parts["host"], parts["port"], parts["path"]
    if separator and scheme in ("http", "https"):
        site = f"{scheme}://{host}" + (f":{port}" if port else "")
        served = re.fullmatch(r"(.+/)?scm/([^/]+)/([^/]+)", path)
        if served and (kind == "bitbucket-server" if kind else "gitlab" not in host):
            return _on_bitbucket_server(f"{site}/{served[1] or ''}", served[2], served[3])
        return f"{site}/{path}"
    if separator and scheme not in ("ssh", "git+ssh", "git"):
        return None
    host = _SSH_HOSTS.get(host, host)
    if host == "ssh.dev.azure.com" and (named := re.fullmatch(r"v3/(.+)/([^/]+)", path)):
        return f"https://dev.azure.com/{named[1]}/_git/{named[2]}"
    own_server = port == _SSH_PORT_OF_BITBUCKET or ("bitbucket" in host and host != "bitbucket.org")
    if (kind == "bitbucket-server" if kind else own_server) and path.count("/") == 1:
        return _on_bitbucket_server(f"https://{host}/", *path.split("/"))
    return f"https://{host}/{path}"


def _on_bitbucket_server(site: str, owner: str, name: str) -> str:
    owned = f"users/{owner[1:]}" if owner.startswith("~") else f"projects/{owner.upper()}"
    return f"{site}{owned}/repos/{name}"
