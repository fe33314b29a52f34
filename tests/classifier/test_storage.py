import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mordjax as mj
from mordjax.classifier import storage
from mordjax.classifier.confidence import Novelty
from mordjax.classifier.description import VERSION
from mordjax.classifier.network import blank_network
from mordjax.data import write_table

FORMAT1 = Path(__file__).parent / "format1"

SAVE_FOR_EVER = """
import sys, dataclasses, jax, numpy, mordjax as mj
old = mj.load_model(sys.argv[1])
numpy.save(sys.argv[3], old.predict(sys.argv[2]).probabilities)
negated = dataclasses.replace(old.network, params=jax.tree.map(numpy.negative, old.network.params))
new = dataclasses.replace(old, network=negated, temperature=7.0)
while True:
    for model in (new, old):
        model.save(sys.argv[1])
        print(flush=True)
"""


@pytest.fixture
def folder(saved, tmp_path):
    return Path(shutil.copytree(saved, tmp_path / "model"))


def rewrite(folder, **changes):
    file = folder / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.posix
def test_another_process_predicts_the_same_and_a_killed_save_leaves_a_model(robust, folder, record, tmp_path):
    write_table(record("fan"), table := tmp_path / "fan.csv")
    command = [sys.executable, "-c", SAVE_FOR_EVER, folder, table, tmp_path / "p.npy"]
    found = set()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
        try:
            assert saver.stdout.readline()
            # A stopped process has left on disk just what a killed one would.
            for pause in np.random.default_rng(0).uniform(0, 0.03, 400):
                time.sleep(pause)
                saver.send_signal(signal.SIGSTOP)
                os.waitpid(saver.pid, os.WUNTRACED)
                found.add((mj.load_model(folder).temperature, len(list(folder.glob("weights-*"))) > 1))
                if {(7.0, True), (robust.temperature, True)} <= found and pause < 0.003:
                    break
                saver.send_signal(signal.SIGCONT)
        finally:
            saver.kill()
    assert {temperature for temperature, mid_save in found if mid_save} == {7.0, robust.temperature}
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), robust.predict(table).probabilities)
    mj.load_model(folder).save(folder)
    assert len(list(folder.glob("weights-*"))) == 1


def test_all_that_a_model_knows_survives(adapt, record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adapt.save(name := "run [1]/a\\b/50% {é} [a]#1?")
    loaded, seen = mj.load_model(name), record("fan", 53)
    assert (str(loaded), loaded.scores, loaded.ranges) == (str(adapt), adapt.scores, adapt.ranges)
    assert (loaded.provenance, loaded.threshold(0.1)) == (adapt.provenance, adapt.threshold(0.1))
    np.testing.assert_array_equal(loaded.novelty_of(seen), adapt.novelty_of(seen))
    jax.tree.map(np.testing.assert_array_equal, loaded.memento, adapt.memento)
    assert json.loads(Path(name, "model.json").read_text())["channels"]["snr"] == "dB"


def test_saving_replaces_only_a_model(cnn, folder, tmp_path):
    (folder / "notes.txt").write_text("mine")
    cnn.save(folder)
    assert (mj.load_model(folder).provenance["method"], (folder / "notes.txt").read_text()) == ("cnn", "mine")
    (tmp_path / "empty").mkdir()
    cnn.save(tmp_path / "empty")
    for name in ("file", "thesis/draft.txt", "keras/model.json"):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text("{}")
        before = sorted(tmp_path.rglob("*"))
        for destination in (tmp_path / Path(name).parts[0], file / "below"):
            with pytest.raises(mj.MordjaxError, match="another --out"):
                cnn.save(destination)
        assert (sorted(tmp_path.rglob("*")), file.read_text()) == (before, "{}")


def test_a_failed_first_save_leaves_nothing(cnn, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("mordjax.classifier.storage.write_atomically", full)
    with pytest.raises(OSError, match="No space"):
        cnn.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_of_two_saves_that_race_for_a_new_folder_the_later_stands(cnn, robust, tmp_path, monkeypatch):
    write = storage._write

    def overtaken(model, path):
        monkeypatch.setattr(storage, "_write", write)
        write(model, path)
        robust.save(tmp_path / "model")

    monkeypatch.setattr(storage, "_write", overtaken)
    cnn.save(tmp_path / "model")
    assert mj.load_model(tmp_path / "model").provenance["method"] == "cnn"
    assert os.listdir(tmp_path) == ["model"] and len(list(tmp_path.glob("model/weights-*"))) == 1


def largest(folder):
    return max(folder.glob("weights-*/**/d/*"), key=lambda file: file.stat().st_size)


def flip_bits(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0x55
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda f: (f / "model.json").unlink(), "is not a model"),
        (lambda f: os.truncate(f / "model.json", 200), "damaged"),
        (lambda f: shutil.rmtree(next(f.glob("weights-*"))), "damaged"),
        (lambda f: os.truncate(largest(f), 100), "damaged"),
        (lambda f: flip_bits(largest(f)), "damaged"),
        (lambda f: rewrite(f, window=11), "checksum"),
        (lambda f: rewrite(f, weights="../elsewhere"), "damaged"),
        (lambda f: rewrite(f, head=None), "damaged"),
        (lambda f: rewrite(f, classes=["coin", "fan"]), "do not fit"),
        (lambda f: rewrite(f, version=VERSION + 1), f"version {VERSION + 1}.*Upgrade"),
    ],
)
def test_damage_and_newer_formats_are_named(folder, damage, message):
    damage(folder)
    with pytest.raises(mj.MordjaxError, match=f"model.*{message}"):
        mj.load_model(folder)


