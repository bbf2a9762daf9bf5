"""Host names, tokens and forms. Nothing here listens on a socket."""

import pytest

from benchsys.dashboards.guard import Guard
from benchsys.dashboards.server import guard_for
from benchsys.errors import UsageError
from benchsys.spec.alert import State
from benchsys.store import alerts

from support.dashboard import client_for

TOKEN = "a token of some length"


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ("localhost:8000", 200),
        ("127.0.0.1:8000", 200),
        ("[::1]:8000", 200),
        ("Bench.Example.Invalid", 200),
        ("proxy.invalid:8443", 200),
        ("other.invalid", 400),
        ("localhost.other.invalid", 400),
        ("192.0.2.1", 400),
    ],
)
def test_the_host_header_is_checked(empty, host, code):
    guard = guard_for("127.0.0.1", None, ["proxy.invalid"], "https://bench.example.invalid/")
    for path in ("/", "/api/runs"):
        assert client_for(empty, guard).get(path, headers={"Host": host}).status_code == code


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "bench.invalid"])
def test_another_address_needs_a_token(host):
    with pytest.raises(UsageError, match="BENCHSYS_TOKEN"):
        guard_for(host, None, [], None)
    with pytest.raises(UsageError, match="at least 16"):
        guard_for(host, "", [], None)


def test_a_token_is_taken_from_a_header_a_form_or_the_address(empty):
    guard = Guard("0.0.0.0", TOKEN)
    client = client_for(empty, guard)
    for path in ("/", "/api/runs", "/nowhere", "/runs?token=wrong", "/runs?token=é"):
        assert client.get(path).status_code == 401
    assert client.get("/", headers={"Authorization": "Bearer wrong"}).status_code == 401
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert client.get("/api/runs", headers=bearer | {"Host": "192.0.2.1"}).status_code == 200
    assert client.get("/api/runs", headers=bearer | {"Host": "other.invalid"}).status_code == 400

    answer = client.get("/series", query_string={"q": "a", "token": TOKEN})
    assert answer.location == "/series?q=a"
    assert "HttpOnly" in answer.headers["Set-Cookie"] and "some" not in answer.headers["Set-Cookie"]
    assert client.get("/series").status_code == 200
    by_form = client_for(empty, guard).post("/runs", data={"token": TOKEN}, follow_redirects=True)
    assert by_form.status_code == 200


@pytest.mark.parametrize(
    ("headers", "key", "code"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, "right", 303),
        ({"Origin": "http://localhost"}, "right", 303),
        ({}, "right", 303),
        ({"Sec-Fetch-Site": "cross-site"}, "right", 403),
        ({"Sec-Fetch-Site": "same-site"}, "right", 403),
        ({"Origin": "http://localhost:9"}, "right", 403),
        ({"Origin": "null"}, "right", 403),
        ({"Origin": "http://localhost"}, "wrong", 403),
        ({}, "", 403),
    ],
)
def test_only_its_own_forms_write(database, headers, key, code):
    client = client_for(database, Guard(form_key="right"))
    answer = client.post("/alerts/1/triage", data={"action": "ignore", "key": key}, headers=headers)
    assert answer.status_code == code
    (alert,) = alerts.load(database, "default", [1])
    assert (alert.state is State.IGNORED) == (code == 303)


def test_bad_triage_changes_nothing(database):
    client, before = client_for(database, Guard(form_key="k")), alerts.load(database, "default")
    for number, form, code in [
        (1, {"action": "delete"}, 400),
        (1, {"action": "note", "note": " "}, 400),
        (1, {"action": "ignore", "note": "x" * 10_001}, 400),
        (1, {"action": "ignore", "note": "\0"}, 400),
        (1, {"action": "ignore", "note": "x" * 1_000_000}, 413),
        (99, {"action": "ignore"}, 404),
    ]:
        assert client.post(f"/alerts/{number}/triage", data=form | {"key": "k"}).status_code == code
    assert client.get("/alerts/1/triage?action=ignore&key=k").status_code == 405
    assert client.post("/api/alerts/1", data={"action": "ignore", "key": "k"}).status_code == 405
    assert alerts.load(database, "default") == before
