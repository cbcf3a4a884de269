import io
import shutil

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from nnx_verify.report.compare import compare
from nnx_verify.report.finding import Finding
from nnx_verify.report.html import to_html
from nnx_verify.report.markdown import to_markdown
from nnx_verify.report.model import Environment, Run
from nnx_verify.report.storage import load, to_json, write_atomically
from nnx_verify.report.terminal import print_report

MARKUP = "</script><img src=x> [red]a|b[/red] `c` [link](x) *d*"
DETAIL = f"Expected 1, got 2.\n```\n{MARKUP}"


def run(target, status, weight):
    findings = [
        Finding(f"copies.independent[{MARKUP}]", status, DETAIL, "A clone is independent."),
        Finding("seeds.weights", "passed", "", "Weights.", observed={"n=1": {MARKUP: [weight]}}),
    ]
    return Run(Environment("1", "2", "3", target), findings)


RUNS = [run("0.10.7", "passed", 0.5), run(MARKUP, "failed", 0.25)]


@pytest.mark.parametrize("report", [RUNS, compare(*RUNS)], ids=["run", "diff"])
def test_users_text_stays_text(report):
    page = MarkdownIt("commonmark").enable("table").render(to_markdown(report))
    assert not [tag for tag in ("<img", "<a ", "<em>", "</script") if tag in page]
    assert page.count("<td>") == 14
    assert "<img" not in to_html(report)
    console = Console(file=io.StringIO())
    print_report(report, console)
    assert MARKUP in console.file.getvalue()


def test_markdown_fits_a_pull_request_comment():
    findings = [Finding(f"t.law{n}", "failed", "x" * 2000) for n in range(500)]
    text = to_markdown([Run(Environment("1", "2", "3"), findings)])
    assert len(text) < 65_536
    assert "more findings" in text


def test_a_fixed_known_failure_is_announced():
    fixed = Finding("t.law@bug", "passed", "Fixed: it leaked.", known_failure="bug")
    assert "**fixed** `t.law@bug`" in to_markdown([Run(Environment("1", "2", "3"), [fixed])])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    file = tmp_path / "report.html"

    def visit(report):
        file.write_text(to_html(report), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield visit
    assert (requests, errors) == ([file.as_uri()], [])


@pytest.mark.browser
def test_the_grid_filters_and_opens_each_cell(visit):
    page = visit(RUNS)
    rows = page.locator("#grid tbody tr:visible")
    assert rows.count() == 2
    page.get_by_label("Filter").fill("SEEDS")
    assert rows.locator("th").all_inner_texts() == ["seeds.weights"]
    page.get_by_label("Filter").fill("")
    page.get_by_label("Status").select_option("differs")
    assert rows.locator("button").all_inner_texts() == ["passed", "failed"]
    page.get_by_role("button", name="failed").click()
    assert DETAIL in page.get_by_role("dialog").inner_text()
    page.keyboard.press("Escape")
    assert page.get_by_role("dialog").count() == 0


@pytest.mark.browser
def test_the_diff_page_holds_every_changed_value(visit):
    page = visit(compare(*RUNS))
    page.get_by_label("Status").select_option("changed")
    assert page.locator("section:visible").count() == 1
    page.get_by_text("Every changed value").click()
    assert page.locator(".changes td").all_inner_texts() == [MARKUP, "[0.5]", "[0.25]", "n=1"]


@pytest.mark.parametrize("as_diff", [False, True])
def test_a_lone_surrogate_is_saved_whole_and_shown_as_its_escape(tmp_path, as_diff):
    odd = "a\ud800b"
    facts = Finding("t.facts", "passed", odd, odd, observed={odd: {odd: odd}})
    runs = [
        Run(Environment("1", "2", "3", odd), [facts, Finding(odd, status, odd, odd, odd)])
        for status in ("passed", "failed")
    ]
    write_atomically(tmp_path / "r.json", to_json(runs))
    assert load(tmp_path / "r.json") == runs
    report = compare(*runs) if as_diff else runs
    console = Console(file=io.StringIO())
    print_report(report, console)
    for text in (console.file.getvalue(), to_html(report), to_markdown(report), to_json(report)):
        assert rb"a\ud800b" in text.encode()


def test_a_diff_says_what_else_differs_and_python_first():
    old = Run(Environment("1", "2", "3.12.1", optax="1", orbax="1"), RUNS[0].findings)
    new = Run(Environment("2", "2", "3.15.1", optax="1", orbax="2"), RUNS[1].findings)
    console = Console(file=io.StringIO())
    print_report(compare(old, new), console)
    text = console.file.getvalue()
    assert text.startswith("Python differs too (3.12.1 -> 3.15.1)")
    assert "Orbax differs too (1 -> 2)" in text and "Optax differs" not in text
