"""`predict` reuses what an earlier process traced, and never what other code or settings gave."""

from pathlib import Path

import jax
import pytest
from manual import invoke

import mordjax as mj
from mordjax.runtime import programs, trace_cache

STORED = Path(__file__).parent / "format1"
MODEL, FILE = STORED / "paper", STORED / "points.csv"


@pytest.fixture
def traced(monkeypatch):
    """No program is kept in memory, as in a new process. Gives a list with an item for each trace."""
    monkeypatch.setattr(programs, "_cached_program", programs._cached_program.__wrapped__)
    compiled, compile_ = [], programs._compile
    monkeypatch.setattr(programs, "_compile", lambda *given: compiled.append(1) or compile_(*given))
    return compiled


def test_a_second_command_traces_nothing_and_a_damaged_entry_is_replaced(traced):
    def predict():
        traced.clear()
        return invoke("predict", MODEL, FILE).stdout, bool(traced)

    expected = mj.load_model(MODEL).predict(FILE)  # JAX's own cache now holds the programs.
    rows, _ = predict()
    assert rows.splitlines()[-1].endswith(f"{expected.labels[-1]},{expected.confidence[-1]:.6f}")
    assert predict() == (rows, False)
    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    for entry in folder.glob("*-trace"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [predict(), predict()] == [(rows, True), (rows, False)]


def test_an_entry_is_for_one_code_and_one_setting_and_only_for_commands(monkeypatch):
    assert trace_cache.entry_for(len, 1) is None
    with trace_cache.reusing_traces():
        entries = [trace_cache.entry_for(*call) for call in ((len, 1), (len, 2), (abs, 1))]
        monkeypatch.setenv("MORDJAX_TUNING", "other")
        entries.append(trace_cache.entry_for(len, 1))
        monkeypatch.setattr(trace_cache, "_installation", lambda: "other")
        entries.append(trace_cache.entry_for(len, 1))
    assert len(set(entries) - {None}) == 5
