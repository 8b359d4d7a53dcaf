from html.parser import HTMLParser

import pymc_strongrs as srs
from pymc_strongrs.report import Cause, Check, Report
from pymc_strongrs.report.render import WIDTH
from tests.report.synthetic import around, patterns, trace


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_both_forms_give_figures_errors_and_each_piece_of_advice_once():
    check = Check("first", "a figure", 0.1234, 0.0042, "Fine.")
    slow, split = check.unclear(Cause.UNMIXED, "Slow."), check.failed(Cause.STATES, "Split.")
    report = Report("A subject.", "A scope.", [check, slow, slow, split])
    assert max(map(len, str(report).splitlines())) <= WIDTH
    page = Page(report._repr_html_()).text.replace("\N{PLUS-MINUS SIGN}", "+/-")
    for text in " ".join(str(report).split()), page:
        assert text.startswith("Verdict: inconclusive (chains not mixed)")
        assert "a figure: 0.123 +/- 0.004" in text
        assert text.count(slow.advice) == text.count(split.advice) == 1
        assert text.endswith("A scope.")


def test_every_cause_has_advice():
    assert all(Check("", "", 0, None, "").failed(cause, "").advice for cause in Cause)


def test_a_name_stays_text():
    report = srs.diagnose(trace(around(patterns(1)), name="<i>&amp;[bold]\x1b[2J"))
    page = Page(report._repr_html_())
    assert "i" not in page.tags
    for text in str(report), page.text:
        assert r"<i>&amp;[bold]\x1b[2J" in text
        assert "thermal fluctuations only" in text
