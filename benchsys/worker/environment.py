"""The environment variables that users' code does not get."""

import re
from collections.abc import Mapping

_KEY = (
    "(ACCESS|ACCOUNT|API|APP|AUTH|CLIENT|DEPLOY|ENCRYPTION|LICENSE|MASTER|PRIVATE|SERVICE|SIGNING"
    "|SSH|STORAGE|SUBSCRIPTION)_?KEYS?"
)
_WORD = f"TOKEN|PASSWORD|PASSWD|PASSPHRASE|SECRETS?|WEBHOOK|CREDENTIALS?|{_KEY}"
_SECRET = re.compile(
    rf"BENCHSYS_DB|PG[A-Z]+|CI_REPOSITORY_URL|DOCKER_AUTH_CONFIG|.*({_WORD})(_.*)?"
    r"|(.*_)?(DATABASE_URL|CONNECTION_STRING|DSN|JWT|JWT_V\d|PAT)",
    re.IGNORECASE,
)
_REPOSITORY = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "COMMON_DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "INDEX_FILE", "PREFIX"),
        *("OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "GRAFT_FILE", "SHALLOW_FILE"),
        *("CONFIG", "NAMESPACE", "QUARANTINE_PATH"),
    )
)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _SECRET.fullmatch(name)}


def without_repository(environment: Mapping[str, str]) -> dict[str, str]:
    """git sets these for its hooks. With them, git works on one repository wherever it starts."""
    return {name: value for name, value in environment.items() if name not in _REPOSITORY}
