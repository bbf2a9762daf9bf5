"""Every page on PostgreSQL, for a cluster with several nodes and with GPU results."""

import html
import re

import pytest

from benchsys.dashboards import standalone
from benchsys.settings import Settings

from support import fleet
from support.dashboard import client_for
from support.exchange import StoreProject
from support.fleet import CPUS, GPU, H100, IMPL, LAST, XEON


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return StoreProject(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def store(project, postgres):
    address = postgres.new_database()
    with project.store(address) as database:
        fleet.fill(database, project)
        project.ok("export", "-o", "all.jsonl", "--db", address)
        yield database


@pytest.fixture
def client(store):
    return client_for(store)


def words_on(client, path):
    answer = client.get(path)
    assert answer.status_code == 200, path
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def test_every_page_says_what_it_says_on_sqlite(project, store, client):
    project.ok("import", "all.jsonl")
    filtered = [f"/runs/{LAST}?{query}" for query in ("status=wrong", "q=h100", "pass=backward")]
    filtered += [f"/runs/{LAST}?open=result-1", "/comparisons/1?verdict=worse&open=row-2"]
    with project.store() as copy:
        other = client_for(copy)
        for path in (*fleet.paths(store), *filtered):
            assert words_on(client, path) == words_on(other, path), path
            assert client.get(f"/api{path}").json == other.get(f"/api{path}").json, path
        report = standalone.render(store, Settings(), "comparison", 1)
        assert report == standalone.render(copy, Settings(), "comparison", 1)


def test_a_run_keeps_its_hardware_apart_and_shows_what_a_card_adds(client):
    page = client.get(f"/runs/{LAST}").text
    tables = re.findall(r'class="card flush matrix">(.*?)</section>', page, re.DOTALL)
    host, card = (next(table for table in tables if name in table) for name in (XEON, H100))
    assert "end-to-end" not in host and H100 not in host
    for words in ("102 us", "end-to-end 122 us", "200 TFLOP/s", "1.00 TB/s", "memory 4.19 MB"):
        assert words in card
    assert "memory 20.5 MB" in words_on(client, f"/runs/{LAST}?pass=backward")
    run = words_on(client, f"/runs/{LAST}")
    assert f"{GPU} {XEON}, 8 × {H100}" in run and "61.0 GB" in run
    assert f"wrong on {CPUS[0]}, wrong on {CPUS[1]}" in run and f"crash on {GPU}" in run


def test_each_node_has_its_own_facts_and_runs(client):
    nodes = {node["name"]: node for node in client.get("/api/nodes").json["nodes"]}
    assert nodes.keys() == {*CPUS, GPU}
    assert [name for name, node in nodes.items() if "cuda" in node["packages"]] == [GPU]
    (alternate,), (card,) = (nodes[name]["controls"] for name in (CPUS[1], GPU))
    assert (alternate["hardware"], len(alternate["seconds"])) == (XEON, fleet.NIGHTS // 2)
    assert (card["hardware"], len(card["seconds"])) == (H100, fleet.NIGHTS)
    assert "800 TFLOP/s" in words_on(client, "/nodes")


def test_a_slowdown_on_the_card_is_not_laid_to_the_hosts(client):
    _, slowdown = client.get("/api/").json["alerts"]
    changes = client.get(f"/api/alerts/{slowdown['id']}").json["changes"]
    assert {(change["hardware"], change["impl"]) for change in changes} == {(H100, IMPL)}
    assert "end_to_end_seconds" in {change["metric"] for change in changes}
    diff = f"/diff?base={fleet.FIRST}&head={LAST}"
    assert {r["hardware"] for r in client.get(f"/api{diff}&verdict=slower").json["results"]} == {
        H100
    }
    assert "nvidia-driver 560.35.03 580.65.06" in words_on(client, diff)
    assert "nvidia-driver 560.35.03 to 580.65.06" in words_on(client, "/comparisons/1")
