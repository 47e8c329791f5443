"""The page, in the machine's own Chromium."""

import runpy
import shutil

import numpy as np
import pytest
from gpu.compilers import installed, missing
from playwright.sync_api import sync_playwright

from dslc import f32

NASTY = "</script><img src=x onerror=alert(1)>`<b>\x1b[31m"
SOURCE = f"""
from dslc import kernel, parallel

@kernel
def turned(x, label, out):
    for i, j in parallel(*x.shape):  # {NASTY}
        doubled = 2 * x[i, j]
        out[j, i] = doubled
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    installed("cuda"), installed("hip")
    (path := tmp_path_factory.mktemp("page") / "<i>kernels\udce9.py").write_text(SOURCE)
    x = np.ones((256, 256), f32)
    return runpy.run_path(str(path))["turned"].report("cuda", x, NASTY, x.copy())


@pytest.fixture(scope="module")
def opened(report, tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or missing("there is no Chromium")
    address = report.save(tmp_path_factory.mktemp("page") / "r.html").as_uri()
    with sync_playwright() as playwright:
        browser, surprises = playwright.chromium.launch(executable_path=program), []

        def open_page(**settings):
            page = browser.new_page(offline=True, **settings)
            for event in ("dialog", "pageerror", "console"):
                page.on(event, lambda what: surprises.append(what))
            page.on("request", lambda request: request.url == address or surprises.append(request))
            page.goto(address)
            return page

        yield open_page
        assert not surprises


def linked(page):
    panes = page.locator("main:visible .code").all()
    return [" ".join(pane.locator(".linked").all_inner_texts()) for pane in panes]


def test_lines_are_linked_on_each_target(opened):
    page = opened()
    page.locator("main:visible .code div", has_text="out[j, i] = doubled").click()
    for target, store in [("cuda", "STG"), ("hip", "global_store"), ("cpu", "mov"), ("metal", "")]:
        page.click(f"nav [data-shows={target}]")
        python, source, machine = linked(page)
        assert page.locator("main:visible").get_attribute("data-target") == target
        assert "2 * x" not in python and "out" in source and store in machine
    page.click("nav [data-shows=cuda]")
    page.locator("main:visible .code div", has_text="LDG").first.click()
    assert "2 * x[i, j]" in linked(page)[0]
    page.locator("main:visible .code").first.press("ArrowDown")
    assert "@kernel" in linked(page)[0]


def test_the_pictures_show_what_the_passes_changed(opened):
    page = opened()
    before, after = page.locator("main:visible h3").locator("..").all_inner_texts()
    assert "and use 12%" in before and "12%" not in after and "32 of 32 banks, in 1 pass" in after
    assert page.locator("main:visible .roofline circle").count() == 1


def test_users_text_stays_text(opened, report):
    page = opened()
    assert page.locator("img, h1 b, .place i").count() == 0
    assert NASTY in page.locator("h1").text_content()
    assert NASTY in page.locator("main:visible .code").first.text_content()
    assert "\x1b" not in str(report)


def test_light_dark_and_a_phone(opened):
    colours = set()
    for scheme, width in (("light", 1440), ("dark", 360)):
        page = opened(color_scheme=scheme, viewport={"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_a_notebooks_cell(opened, report):
    page = opened()
    page.goto("about:blank")
    page.set_content(report._repr_html_())
    cell = page.frame_locator("iframe")
    cell.locator(".code div", has_text="out[j, i] = doubled").click()
    assert cell.locator(".code").nth(1).locator(".linked").count() > 0