class Mean(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, windows):
        gain, (offset,) = self.param("in.sequences", lambda _: [jnp.ones(()), (jnp.zeros(1),)])
        return gain * nn.Dense(self.width)(windows.mean(axis=1)) + offset


def test_an_encoder_of_ones_own_is_passed_in(cnn, record, tmp_path):
    blank = blank_network(cnn.network.recogniser.clone(encoder=Mean()), cnn.featurizer, cnn.window)
    params = jax.tree.map(
        lambda x: np.random.default_rng(0).normal(size=x.shape).astype(x.dtype), blank.params
    )
    network = replace(blank, params=params, scaler=cnn.network.scaler)
    own = replace(cnn, network=network, novelty=Novelty(np.zeros((3, Mean.width)), np.eye(Mean.width)))
    own.save(tmp_path / "own")
    for wrong in (None, Mean(5)):
        with pytest.raises(mj.MordjaxError, match=r"encoder=Mean\(width=4\)"):
            mj.load_model(tmp_path / "own", wrong)
    loaded, seen = mj.load_model(tmp_path / "own", Mean()), record("fan")
    np.testing.assert_array_equal(loaded.predict(seen).probabilities, own.predict(seen).probabilities)


@pytest.mark.parametrize("kind", ["paper", "rich", "points", "given"])
def test_version_1_models_still_give_their_answers(kind):
    model, expected = mj.load_model(FORMAT1 / kind), json.loads((FORMAT1 / "expected.json").read_text())[kind]
    seen = mj.read_recording(FORMAT1 / ("features.csv" if kind == "given" else "points.csv"))
    np.testing.assert_allclose(model.predict(seen).probabilities, expected["probabilities"], atol=1e-4)
    np.testing.assert_allclose(model.novelty_of(seen), expected["novelty"], rtol=1e-3)
    assert model.threshold(0.1) == pytest.approx(expected["threshold"])


def test_a_version_2_model_still_gives_its_answers():
    """An ensemble of clips, with points, a range profile and the empty scene."""
    stored = FORMAT1.with_name("format2")
    model, expected = mj.load_model(stored / "ensemble"), json.loads((stored / "expected.json").read_text())
    seen = model.read(stored / "thing.dat", stored / "empty.dat")
    np.testing.assert_allclose(model.predict(seen).probabilities, expected["probabilities"], atol=1e-3)
    np.testing.assert_allclose(model.novelty_of(seen), expected["novelty"], rtol=1e-2)
    assert model.threshold(0.05) == pytest.approx(expected["threshold"])


def test_a_disk_without_room_is_found_before_orbax_writes(cnn, folder):
    resource = pytest.importorskip("resource")
    before, limits = sorted(folder.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as refused:
            cnn.save(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert refused.value.filename == str(folder) and sorted(folder.rglob("*")) == before
