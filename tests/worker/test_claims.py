import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchsys.devices.device import CardState
from benchsys.devices.host import physical_cores
from benchsys.devices.registry import DEVICES
from benchsys.worker import claims
from benchsys.worker.card_claims import CardClaim, always, own_context
from benchsys.worker.claims import Claim

from support.project import wait_for

CORES = len(physical_cores())


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSYS_CLAIMS", str(tmp_path / "claims"))


def patient():
    pass


def test_no_core_and_no_gpu_is_ever_held_twice():
    held, guard = set(), threading.Lock()

    def hold(number):
        gpus = ["0", "1"] if number % 3 == 0 else []
        card = CardClaim(DEVICES["cuda"], always(gpus), lambda: time.sleep(0.001))
        with Claim(1 + number % CORES, patient) as claim:
            mine = {*claim.cpus, *([card.take()] if gpus else [])}
            assert os.sched_getaffinity(0) == claim.cpus
            with guard:
                assert not held & mine
                held.update(mine)
            threading.Event().wait(0.003)
            with guard:
                held.difference_update(mine)
            card.release()
        return len(claim.cpus)

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(hold, range(60))) == [1 + n % CORES for n in range(60)]


def test_a_long_claim_gives_way_only_to_one_that_waits(monkeypatch):
    monkeypatch.setattr(claims, "QUANTUM_SECONDS", 0)
    order, unpinned = [], os.sched_getaffinity(0)

    def short():
        with Claim(1, patient):
            order.append("short")

    with ThreadPoolExecutor(1) as thread, Claim(CORES, patient) as long:
        assert not long.overdue()
        thread.submit(short)
        wait_for(long.overdue)
        assert order == []
        long.give_way()
        assert (order, len(long.cpus)) == (["short"], CORES)
    assert os.sched_getaffinity(0) == unpinned


def test_a_child_that_died_while_idle_hides_no_other_user_of_its_card(monkeypatch):
    users = []
    monkeypatch.setattr(DEVICES["cuda"], "state", lambda card: CardState(len(users)))
    card = CardClaim(DEVICES["cuda"], always(["0"]), patient)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child, own_context("0", child.pid):
        users[:] = ["ours", "another"]
        assert card.state().processes == 1
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # its fork server reaps it later
        users.remove("ours")
        assert card.state().processes == 1
    card.release()
