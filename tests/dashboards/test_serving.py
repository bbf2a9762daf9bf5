"""A real `benchsys serve`, with a token, behind a TLS proxy and under a path."""

import contextlib
import html
import re
import shutil
import ssl
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from benchsys.dashboards.guard import Guard
from benchsys.report.hosts.publishing import Publication
from benchsys.settings import Settings
from benchsys.store import comparisons

from support.browser import Visitor, serving
from support.dashboard import REPOSITORY, client_for
from support.proxy import Proxy

TOKEN, PREFIX = "a-token-of-some-length", "/tools/b%C3%A4nch"


@pytest.fixture(scope="module")
def proxy(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    options = "--db", shutil.copy(world.file, folder), "--token", TOKEN
    with Proxy(folder, PREFIX) as made, serving(world.project, *options, "--url", made.url) as own:
        made.upstream = urlsplit(own).netloc
        yield made


@pytest.fixture
def visitor(proxy):
    proxy.rewrites = False
    trusted = ssl.create_default_context(cafile=proxy.certificate)
    with httpx.Client(verify=trusted, trust_env=False, timeout=60) as client:
        yield client


def sort_of(url):
    parts = urlsplit(url)
    return re.sub(r"/\d+", "/N", parts.path), frozenset(parse_qs(parts.query))


def test_no_link_of_any_page_leaves_the_prefix(world, proxy, visitor):
    """Whatever is quoted and starts with a slash counts, so also a path in a chart's data."""
    visitor.get(proxy.url, params={"token": TOKEN})
    waiting = [proxy.url + path for path in (*world.paths(), "/diff?base=1&head=4", "/runs/0")]
    known = set(map(sort_of, waiting))
    roots = "|".join(
        rule.rule.split("/")[1] for rule in client_for(None).application.url_map.iter_rules()
    )
    for url in waiting:
        answer = visitor.get(url)
        assert answer.status_code == (404 if url.endswith("/runs/0") else 200), url
        if "html" not in answer.headers["Content-Type"]:
            continue
        assert not re.findall(rf"""(?:["']|&#34;)/(?:{roots})[/?"'].*""", answer.text), url
        for name, target in re.findall(r'\b(href|src|action)="([^"]*)"', answer.text):
            target = str(httpx.URL(url).join(html.unescape(target)))
            assert target.startswith((f"{proxy.url}/", REPOSITORY)), (url, target)
            if name != "action" and target.startswith(proxy.url) and sort_of(target) not in known:
                known.add(sort_of(target))
                waiting.append(target)
    assert {f"{PREFIX}/runs/N/plots", f"{PREFIX}/static/page.js"} <= {path for path, _ in known}


@pytest.mark.parametrize("rewrites", [False, True])
def test_cookies_redirects_forms_and_the_api(proxy, visitor, rewrites):
    proxy.rewrites, origin = rewrites, proxy.url.removesuffix(PREFIX)
    assert visitor.get(f"{proxy.url}/api/alerts").status_code == 401
    answer = visitor.get(f"{proxy.url}/series", params={"q": "a", "token": TOKEN})
    assert answer.headers["Location"] == f"{PREFIX}/series?q=a"
    assert {f"Path={PREFIX}", "Secure"} <= set(answer.headers["Set-Cookie"].split("; "))
    key = re.search(r'name="key" value="(\w+)"', visitor.get(proxy.url).text)[1]
    form = {"key": key, "action": "note", "note": f"rewritten: {rewrites}"}
    for sender, code in (("https://other.invalid", 403), (origin, 303)):
        answer = visitor.post(f"{proxy.url}/alerts/2/triage", data=form, headers={"Origin": sender})
        assert answer.status_code == code
    assert answer.headers["Location"].startswith(f"{PREFIX}/alerts/2")
    assert visitor.get(f"{proxy.url}/api/alerts/2").json()["events"][-1]["note"] == form["note"]


def test_a_link_in_a_comment_leads_through_signing_in_and_out(world, proxy, browser):
    with world.store_project.store() as database:
        comparison = comparisons.load(database, "default", 1)
    comment = Publication(comparison, Settings(dashboard=f"{proxy.url}/"), "benchsys").text()
    visitor = Visitor(browser, proxy.url, ignore_https_errors=True)
    with contextlib.closing(visitor.context):
        page = visitor.open(re.search(rf"\]\({proxy.url}(\S+)\)", comment)[1])
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("Comparison 1", timeout=20_000)
        assert visitor.open(f"/series/{world.series(impl='mine')}").locator(".plot .point").count()
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in", timeout=20_000)
        assert visitor.context.cookies() == []
    assert all("401" in problem for problem in visitor.problems), visitor.problems


@pytest.mark.parametrize(
    ("variable", "options"), [("", []), (" " * 20, []), ("\n", []), (TOKEN, ["--token", ""])]
)
def test_an_empty_token_is_refused(store_project, monkeypatch, variable, options):
    monkeypatch.setenv("BENCHSYS_TOKEN", variable)
    assert store_project.cli("serve", "--port", 0, *options).refused("the token is empty")


@pytest.mark.parametrize(
    "url", ["/benchsys", "ftp://a.invalid/", "https://a.invalid/?b", "http://["]
)
def test_a_bad_address_is_refused(store_project, url):
    assert store_project.cli("serve", "--port", 0, "--url", url).refused("address must be like")


def test_a_cookie_without_tls_is_for_the_whole_host(empty):
    client = client_for(empty, Guard(token=TOKEN))
    cookie = client.post("/", data={"token": TOKEN}).headers["Set-Cookie"]
    assert "Path=/;" in cookie and "Secure" not in cookie
    assert "Sign out" in client.get("/").text and "Sign out" not in client_for(empty).get("/").text
