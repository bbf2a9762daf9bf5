"""Headless Chromium, and a dashboard for it to visit."""

import contextlib
import re
import shutil
import threading

from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from benchsys.dashboards.app import create_app
from benchsys.dashboards.site import Site
from benchsys.settings import Settings

from support.project import finish

expect.set_options(timeout=20_000)
_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def executable():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable(), args=list(_QUIET))
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def serving(project, *arguments):
    """The address of a real `benchsys serve`, which must stop quietly."""
    process = project.start("serve", "--port", 0, *arguments)
    try:
        address = re.search(r"(http://\S+)/", process.stdout.readline())
        assert address, finish(process)
        yield address[1]
    finally:
        process.terminate()
    done = finish(process)
    assert (done.code, done.err) == (0, ""), done


@contextlib.contextmanager
def served(database, guard=None):
    """The address of a dashboard in this process, which saves the start of a command."""
    app = create_app(Site(database, Settings()), guard)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()


@contextlib.contextmanager
def visiting(browser, address, **options):
    visitor = Visitor(browser, address, **options)
    with contextlib.closing(visitor.context):
        yield visitor
    assert visitor.problems == []


class Visitor:
    """A tab that notes errors, and refuses and notes any request to another host."""

    def __init__(self, browser, address, **options):
        self.address, self.problems = address, []
        self.context = browser.new_context(**options)
        self.context.set_default_timeout(20_000)
        self.page = self.context.new_page()
        self.page.on("console", lambda m: m.type == "error" and self.problems.append(m.text))
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.problems.append("a dialog"), dialog.dismiss()))
        self.context.route(lambda url: not url.startswith(address), self._refuse)

    def _refuse(self, route):
        self.problems.append(f"a request to {route.request.url}")
        route.abort()

    def open(self, path):
        self.page.goto(self.address + path)
        self.page.locator("[data-chart]:not([data-drawn])").first.wait_for(state="detached")
        return self.page
