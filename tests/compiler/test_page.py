"""Uses the page of passes in Chromium, with real clicks and keys. One browser serves all the tests."""

import json
import re
import shutil

import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright
from support.irfiles import TESTS

from tfc.cli import main

EXAMPLES = TESTS.parent / "examples"
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 667}
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]
ODD_NAME = '</script>"\\N &lt; $title <b id=odd>'
CARRIES = [f"%carry_with_a_long_name_{letter}" for letter in "abcdefgh"]
LOOP = f"""
func @main(%x: f32[N], %w: f32[N], %n: i64) -> (y: f32[N]) {{
  %y = scf.for %i = 0 to %n (%h = %x) {{
    %grown = tensor.exp %w loc("cell/Exp")
    %gain = tensor.tanh %grown loc("cell/Tanh")
    %next = tensor.mul %h, %gain loc({json.dumps(ODD_NAME)})
    scf.yield %next
  }} loc("rnn/while")
  return %y
}}
"""
WIDE = f"""
func @main(%x: f32, %n: i64) -> f32 {{
  %a, %b, %c, %d, %e, %f, %g, %h = scf.for %i = 0 to %n ({", ".join(f"{name} = %x" for name in CARRIES)}) {{
    %last = tensor.sin {CARRIES[-1]}
    scf.yield %last, {", ".join(CARRIES[:-1])}
  }}
  return %h
}}
"""
NO_GRADIENT = """
func @main(%x: f32) -> f32 {
  %y, %slope = ad.jvp %x, %x (%a) {
    %same = ad.custom %a, %a {outputs = 1} (%cotangent) {
      ad.yield %cotangent
    }
    ad.yield %same
  }
  return %slope
}
"""
IS_IN_VIEW = """element => {
    const [box, frame] = [element, element.closest(".code")].map(each => each.getBoundingClientRect());
    const isAlong = element.matches(".line") || (box.left >= frame.left && box.right <= frame.right);
    return box.height > 0 && box.top >= frame.top && box.bottom <= frame.bottom && isAlong;
}"""


def write_page(path, source, *options):
    """`source` is a path, or text IR."""
    words, text = (["-"], source) if isinstance(source, str) else ([source], None)
    return CliRunner().invoke(main, ["show", *map(str, [*words, *options, "-o", path])], input=text)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, source in {"newton": EXAMPLES / "newton.ir", "loop": LOOP, "wide": WIDE}.items():
        result = write_page(folder / f"{name}.html", source)
        assert result.exit_code == 0, result.output
    return folder


@pytest.fixture(scope="module")
def tab():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        yield browser.new_page()
        browser.close()


@pytest.fixture
def visit(tab, pages):
    """Opens a page afresh. No test may meet an error in its script."""
    errors = []

    def note(error):
        errors.append(error)

    def open_page(name, at="", size=DESKTOP):
        tab.set_viewport_size(size)
        tab.goto("about:blank")
        tab.goto(f"{(pages / f'{name}.html').as_uri()}#{at}")
        return tab

    tab.on("pageerror", note)
    yield open_page
    tab.remove_listener("pageerror", note)
    assert errors == []


def ops(page, selector):
    return page.locator(f"{selector} .op").all_text_contents()


def title(page):
    return page.text_content("#after h2").partition(":")[0]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_the_page_is_self_contained(pages):
    page = (pages / "newton.html").read_text(encoding="utf-8")
    assert "kernel.make" in page
    assert not re.search(r"https?:|src=|@import|url\(", page)


def test_names_stay_text(visit):
    page = visit("loop")
    assert page.locator("#odd").count() == 0
    assert ODD_NAME in page.locator("#sources .place").all_text_contents()


def test_a_line_of_python_is_one_source(visit, pages):
    inputs = "old=f64[N],new=f64[N],conductivity=f64[N]"
    assert write_page(pages / "heat.html", EXAMPLES / "heat.py:step", "--inputs", inputs).exit_code == 0
    page = visit("heat", "input")
    page.click("#sources >> text=new[i] = old[i] + left + right")
    assert ops(page, "#after .selected").count("tensor.add") >= 2


def test_a_fused_op_shows_its_own_source(visit):
    page = visit("newton", "fuse")
    square = page.locator("#after .line", has_text=re.compile(r"tensor\.mul (%\d+), \1 "))
    for part in (square.locator(".op"), square.locator(".value").last):
        part.click()
        assert "%squared = tensor.mul %guess, %guess" in page.text_content("#sources .selected")
        assert ops(page, "#after .selected") == ["kernel.load", "tensor.mul"]


