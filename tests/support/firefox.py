"""Headless Firefox, driven over WebDriver BiDi. Playwright can drive only a build of its own."""

import contextlib
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import time

from websockets.sync.client import connect

_PATIENCE = 120  # seconds
_QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.proxy.type": 1,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# Without the first, Firefox ignores services.settings.server.
_ENVIRONMENT = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}


def executable():
    return shutil.which("firefox-esr") or shutil.which("firefox")


@contextlib.contextmanager
def firefox(profile):
    """A tab. Whatever is not for loopback goes to a proxy's port on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        preferences = dict(_QUIET)
        for scheme in ("network.proxy.http", "network.proxy.ssl"):
            preferences[scheme], preferences[f"{scheme}_port"] = closed.getsockname()
        lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
        (profile / "user.js").write_text("".join(lines))
        command = [executable(), "--headless", "--profile", profile, "--remote-debugging-port=0"]
        environment = os.environ | _ENVIRONMENT | {"HOME": str(profile)}
        with subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                with connect(
                    f"{_address(process)}/session", proxy=None, open_timeout=_PATIENCE
                ) as link:
                    yield Tab(link)
            finally:
                process.kill()


def _address(process):
    printed = ""
    for line in process.stderr:
        if found := re.search(r"WebDriver BiDi listening on (ws://\S+)", line):
            return found[1]
        printed += line
    raise AssertionError(f"Firefox did not start:\n{printed}")


class Tab:
    """It notes the errors of its pages in `problems`."""

    def __init__(self, link):
        self._link, self._ids, self.problems = link, itertools.count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def _call(self, method, **params):
        number = next(self._ids)
        self._link.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._link.recv(_PATIENCE)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.problems.append(message["params"]["text"])
        assert (message["type"], message["id"]) == ("success", number), message
        return message["result"]

    def open(self, url):
        """Returns when its charts are drawn, or a script has failed."""
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")
        drawing = """new Promise(requestAnimationFrame).then(
            () => document.querySelector("[data-chart]:not([data-drawn])") !== null)"""
        deadline = time.monotonic() + _PATIENCE
        while self.evaluate(drawing) and not self.problems:
            assert time.monotonic() < deadline, f"a chart of {url} was not drawn"

    def evaluate(self, expression):
        """Its value must be a text, a number or a truth value."""
        target = {"context": self._context}
        done = self._call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert done["type"] == "success", done
        return done["result"].get("value")

    def press(self, key):
        actions = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        self._call("input.performActions", context=self._context, actions=[keyboard])
