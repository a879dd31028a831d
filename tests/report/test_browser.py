import shutil

import pytest

from smoteopt_ray.report.run import render_run_report
from tests.report.samples import SPECIAL_NAMES, make_run_inputs

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser):
    """Open a report, and check what must hold for every one."""
    page = browser.new_page(offline=True)
    requests, console_messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))

    def open_report(path):
        page.goto(path.as_uri())
        for width in (1280, 730, 340):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert console_messages == []  # content security policy violations are logged here
        assert page.locator("script, [onerror]").count() == 0
        return page

    yield open_report
    page.close()


def test_run_page_renders_special_names_and_charts(open_page, tmp_path):
    path = tmp_path / "report.html"
    page_text = render_run_report(
        **make_run_inputs(SPECIAL_NAMES[:2], name=SPECIAL_NAMES[0] + "w" * 90)
    )
    path.write_text(page_text, encoding="utf-8")
    page = open_page(path)
    assert page.inner_text("h1").startswith(SPECIAL_NAMES[0])
    assert page.locator("#confusion tbody th").all_inner_texts() == SPECIAL_NAMES[:2]
    widths = [chart.bounding_box()["width"] for chart in page.locator("svg").all()]
    assert len(widths) == 9
    assert min(widths) > 280


def test_suite_page_renders_special_names_and_figures(open_page, special_names_suite):
    page = open_page(special_names_suite / "report.html")
    assert page.locator("#ranking tbody th").all_inner_texts()[:5] == SPECIAL_NAMES[:5]
    assert page.inner_text("pre") == SPECIAL_NAMES[0]
    assert SPECIAL_NAMES[0] in page.inner_text("#failures")
    assert "repaired" in page.inner_text("#notes")
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    assert not page.is_visible("#g_mean")
    page.click("summary:text('G-mean')")
    assert page.is_visible("#g_mean")
