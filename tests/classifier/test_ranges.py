"""Data far outside what a model learned from is refused or flagged, and a new place is not."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import invoke

import mordjax as mj
from mordjax.data import write_table

IN_CENTIMETRES = dict.fromkeys("xyz", lambda metres: 100 * metres)
LIKELY_UNIT = r"range is about \d+ m.*give the units x=cm"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)


def test_centimetres_are_refused_in_python(robust, record, convert):
    seen = convert(record("fan"), **IN_CENTIMETRES)
    for answer in (robust.predict, robust.novelty_of):
        with pytest.raises(mj.MordjaxError, match=f"scene: {LIKELY_UNIT}"):
            answer(seen)
    statuses = []
    with pytest.raises(mj.MordjaxError, match=LIKELY_UNIT):
        for answer in map(robust.stream(), seen.frames()):
            statuses.append(answer.status)
    assert statuses == ["warming up"] * 5  # The sixth frame brings the 40th point.


def test_the_commands_refuse_centimetres_until_they_are_given_the_unit(saved, record, convert):
    write_table(convert(record("fan"), **IN_CENTIMETRES), "cm.csv")
    refused = invoke("predict", saved, "cm.csv")
    assert (refused.exit_code, refused.stdout) == (1, "") and "x=cm" in refused.stderr
    assert "cm.csv: fan (100%" in invoke("predict", saved, "cm.csv", "--units", "x=cm").stderr

    live = "live", saved, "--json", "--speed", "inf", "--replay"
    with pytest.raises(mj.MordjaxError, match=f"cm.csv: {LIKELY_UNIT}"):
        invoke(*live, "cm.csv")
    header, _, rows = Path("cm.csv").read_text().partition("\n")
    Path("bare.csv").write_text(rows)
    lines = invoke(*live, "bare.csv", "--units", "x=cm", "--columns", header).stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == [None] * 9 + ["fan"] * 41


@pytest.mark.parametrize(
    "job",
    [
        lambda data, model: model.retarget(data, {"height": 53}),
        lambda data, _: mj.fit(data, target={"height": 53}, window=10),
        lambda data, _: mj.run_study(data, "height", source={"height": 7}, window=10),
    ],
    ids=["retarget", "train", "study"],
)
def test_a_target_in_centimetres_is_refused(job, robust, lab, edit, convert):
    def change(entry):
        return (
            {"recording": convert(entry.recording, **IN_CENTIMETRES)}
            if entry.factors["height"] == "53"
            else {}
        )

    with pytest.raises(mj.MordjaxError, match=rf"12\.csv: {LIKELY_UNIT}"):
        job(edit(lab, change), robust)


def test_a_missing_axis_is_refused(robust, record, convert):
    with pytest.raises(mj.MordjaxError, match="scene: z is always 0"):
        robust.predict(convert(record("fan"), z=np.zeros_like))


def test_another_radars_levels_are_flagged_by_name_and_a_new_distance_is_not(fit, lab, edit, record, convert):
    def radar(recording, intensity):
        level = recording.channels["snr"] / np.median(recording.channels["snr"])
        channels = convert(recording, snr=None, noise=None).channels
        return replace(recording, channels=channels | {"intensity": intensity * level})

    model = fit(edit(lab, lambda e: {"recording": radar(e.recording, 50)}), method="cnn")
    with pytest.warns(mj.DataWarning, match="scene: intensity is about 190, but 50 in training"):
        (note,) = model.predict(radar(record("fan"), 190)).notes
    assert note.subject == "intensity" and "another radar" in note
    stream = model.stream()
    with pytest.warns(mj.DataWarning, match="intensity is about"):
        list(map(stream, radar(record("fan"), 190).frames()))
    assert list(stream.notes) == ["intensity"]

    # From 1.1 m to 4.6 m, where the same echo is much weaker.
    with warnings.catch_warnings(action="error", category=mj.DataWarning):
        for height, intensity in ((7, 50), (180, 50), (180, 3)):
            assert model.predict(radar(record("fan", height), intensity)).notes == ()


def test_a_saved_model_reads_a_weak_echo_in_the_tenths_of_a_db_that_it_learned_from(fit, lab, edit, record):
    """With no noise column, one table's 70 could be dB. Only the stronger tables show that it is not."""
    rng, materials = (
        np.random.default_rng(0),
        {"coin": ("foam", 75), "fan": ("wood", 120), "wall": ("metal", 160)},
    )

    def table(name, tenths):
        seen = record("coin", seed=rng.integers(1_000))
        columns = {"frame": np.repeat(seen.frame_numbers, seen.counts)} | {a: seen.channels[a] for a in "xyz"}
        pd.DataFrame(columns).assign(snr=tenths + rng.integers(-4, 5, seen.offsets[-1])).to_csv(
            name, index=False
        )
        return mj.read_recording(name)

    def change(entry):
        label, tenths = materials[entry.label]
        return {"label": label, "recording": table(entry.recording.name, tenths)}

    fit(edit(lab.where(height=7), change), method="cnn").save("model")
    assert np.median(table("new.csv", 70).channels["snr"]) == pytest.approx(70, abs=1)
    assert mj.load_model("model").predict("new.csv").verdict == ("foam", 1)
    assert "new.csv: foam (100%" in invoke("predict", "model", "new.csv").stderr
