"""One user's umask keeps nobody else from a shared node, and no cache is open to others."""

import io
import multiprocessing
import os
import stat
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from benchsys.errors import MachineError
from benchsys.worker import locks, workspaces
from benchsys.worker.card_claims import CardClaim, always
from benchsys.worker.claims import Claim
from benchsys.worker.messages import Workspace
from benchsys.worker.remembered import recall, remember

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
ANN, BOB = 61001, 61002


@pytest.fixture
def shared(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's own are private
        Path(name).chmod(0o1777)
        monkeypatch.setenv("BENCHSYS_CLAIMS", f"{name}/run/claims")
        monkeypatch.setenv("XDG_CACHE_HOME", f"{name}/cache")
        monkeypatch.setattr(tempfile, "tempdir", name)
        monkeypatch.setattr(locks, "_PRIVATE_SECONDS", 0.05)
        yield Path(name)


def become(user, umask):
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    os.umask(umask)


def as_user(user, function, *arguments, umask=0o077):
    """In a fork, since the interpreter may lie where that user cannot reach."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), become, (user, umask)) as pool:
        return pool.submit(function, *arguments).result(60)


def give_up():
    raise TimeoutError


def claim():
    with Claim(1, give_up) as cores:
        return cores.cpus, CardClaim(None, always(["0"]), give_up).take()


@pytest.mark.parametrize("made", [False, True], ids=["by benchsys", "sticky"])
def test_users_share_the_claims(shared, made):
    if made:
        (shared / "run/claims").mkdir(parents=True)
        (shared / "run").chmod(0o755)
        (shared / "run/claims").chmod(0o1777)
    assert as_user(ANN, claim) == as_user(BOB, claim)
    with locks.locked(shared / "run/claims/gpu-0", give_up), pytest.raises(TimeoutError):
        as_user(BOB, claim)


def test_a_private_lock_of_an_earlier_release_is_named_and_then_mended_by_its_owner(shared):
    mine = as_user(ANN, claim)
    (shared / "run/claims/gate").chmod(0o600)
    with pytest.raises(MachineError, match=r"no permission for the lock .*gate.*chmod"):
        as_user(BOB, claim)
    assert as_user(ANN, claim) == as_user(BOB, claim) == mine


def use_caches(archive):
    earlier = recall("who")
    remember(os.getuid(), "who")
    with workspaces.opened(Workspace(root="/", digest="d"), "", lambda _: archive, id, id) as root:
        return earlier, (root / "job.py").stat().st_uid, workspaces.cache().parent


@pytest.mark.parametrize("umask", [0o077, 0o022, 0], ids=oct)
def test_each_user_has_caches_that_no_other_can_reach(shared, umask):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("job.py", "")
    zipfile.ZipFile(data).close()  # it imports a codec, which those users could not
    found = [as_user(u, use_caches, data.getvalue(), umask=umask) for u in (ANN, BOB, ANN, BOB)]
    assert [one[:2] for one in found] == [(None, ANN), (None, BOB), (ANN, ANN), (BOB, BOB)]
    assert {stat.S_IMODE(one[2].stat().st_mode) for one in found} == {0o700}
    with pytest.raises(PermissionError):
        as_user(BOB, (found[0][2] / "workspaces/planted").touch)
