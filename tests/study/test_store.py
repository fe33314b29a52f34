import signal
import subprocess
import sys
import time
from dataclasses import replace

import jax
import pandas as pd
import pytest

import mordjax as mj
from mordjax.study import keys
from mordjax.training import get_method

pytestmark = pytest.mark.usefixtures("no_figures")
STRENGTH = 1.0


def stored(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/[!.]*.npz")}


def test_only_missing_runs_are_done(study, tmp_path):
    first = study(out=tmp_path).runs
    before = stored(tmp_path)
    more = study(seeds=3, methods="mlp+dann@50,mlp", out=tmp_path).runs
    assert before.items() < stored(tmp_path).items() and len(stored(tmp_path)) == len(more) == 12
    assert len(first.merge(more)) == 4


def test_a_damaged_run_is_done_again(study, tmp_path):
    first = study(out=tmp_path).runs
    path = tmp_path / "runs" / f"{first['key'][0]}.npz"
    path.write_bytes(path.read_bytes()[:200])
    assert "1 of 4 runs are missing" in repr(mj.load_results(tmp_path))
    assert list(study(out=tmp_path).runs["micro_f1"]) == list(first["micro_f1"])


def test_dry_runs_and_finished_studies_compile_nothing(study, tmp_path, caplog):
    study(out=tmp_path)
    before = stored(tmp_path), (tmp_path / "study.json").read_bytes()
    with jax.log_compiles():
        work = study(out=tmp_path, seeds=3, methods="mlp,mlp+coral", dry_run=True).work()
        assert (stored(tmp_path), (tmp_path / "study.json").read_bytes()) == before
        study(out=tmp_path)
    assert "12 runs: 4 stored, 8 to do" in work and stored(tmp_path) == before[0]
    assert "Finished tracing" in caplog.text and "XLA compilation" not in caplog.text


def test_whatever_affects_a_result_changes_its_key(study, lab, make_lab, monkeypatch):
    monkeypatch.setattr("mordjax.study.runner.trace", lambda *_: None)
    relabelled = replace(lab, entries=(replace(lab.entries[0], label="far"), *lab.entries[1:]))
    changes = [
        *({}, {"steps": 61}, {"batch_size": 8}, {"window": 6}, {"protocol": "paper"}, {"folds": True}),
        *({"data": relabelled}, {"data": make_lab(frames=31)}, {"sweep": {"learning_rate": [1e-3, 1e-2]}}),
    ]
    found = [key for change in changes for key in study(**change, dry_run=True).runs["key"]]
    assert set(study(data=replace(lab, name="moved"), target={"height": 7}, dry_run=True).runs["key"]) < set(
        found
    )
    monkeypatch.setattr("mordjax.study.plan.versions", lambda: keys.versions() | {"code": "edited"})
    found += list(study(dry_run=True).runs["key"])
    assert len(set(found)) == len(found)


def test_the_back_end_and_the_tuning_are_part_of_the_key(study, tmp_path, monkeypatch):
    monkeypatch.setattr("mordjax.study.runner.trace", lambda *_: None)

    def keys_with(backend, tuning, **options):
        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        monkeypatch.setenv("MORDJAX_TUNING", tuning)
        return set(study(dry_run=True, **options).runs["key"])

    cpu, plain, gpu = keys_with("cpu", "1"), keys_with("cpu", "0"), keys_with("gpu", "1")
    assert len(cpu | plain | gpu) == 3 * 4
    # A login node has no GPU, whatever the nodes have.
    assert keys_with("cpu", "1", slurm={"gpus_per_node": 1}, out=tmp_path) == gpu


def test_sorting_a_manifest_keeps_every_run(study, lab, write_dataset, tmp_path, monkeypatch):
    write_dataset(lab, folder := tmp_path / "lab")
    before = study(folder, out=tmp_path / "out").runs
    manifest = pd.read_csv(folder / "recordings.csv")
    manifest.sort_values(["subject", "label"], ascending=False).to_csv(folder / "recordings.csv", index=False)
    monkeypatch.setattr("mordjax.training.Batch.__iter__", lambda _: pytest.fail("a run was trained"))
    pd.testing.assert_frame_equal(study(folder, out=tmp_path / "out").runs, before)


def test_a_users_code_is_part_of_the_key(study, monkeypatch):
    def key():
        method = replace(
            get_method("mlp"), name="own", loss=lambda step: STRENGTH * step.target.logits.mean()
        )
        return study(methods=method, dry_run=True).runs["key"][0]

    monkeypatch.setattr("mordjax.study.runner.trace", lambda *_: None)
    first, again = key(), key()
    monkeypatch.setitem(globals(), "STRENGTH", 2.0)
    assert first == again != key()


def test_an_earlier_study_survives_a_later_one(study, make_lab, tmp_path):
    earlier = study(out=tmp_path).runs
    (index,), table = tmp_path.glob("history/*.json"), (tmp_path / "results.csv").read_text()
    later = study(make_lab(frames=31), out=tmp_path).runs
    assert set(later["key"]).isdisjoint(earlier["key"]) and index.with_suffix(".csv").read_text() == table
    pd.testing.assert_frame_equal(mj.load_results(index).runs, earlier)


def test_someone_elses_files_are_not_overwritten(study, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "results.csv"):
        with pytest.raises(mj.MordjaxError, match="--out"):
            study(out=out)
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.posix
def test_killed_interrupted_and_doubled_processes_give_the_same_results(study, lab_folder, tmp_path):
    expected = study(lab_folder, within="room", seeds=30).runs
    options = "--vary height --within room --methods mlp --seeds 30 --steps 60 --window 5 --no-ceiling"
    command = [sys.executable, "-m", "mordjax", "study", lab_folder, *options.split(), "--out", tmp_path]

    def start():
        # Under a shell's `&`, Ctrl-C is ignored, and a child would inherit that.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(command)
        signal.signal(signal.SIGINT, previous)
        return process

    for number, code in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        enough, process = len(stored(tmp_path)) + 5, start()
        while len(stored(tmp_path)) < enough and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(number)
        assert process.wait() == code
    before = stored(tmp_path)
    assert 10 <= len(before) < len(expected)
    assert [process.wait() for process in [start(), start()]] == [0, 0]
    assert before.items() < stored(tmp_path).items()
    assert list(pd.read_csv(tmp_path / "results.csv")["micro_f1"]) == pytest.approx(
        list(expected["micro_f1"]), abs=0.01
    )


@pytest.mark.posix
def test_a_cluster_job_that_dies_costs_only_its_own_runs(study, tmp_path, monkeypatch):
    submitit = pytest.importorskip("submitit")
    submit = submitit.LocalExecutor.map_array

    def second_dies(executor, work, shares):
        return submit(
            executor, lambda share, dies: sys.exit(1) if dies else work(share), shares, [False, True]
        )

    monkeypatch.setattr(submitit.LocalExecutor, "map_array", second_dies)
    with pytest.raises(mj.MordjaxError, match="2 of 4 runs did not finish"):
        study(out=tmp_path, slurm={"cluster": "local", "jobs": 2})
    assert sorted(pd.read_csv(tmp_path / "results.csv")["status"]) == ["missing", "missing", "ok", "ok"]
    before, resumed = stored(tmp_path), study(out=tmp_path).runs
    assert before.items() < stored(tmp_path).items()
    assert list(resumed["micro_f1"]) == pytest.approx(list(study().runs["micro_f1"]), abs=0.01)


@pytest.mark.parametrize("sbatch", ["echo no such partition >&2; exit 1", "echo something else"])
@pytest.mark.posix
def test_typed_options_reach_sbatch_and_its_refusal_is_told(study, tmp_path, monkeypatch, sbatch):
    pytest.importorskip("submitit")
    for name, body in {"sbatch": f'cp "$1" "$0.script"; {sbatch}', "srun": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    options = {"setup": "module load python", "exclusive": "true", "srun_args": "--cpu-bind none"}
    with pytest.raises(mj.MordjaxError, match="Slurm refused"):
        study(out=tmp_path / "out", slurm=options)
    script = (tmp_path / "sbatch.script").read_text()
    assert {"module load python", "#SBATCH --exclusive"} <= set(script.splitlines())
    assert " --cpu-bind none " in script
