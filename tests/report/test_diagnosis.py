"""Studies that were stored with no ranking, and the width of the first table."""

import re
from pathlib import Path

import pandas as pd
import pytest

from mordjax.report import Results, load_results, write_report


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("mordjax.report.figures.draw_figures", lambda *_: [])


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_an_earlier_study_has_no_ranking_but_lists_its_wrong_recordings(name, tmp_path):
    results = load_results(Path(__file__).with_name(name))
    answers = pd.concat(map(results.predictions, results.runs.query("status == 'ok'")["key"]))
    wrong = answers["label"].ne(answers["predicted"]).groupby(answers["recording"]).mean()
    errors = results.errors().set_index("recording")["wrong"]
    assert len(errors) and errors.to_dict() == pytest.approx(wrong[wrong > 0].to_dict())
    assert errors.is_monotonic_decreasing and results.shifts().empty
    page = write_report(results, tmp_path).read_text(encoding="utf-8")
    assert "most often wrong" in page and "separation" not in page


def test_methods_that_do_not_fit_the_page_continue_in_a_table_beneath(tmp_path):
    stored = load_results(Path(__file__).with_name("format1"))
    index, names = stored.index, [f"method{i}" for i in range(14)]
    runs = [run | {"method": name, "column": name} for name in names for run in stored.columns["mlp"]]
    methods = dict.fromkeys(names, index["methods"]["mlp"])
    page = write_report(Results(stored.folder, index | {"runs": runs, "methods": methods}), tmp_path)
    first = page.read_text(encoding="utf-8").partition('<ul class="legend">')[0]
    heads = [re.findall(r"method\d+", head) for head in re.findall("<thead>(.*?)</thead>", first)]
    assert heads == [names[:10], names[10:]] and "<wbr>±" in first
