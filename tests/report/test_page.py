"""`format1` is a study of generated points, as the first release wrote it. Never regenerate it."""

import csv
import json
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.cells import cell_len

from mordjax import MordjaxError
from mordjax.report import load_results, tables, write_report
from mordjax.report.drawing import Canvas, shorten

FIXTURE = Path(__file__).with_name("format1")
LABELS = {"<b>x", "50%_a&b", "=1+1", "木材", "$a$"}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """The folder after `mordjax report`, in a process that cannot import JAX."""
    folder = shutil.copytree(FIXTURE, tmp_path_factory.mktemp("report") / "study")
    program = "import sys; sys.modules['jax'] = None; from mordjax.cli import main; main()"
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", program, "report", folder], check=True)
    return folder


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, text):
        self.texts.add(text)


def test_a_folder_of_format_1_opens():
    results = load_results(FIXTURE)
    assert len(results.runs) == 8 and "missing" not in set(results.runs["status"])
    for run in results.runs.itertuples():
        windows = results.predictions(run.key)
        assert (windows["label"] == windows["predicted"]).mean() == pytest.approx(run.micro_f1)
    by_seed = results.runs.groupby(["method", "seed"])["micro_f1"].mean().groupby("method")
    assert results.overall()["mean"].to_dict() == pytest.approx(by_seed.mean().to_dict())
    assert results.overall()["sd"].to_dict() == pytest.approx(by_seed.std().to_dict())
    assert results.overall_differences()["mean"].item() == pytest.approx(by_seed.mean().diff().iloc[1])


def test_the_page_is_whole_and_self_contained(reported):
    html = (reported / "report.html").read_text(encoding="utf-8")
    page = Page(html)
    assert page.texts >= LABELS and not page.tags & {"b", "script"} and html.count("<svg") == 5
    assert page.links and all(link.startswith(("#", "data:")) for link in page.links)
    assert load_results(reported).index["provenance"]["data hash"] in page.texts


def test_labels_stay_text_and_simulated_data_says_so_everywhere(reported):
    def read(name):
        return (reported / name).read_text(encoding="utf-8")

    assert set(ElementTree.fromstring(read("figures/confusion.svg")).itertext()) >= LABELS
    assert r"50\%\_a\&b & \textless{}b\textgreater{}x & =1+1" in read("table.tex")
    assert r"| 50%\_a\&b | \<b\>x | =1+1 |" in read("table.md")
    for name in ("results.csv", "summary.csv", "differences.csv"):
        rows = list(csv.DictReader(read(name).splitlines()))
        assert {row["source"] for row in rows} - {"mean"} == {"<b>x", "'=1+1"}
        assert {row["simulated"] for row in rows} == {"True"}
    for path in ("report.html", "table.md", "table.tex", *reported.glob("figures/*")):
        assert "simulated data" in read(path)


def test_a_narrow_terminal_gets_blocks_of_aligned_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    table = load_results(FIXTURE).table().rename(index={"=1+1": "木材\x1b"})
    text = tables.as_text("title", table)
    assert max(map(cell_len, text.splitlines())) <= 60 and "\x1b" not in text
    assert all(name in text for name in table.columns)
    rows = [line for line in text.split("\n\n")[1].splitlines() if "±" in line]
    assert len({cell_len(re.split(r"\d\.\d\d±", row)[0]) for row in rows}) == 1


def test_an_unfinished_study_is_reported_and_old_figures_do_not_linger(reported, tmp_path):
    folder = shutil.copytree(reported, tmp_path / "study")
    (folder / "figures" / "sweep-window.svg").touch()
    (folder / "figures" / "mine.svg").touch()
    for key in load_results(folder).runs.query("method == 'mlp' or seed == 1")["key"]:
        (folder / "runs" / f"{key}.npz").unlink()
    results = load_results(folder)
    assert "6 of 10 runs are missing" in write_report(results, folder).read_text(encoding="utf-8")
    assert list(results.overall()["seeds"]) == [0, 1]
    assert (
        not (folder / "figures" / "sweep-window.svg").exists() and (folder / "figures" / "mine.svg").exists()
    )


def test_many_long_labels_do_not_overlap():
    names = [f"{'木材' * (i % 2)}a long name shared by all of them {i}" for i in range(50)]
    assert len({shorten(name, 20) for name in names}) == 50
    canvas = Canvas("title")
    canvas.matrices({"one": np.eye(50)}, names[::2] * 2, names[::2] * 2)
    figure = canvas.finish()
    boxes = [text.get_window_extent() for text in canvas.axes.texts]
    assert all(
        box.count_overlaps(boxes) == 1 and figure.bbox.count_contains(box.corners()) == 4 for box in boxes
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "holds no study.json"), ("{", "damaged"), (json.dumps({"format": 3}), "Upgrade")],
)
def test_what_is_not_a_study_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "study.json").write_text(content)
    with pytest.raises(MordjaxError, match=message):
        load_results(tmp_path)