def test_a_selected_line_or_node_stays_lit_from_pass_to_pass(visit):
    page = visit("loop", "hoist")
    for selector in ("#before .op >> text=tensor.tanh", "#sources >> text=cell/Tanh"):
        page.select_option("#passes", index=1)
        page.click(selector)
        for _ in range(2):
            page.click("#later")
            assert ops(page, "#before .selected") == ["tensor.tanh"] == ops(page, "#after .selected")[-1:]
            assert page.text_content("#sources .selected .place") == "cell/Tanh"


def test_moved_ops_are_tinted_and_the_panes_are_aligned(visit):
    page = visit("loop", "hoist")
    for pane in ("#before", "#after"):
        assert {"tensor.exp", "tensor.tanh"} <= set(ops(page, f"{pane} .changed"))
        assert "tensor.mul" not in ops(page, f"{pane} .changed")
    page = visit("newton", "fuse")
    heights = "lines => lines.map(line => line.getBoundingClientRect().top)"
    for act in (lambda: None, lambda: press(page, "p"), lambda: page.click("#fold")):
        act()
        left, right = (
            page.locator(f"{pane} .line:not(.changed)").evaluate_all(heights) for pane in ("#before", "#after")
        )
        assert left == right and len(set(left)) > 5


def test_next_change_goes_round_the_changes(visit):
    page = visit("newton", "fuse", PHONE)
    count, rows = page.evaluate("changeRows.length"), []
    for _ in range(count + 1):
        page.click("#change")
        assert page.locator(".cursor.changed").evaluate(IS_IN_VIEW)
        rows.append(page.evaluate("cursor.row"))
    assert count > 2 and rows == [*sorted(set(rows)), rows[0]]


def test_a_definition_far_to_the_right_comes_into_view(visit):
    page = visit("wide", "input")
    mentions = page.locator("#after .value", has_text=CARRIES[-1])
    assert not mentions.first.evaluate(IS_IN_VIEW)
    mentions.last.click()
    assert mentions.first.evaluate(IS_IN_VIEW)


def test_nodes_can_be_filtered(visit):
    page = visit("loop")
    press(page, "/")
    page.keyboard.type("CELL tan")
    assert page.locator("#sources .place:visible").all_text_contents() == ["cell/Tanh"]
    press(page, "Enter")
    assert ops(page, "#after .selected") == ["tensor.tanh"]


def test_a_while_folds_with_its_body_and_opens_for_a_selection(visit):
    page = visit("newton", "input")
    page.locator("#after .line", has_text="scf.while").locator(".toggle").click()
    for pane in ("#before", "#after"):
        assert ops(page, f"{pane} .line:visible")[-3:] == ["ad.grad", "scf.while", "ad.yield"]
    page.click("#sources >> text=%both = tensor.add")
    assert page.locator("#after .selected").evaluate(IS_IN_VIEW)


def test_the_pass_is_in_the_url(visit):
    page = visit("newton", "hoist.2")
    assert title(page) == "after hoist"
    page.click("#later")
    later = title(page), page.input_value("#passes")
    page.reload()
    assert (title(page), page.input_value("#passes")) == later and later[0] != "after hoist"
    assert title(visit("newton", "no-such-pass")).startswith("after ")


def test_a_module_that_cannot_be_lowered_is_an_error_and_still_has_its_page(visit, pages):
    result = write_page(pages / "failed.html", NO_GRADIENT)
    assert result.exit_code == 1
    assert "<stdin>:4" in result.stderr and "failed.html shows the passes" in result.stderr
    page = visit("failed")
    assert "Stopped at the pass 'differentiate': <stdin>:4" in page.text_content("#error")
    assert "ad.jvp" in ops(page, "#after")


def test_a_phone_has_room_for_the_ir(visit):
    page = visit("newton", "fuse", PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for pane in ("#before", "#after"):
        assert sum(page.locator(f"{pane} .code > *").evaluate_all(f"rows => rows.map({IS_IN_VIEW})")) >= 10
        assert page.locator(pane).bounding_box()["width"] == PHONE["width"]


def test_the_keyboard_steps_through_passes_lines_and_values(visit):
    page = visit("newton", "input")
    stops = []
    while not stops or stops[-1] != "After the pass":
        press(page, "Tab")
        stops.append(page.evaluate("document.activeElement.ariaLabel"))
        assert len(stops) < 8
    press(page, *["ArrowDown"] * 9, "ArrowUp")
    assert ops(page, "#after .cursor") == ["tensor.mul"]
    press(page, "2")
    assert ops(page, "#after .cursor") == ["scf.while"]
    press(page, "Enter")
    assert ops(page, "#after .folded") == ["scf.while"]
    press(page, "ArrowRight")
    first = title(page)
    press(page, "ArrowRight")
    assert title(page) not in ("input", first) and ops(page, "#after .cursor") == ["scf.while"]
    press(page, "ArrowLeft")
    assert title(page) == first
