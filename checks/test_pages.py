"""The built book in a headless browser, with no network: ``make pages``."""

import shutil
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from mirror import serving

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


@pytest.fixture(scope="module")
def site():
    assert HTML.is_dir(), "run `make book` first"
    with serving(HTML) as address:
        yield address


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


def press(page, name):
    """Press the button that a reader sees."""
    page.locator(f"button.{name}-toggle:visible").click()


@pytest.mark.parametrize("name", ["book/index", "notebooks/deqr/table2"])
def test_on_a_phone_the_menu_leads_to_another_chapter(page, site, name):
    page.goto(f"{site}{name}.html")
    link = page.locator(".bd-docs-nav a[href$='install.html']")
    expect(link).not_to_be_in_viewport()
    press(page, "primary")
    link.click()
    page.wait_for_url("**/install.html")


def test_on_a_phone_the_contents_lead_to_a_section(page, site):
    page.goto(f"{site}notebooks/deqr/table2.html")
    link = page.locator("a.nav-link[href='#verdict']:visible")
    expect(page.locator("#verdict h2")).not_to_be_in_viewport()
    press(page, "secondary")
    link.click()
    expect(page.locator("#verdict h2")).to_be_in_viewport()
    expect(page.locator("dialog[open]")).to_have_count(0)


def test_on_a_desktop_the_menu_hides_and_shows_the_chapters(page, site):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(f"{site}notebooks/deqr/table2.html")
    link = page.locator(".bd-docs-nav a[href$='search.html']")
    expect(link).to_be_in_viewport()
    press(page, "primary")
    expect(link).not_to_be_in_viewport()
    press(page, "primary")
    link.click()
    page.wait_for_url("**/search.html")


def test_a_chapter_offers_its_notebook_and_the_project(page, site):
    page.goto(f"{site}notebooks/rba/energy.html")
    assert "starts in the" not in page.locator(".bd-article").inner_text()
    page.locator(".dropdown-download-buttons > button").click()
    with page.expect_download() as download:
        page.locator("a.btn-download-project-button").click()
    assert download.value.suggested_filename == "uqlib-project.zip"
    assert (
        "uqlib-project/notebooks/rba/contest.py"
        in zipfile.ZipFile(download.value.path()).namelist()
    )
    notebook = page.request.get(
        page.locator("a.btn-download-source-button").evaluate("a => a.href")
    )
    assert "starts in the `quick` profile" in "".join(notebook.json()["cells"][0]["source"])
