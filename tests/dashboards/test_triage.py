"""Forms that are sent twice, late, or to a server that was restarted."""

import contextlib
import html
import re
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from benchsys.dashboards.guard import Guard
from benchsys.spec.alert import State
from benchsys.store import alerts

from support.browser import Visitor
from support.dashboard import client_for


class Tab:
    """An alert's form, as it was when the page was loaded."""

    def __init__(self, client, number=1, path="/?state=all"):
        self.client = client
        self.card = client.get(path).text.partition(f'id="alert-{number}"')[2].partition("</art")[0]
        self.fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.card))
        self.action = html.unescape(re.search(r'action="([^"]*)"', self.card)[1])

    def send(self, action, note="", **options):
        form = self.fields | {"action": action, "note": note}
        return self.client.post(self.action, data=form, **options)


def stored(database, number=1):
    (alert,) = alerts.load(database, "default", [number])
    return alert.state.value, [event.note for event in alert.events if event.note]


@pytest.mark.parametrize(("action", "state"), [("note", "open"), ("ignore", "ignored")])
def test_a_form_that_is_sent_twice_acts_once(database, client, action, state):
    tab = Tab(client)
    first, second = (tab.send(action, "on it") for _ in range(2))
    assert (second.status_code, second.location) == (303, first.location)
    assert stored(database) == (state, ["on it"])
    tab.send("note", "another")
    Tab(client).send("note", "another")  # said again on purpose
    assert stored(database) == (state, ["on it", "another", "another"])


def test_a_card_keeps_its_place_confirms_and_can_be_undone(database, client):
    def cards(path):
        return re.findall(r'<h2><span class="muted">Alert (\d+)', client.get(path).text)

    before = cards("/")
    Tab(client).send("acknowledge")
    answer = Tab(client, path="/").send("ignore", "intended")
    assert cards(answer.location) == before and "1" in before and "1" not in cards("/")
    confirmed = Tab(client, path=answer.location)
    assert re.search(r"(?s)Alert 1 is now ignored\.\s+Your note is stored.*Undo", confirmed.card)
    assert [confirmed.send("undo").status_code for _ in range(2)] == [303, 303]
    assert stored(database) == ("acknowledged", ["intended"])
    assert "Undo" not in client.get(answer.location).text


@pytest.mark.parametrize("action", ["acknowledge", "ignore"])
@pytest.mark.parametrize("meanwhile", [State.FIXED, State.NOT_REPRODUCED])
def test_an_older_tab_does_not_reopen_a_closed_alert(database, client, action, meanwhile):
    tab = Tab(client)
    alerts.triage(database, "default", [1], meanwhile, None)
    answer = tab.send(action, "typed <b>")
    assert answer.status_code == 409 and f"is {meanwhile} by now" in answer.text
    assert "typed &lt;b&gt;" in answer.text
    del tab.fields["seen"]
    assert tab.send(action).status_code == 409
    assert stored(database) == (meanwhile, [])


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (lambda a: replace(a, changes=(*a.changes, replace(a.changes[0], id=None))), 409),
        (lambda a: replace(a, cause="another"), 409),
        (lambda a: a.moved_to(State.CONFIRMED, "seen again"), 303),
    ],
    ids=["more changes", "another alert", "confirmed"],
)
def test_an_older_tab_ignores_only_what_it_showed(database, client, edit, code):
    tab = Tab(client)
    with alerts.editing(database, "default") as editor:
        editor.put(edit(editor.alerts[1]))
    assert tab.send("ignore").status_code == code
    assert (stored(database)[0] == "ignored") == (code == 303)


@pytest.mark.parametrize("form", [{"seen": "x"}, {"seen": "x -1 1"}, {}])
def test_a_damaged_undo_is_refused(client, form):
    tab = Tab(client)
    tab.fields |= form
    assert tab.send("undo").status_code == 400


@pytest.mark.parametrize(
    ("token", "headers", "code"),
    [
        (None, {"Sec-Fetch-Site": "same-origin"}, 303),
        ("a token of some length", {"Origin": "http://localhost"}, 303),
        (None, {}, 403),
    ],
)
def test_a_restart_loses_no_note(database, token, headers, code):
    before, after = (client_for(database, Guard(token=token)) for _ in range(2))
    for client in (before, after):
        client.get("/", query_string={"token": token})
    tab = Tab(before)
    tab.client = after
    answer = tab.send("note", "a long thought", headers=headers)
    assert answer.status_code == code
    assert stored(database)[1] == ["a long thought"] * (code == 303)
    assert code == 303 or "a long thought" in answer.text


def test_a_draft_stays_in_the_tab_and_a_second_click_hits_no_button(database, client, browser):
    server = make_server("127.0.0.1", 0, client.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    visitor = Visitor(browser, f"http://127.0.0.1:{server.port}")
    with contextlib.closing(visitor.context), contextlib.ExitStack() as stack:
        stack.callback(server.shutdown)
        page = visitor.open("/")
        card = page.locator("#alert-1")
        card.get_by_role("textbox").fill("half a thought ")
        page.reload()
        expect(card.get_by_role("textbox")).to_have_value("half a thought ")
        clock = visitor.context.new_cdp_session(page)
        clock.send("Animation.setPlaybackRate", {"playbackRate": 0})
        card.get_by_role("button", name="Ignore").click()
        page.wait_for_url("**done=1**")
        expect(card.get_by_role("textbox")).to_have_value("")
        for button in page.locator(".triage button").all():
            expect(button).to_have_css("pointer-events", "none")
        page.evaluate("document.getAnimations().forEach((each) => each.finish())")
        card.get_by_role("button", name="Undo").click()
        expect(card.get_by_role("status")).to_contain_text("is now open", timeout=20_000)
    assert (stored(database), visitor.problems) == (("open", ["half a thought"]), [])
