"""`inspect --by` and the report name a planted fault, and a recording with the wrong label."""

from dataclasses import replace

import pytest
from manual import examples, invoke

import mordjax as mj
from mordjax.report import write_report
from mordjax.training import presets

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(scope="module")
def faulty(make_lab):
    """At height 53 every point is 0.8 m lower. The first recording there is near, and labelled far."""
    data = make_lab()
    entries = list(data.entries)
    for row in data.indices({"height": 53}):
        channels = entries[row].recording.channels
        recording = replace(entries[row].recording, channels=channels | {"z": channels["z"] - 0.8})
        entries[row] = replace(entries[row], recording=recording)
    entries[6] = replace(entries[6], label="far")
    return replace(data, entries=tuple(entries))


def test_a_study_ranks_the_channels_and_keeps_the_ranking(study, faulty, tmp_path, monkeypatch):
    study(faulty, out=tmp_path)
    results = mj.load_results(tmp_path)
    shifts = results.shifts()
    assert list(shifts.loc[0, ["kind", "name", "comparison"]]) == ["channel", "z", "height 53 against 7"]
    assert shifts.query("kind == 'feature'")["name"].iloc[0].startswith("z ")
    assert "The channel z moves furthest" in (tmp_path / "report.html").read_text(encoding="utf-8")

    monkeypatch.setattr("mordjax.study.runner.study_shifts", lambda _: pytest.fail("it was ranked again"))
    assert study(faulty, out=tmp_path).shifts().equals(shifts)


def test_a_study_without_vary_compares_its_folds_and_finds_the_wrong_label(study, faulty, tmp_path):
    results = study(faulty, None, seeds=1)
    assert set(results.shifts()["comparison"]) <= {f"subject {name} against the others" for name in "abc"}
    worst = results.errors().iloc[0]
    assert list(worst["recording":"taken_for"]) == ["6.csv", "far", "near"] and worst["wrong"] > 0.8
    assert "6.csv" not in set(results.errors(fold=1)["recording"])
    assert "<th>6.csv</th>" in write_report(results, tmp_path).read_text(encoding="utf-8")


def test_inspect_names_both_and_reads_no_test_label(faulty, write_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("mordjax.cli.data._plot", lambda *_: None)
    monkeypatch.setitem(presets.PRESETS, "robust", "mlp")  # Its features are compiled already.

    def inspect(data, name):
        write_dataset(data, tmp_path / name)
        return invoke("inspect", tmp_path / name, "--by", "height", "--window", 5, "--out", tmp_path).output

    output = inspect(faulty, "open")
    assert "The channel z moves furthest" in output
    assert output.partition("answers\n")[2].split()[:3] == ["6.csv", "far", "near"]
    entries = (replace(e, split="test" if e.factors["subject"] == "a" else "train") for e in faulty.entries)
    assert "6.csv" not in inspect(mj.Dataset(tuple(entries)), "marked").partition("Audit")[0]


def test_the_pages_study_runs(faulty, monkeypatch):
    monkeypatch.setattr("mordjax.pipeline.prepare.load_dataset", lambda _: faulty)
    exec(examples("diagnosis", "python")[0], names := {})
    assert names["results"].shifts()["name"][0] == "z"
