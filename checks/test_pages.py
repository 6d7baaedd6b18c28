"""The built book in a headless browser, with no network: ``make pages``."""

import functools
import http.server
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
HTML = ROOT / "_build" / "html"
TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
PAGES = [TOC["root"], *(chapter["file"] for part in TOC["parts"] for chapter in part["chapters"])]

# Elements that pass the right edge, unless a box around them scrolls.
OVERFLOWING = """() => [...document.querySelectorAll('.bd-article *')].filter(element => {
    if (element.getBoundingClientRect().right <= innerWidth + 1) return false;
    for (let box = element.parentElement; !box.matches('.bd-article'); box = box.parentElement)
        if (getComputedStyle(box).overflowX != 'visible') return false;
    return true;
}).map(element => element.outerHTML.slice(0, 100))"""


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site():
    assert HTML.is_dir(), "run `make book` first"
    handler = functools.partial(Quiet, directory=HTML)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        choices = ("chromium", "google-chrome", playwright.chromium.executable_path)
        if not (program := next(filter(None, map(shutil.which, choices)), None)):
            pytest.skip("needs a browser: install Chromium, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, site):
    """A phone's page. Any error, failed request or request for another site fails the test."""
    page, errors = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.route(lambda url: not url.startswith(site), lambda route: route.abort())
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("requestfailed", lambda request: errors.append(request.url))
    yield page
    assert not errors
    page.close()


@pytest.mark.parametrize("name", PAGES)
def test_page(page, site, name):
    page.goto(f"{site}{name}.html")
    if page.locator(".math").count():
        page.evaluate("MathJax.startup.promise")
    assert page.locator(".math:not(:has(mjx-container)), mjx-merror").count() == 0
    assert "$$" not in page.locator(".bd-article").inner_text()
    assert page.evaluate("[...document.images].filter(i => !i.naturalWidth).map(i => i.src)") == []

    for link in set(page.evaluate("[...document.links].map(a => a.href)")):
        if link.startswith(site):
            target = HTML / unquote(urlsplit(link).path[1:])
            assert target.is_file(), link
            if anchor := unquote(urlsplit(link).fragment):
                assert f'id="{anchor}"' in target.read_text(encoding="utf-8"), link

    assert page.evaluate(OVERFLOWING) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_search(page, site):
    page.goto(f"{site}search.html?q=Student-t")
    page.wait_for_selector("ul.search a[href*='student_t.html']")
    page.wait_for_load_state("networkidle")
    assert "Student-t" in page.locator("ul.search").inner_text()
