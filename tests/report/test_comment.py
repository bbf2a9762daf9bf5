import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchsys.report.comment import comment
from benchsys.spec.comparison import Row, Verdict

from support.comparisons import broken, comparison, result, timed

PIECES = [
    "@all",
    "#1",
    "<b>",
    "</details>",
    "`",
    "```",
    "|",
    "\\",
    "\n",
    "\r",
    "[a](b)",
    "/close",
    "*",
    " ",
]


def text(*rows, limit=65_536):
    return comment(comparison(*rows), "benchsys", limit, None, "accept-slowdown")


def outline(markdown):
    """The structure, and the text outside code."""
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    flat = [part for token in tokens for part in token.children or [token]]
    return [t.content if t.type in ("text", "html_block", "html_inline") else t.type for t in flat]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_of_the_users_becomes_markup(nasty):
    def page(words):
        gone = Row(result(words), None, Verdict.REMOVED, message=words)
        return text(
            broken(words, words), timed(words, "slower", 1.1), timed(words, "same", 1), gone
        )

    written = page(f"x{nasty}")
    assert outline(written) == outline(page("x"))
    assert not re.search(r"^/", written, re.MULTILINE)


def test_broken_come_first_then_the_largest_slowdown_and_the_rest_is_folded():
    rows = timed("a", "same", 1), timed("b", "slower", 1.05), timed("c", "slower", 1.2)
    page = text(*rows, broken("d", "3 of 4 elements are off"))
    order = ["`d mine", "3 of 4 elements", "`c mine", "`b mine", "<details>", "`a mine"]
    assert sorted(order, key=page.index) == order
    assert "+20.0% (+19.5% to +20.5%)" in page
    assert page.count(f"benchsys compare {'a' * 12} {'b' * 12} -k ") == 3


def test_a_long_comment_loses_whole_rows_least_important_first():
    rows = [timed(f"é{n}", "same", 1) for n in range(3000)]
    page = text(*rows, timed("late", "slower", 1.1))
    shown = page.count("| `é")
    assert 60_000 < len(page.encode()) <= 65_536
    assert f"{3000 - shown:,} more rows did not fit" in page
    assert "`late mine" in page
    assert page.count("<details>") == page.count("</details>") == 1


def test_nothing_measured_is_never_green():
    skipped = Row(result(status="skipped"), result(status="skipped"), Verdict.INCONCLUSIVE)
    errors = Row(*[result(status="error")] * 2, Verdict.INCONCLUSIVE, excuse="already error")
    gone = Row(result(), None, Verdict.REMOVED)
    assert comparison(skipped, errors, gone).exit_code == comparison().exit_code == 3
    assert "⚠️ benchsys: nothing was measured: 1 removed, 1 already broken, 1 skipped" in text(
        skipped, errors, gone
    )
