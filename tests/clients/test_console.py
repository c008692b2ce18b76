"""The console in headless Chromium."""

import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
from conftest import running_server
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
ENDLESS = "SELECT count(*) FROM orders a, orders b, orders c WHERE a.amount + b.amount < c.amount - 1e6"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # No name resolves, so neither the page nor the browser reaches past this machine.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    subprocess.run(
        [os.environ["OWLAKE_TEST_BINARY"], "--home", folder / "home", "demo"], check=True, capture_output=True
    )
    with running_server(folder, "--allow-path", folder) as url:
        yield url


@pytest.fixture
def page(browser, url):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith((url, "blob:")) or problems.append(request.url))
    page.goto(url)
    expect(page.get_by_label("Database")).to_have_value("demo")
    yield page
    assert problems == []
    assert page.locator("img[onerror]").count() == 0
    page.close()


def start(page, sql):
    page.get_by_role("textbox", name="SQL").fill(sql)
    page.keyboard.press("Control+Enter")


def run(page, sql):
    start(page, sql)
    expect(page.get_by_role("button", name="Run")).to_be_enabled()


def test_browse_and_preview(page):
    catalog = page.get_by_label("Catalog")
    page.get_by_label("Find a table").fill("CALEN")
    expect(catalog.get_by_text("orders")).to_have_count(0)
    catalog.get_by_text("calendar").press("Enter")
    expect(catalog.get_by_role("button", name="promotion")).to_contain_text("varchar")
    catalog.get_by_role("button", name="Preview rows").click()
    expect(page.get_by_role("columnheader", name="promotion")).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"rows in .* scanned"))


def test_completion_run_chart_and_plan_from_the_keyboard(page):
    editor = page.get_by_role("textbox", name="SQL")
    editor.press_sequentially("SELECT product, sum(amount) AS revenue FROM orde")
    page.get_by_role("option", name="orders").click()
    editor.press_sequentially(" GROUP BY 1")
    editor.press("Control+Enter")
    expect(page.get_by_role("columnheader", name="revenue")).to_be_visible()
    products = page.locator("#result tbody tr").count()

    page.get_by_role("tab", name="Rows").press("ArrowRight")
    expect(page.get_by_role("img", name="Chart of revenue").locator("rect")).to_have_count(products)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".operator.scan")).to_contain_text(re.compile(r"orders.*rows · .* scanned"))


def test_cancel_and_history(page):
    start(page, ENDLESS)
    expect(page.get_by_role("status")).to_contain_text("Running for")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("USER_CANCELED")
    page.get_by_role("link", name="History").click()
    expect(page.locator("#page tbody tr").first).to_contain_text("cancelled" + ENDLESS)


def test_names_and_values_stay_text_in_the_page_and_the_download(page):
    run(page, f"""CREATE VIEW odd AS SELECT '{MARKUP}' AS "{MARKUP}", '=1+"1"' AS "@f", -5 AS n, '' AS e; TABLE odd""")
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    page.get_by_label("Catalog").get_by_text("odd").click()
    expect(page.get_by_label("Catalog").get_by_role("button", name=MARKUP)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    lines = download.value.path().read_text("utf-8-sig").splitlines()
    assert lines == [f'"{MARKUP}","\'@f","n","e"', f'"{MARKUP}","\'=1+""1""","-5",""']


def test_an_error_names_its_place_and_a_huge_result_says_that_it_is_cut(page):
    run(page, "SELECT 1;\nSELECT amuont FROM orders")
    expect(page.get_by_role("alert")).to_contain_text("COLUMN_NOT_FOUND at line 2, column 8")
    run(page, "SELECT a.day FROM orders a, calendar b")
    expect(page.get_by_text("These are its first 100,000 rows")).to_be_visible()


def test_limits_can_be_edited(page):
    page.get_by_role("link", name="Spend").click()
    page.get_by_label("New limit's name").fill('a"b')
    page.get_by_label("New limit's amount").fill("0")
    page.get_by_role("button", name="Add limit").click()
    expect(page.get_by_role("alert")).to_contain_text("must be more than 0")
    page.get_by_label("New limit's amount").fill("2")
    page.get_by_role("button", name="Add limit").click()
    page.get_by_label('Amount of a"b').fill("3")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("img", name="Chart of Bytes scanned")).to_contain_text('a"b: 3 GiB')
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("There are no limits yet")).to_be_visible()


def test_reports_and_advice(page, tmp_path_factory):
    [folder] = tmp_path_factory.getbasetemp().glob("console[0-9]")
    for number in range(120):
        (folder / "crumbs").mkdir(exist_ok=True)
        (folder / "crumbs" / str(number)).write_text("1\n")
    run(
        page,
        f"""CREATE EXTERNAL TABLE crumbs (n int) LOCATION '{folder}/crumbs/';
        CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM crumbs;
        CREATE REPORT daily FROM total TO '{folder}/daily.json'; REFRESH REPORT daily""",
    )
    page.get_by_role("link", name="Reports").click()
    expect(page.get_by_role("row", name="demo.daily")).to_contain_text("fresh")
    page.get_by_role("link", name="Advice").click()
    page.get_by_role("button", name="Look for savings").click()
    page.locator(".card", has_text="demo.crumbs").get_by_role("button", name="Open in editor").click()
    expect(page.get_by_role("textbox", name="SQL")).to_contain_text("crumbs_tuned")


def test_it_asks_for_a_key_if_the_server_has_any(browser, tmp_path):
    (tmp_path / "owlake.toml").write_text("[[keys]]\nid = 'ID'\nsecret = 'a-long-secret'\nuser = 'ana'\n")
    with running_server(tmp_path, "--config", tmp_path / "owlake.toml") as url, browser.new_page() as page:
        page.goto(url)
        page.get_by_label("Access key ID").fill("ID")
        page.get_by_label("Secret key").fill("another")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("does not match")
        page.get_by_label("Secret key").fill("a-long-secret")
        page.keyboard.press("Enter")
        expect(page.get_by_role("banner")).to_contain_text("ana")


@pytest.mark.parametrize(
    "headers",
    [{}, {"x-owlake-console": "1", "sec-fetch-site": "cross-site"}, {"x-owlake-console": "1", "host": "other.test"}],
)
def test_other_pages_are_refused(url, headers):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(f"{url}/console/call", b'{"show": "user"}', headers))
