import json

import jax
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import mordjax as mj
from mordjax.capture import Decoder, VirtualRadar, encode_frame
from mordjax.classifier import Answer
from mordjax.cli import app
from mordjax.cli.live import _display


@pytest.fixture
def capture(troubled, tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (path := tmp_path / "troubled.dat").write_bytes(troubled)
    return path


def assert_agree(answers, offline):
    frames, _, labels, confidence = zip(*(a for a in answers if a.status == "recognised"), strict=True)
    assert (list(frames), list(labels)) == (offline.frames.tolist(), offline.labels.tolist())
    np.testing.assert_allclose(confidence, offline.confidence, atol=1e-5)


@pytest.mark.parametrize("name", ["robust", "cnn"])
def test_the_stream_agrees_with_the_file_and_never_recompiles(request, name, capture, caplog):
    model, decoder = request.getfixturevalue(name), Decoder()
    stream, frames = model.stream(reject=0.9), decoder.feed(capture.read_bytes()) + decoder.flush()
    with jax.log_compiles():
        answers, again = [*map(stream, frames)], [*map(stream, frames)]
    assert not caplog.records
    assert again == answers
    assert_agree(answers, model.predict(capture, reject=0.9))
    assert "unknown" in {answer.label for answer in answers}
    assert [i for i, a in enumerate(answers) if a[1:] == ("nothing detected", None, None)] == [
        5,
        14,
        15,
        16,
        25,
        60,
        100,
    ]
    assert sum(answer.status == "warming up" for answer in answers) == 4 * 9


def test_a_radar_that_lacks_a_channel_is_refused(cnn, scene):
    stream, (whole, second) = cnn.stream(), scene("fan", numbers=[1, 2])
    bare = mj.Frame(2, {axis: second.channels[axis] for axis in "xyz"})
    with pytest.raises(mj.MordjaxError, match="lacks snr, noise"):
        stream(bare)
    stream(whole)
    with pytest.raises(mj.MordjaxError, match="lacks snr, noise"):
        list(map(stream, [bare] * 20))


def test_a_table_in_tenths_of_a_db_teaches_what_the_raw_bytes_do(fit, lab, edit, cnn, tmp_path):
    def through_table(entry):
        seen = entry.recording
        table = pd.DataFrame({"frame": np.repeat(seen.frame_numbers, seen.counts), **seen.channels})
        table[["snr", "noise"]] = (10 * table[["snr", "noise"]]).round().astype(int)
        table.to_csv(tmp_path / seen.name, index=False)
        return {"recording": mj.read_recording(tmp_path / seen.name)}

    model, first = fit(edit(lab, through_table), method="cnn"), lab.entries[0].recording
    (tmp_path / "raw.dat").write_bytes(b"".join(map(encode_frame, first.frames())))
    raw = model.predict(tmp_path / "raw.dat").probabilities
    np.testing.assert_array_equal(raw, model.predict(tmp_path / first.name).probabilities)
    np.testing.assert_array_equal(raw, cnn.predict(first).probabilities)


def test_the_command_on_a_virtual_radar_and_on_a_replay(robust, saved, capture):
    def lines(*options):
        result = CliRunner().invoke(app, ["live", str(saved), "--json", *options])
        return [Answer(**json.loads(line)) for line in result.stdout.splitlines()], result.exception

    with VirtualRadar(capture.read_bytes(), speed=20, loop=False, loopback=True) as radar:
        answers, error = lines("--data-port", radar.data_port, "--baud", "3125000", "--timeout", "1")
    assert "stalled" in str(error)
    assert_agree(answers, robust.predict(capture))
    assert lines("--replay", str(capture), "--speed", "inf") == (answers, None)


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_the_display_shows_labels_as_text_and_no_stale_answer(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    seen = [Answer(number, "recognised", "[/bold]", 0.9) for number in (1, 2)]
    _display(seen, 60)
    _display([*seen, Answer(3, "nothing detected")], 60)
    shown = capsys.readouterr().out
    assert shown.index("[/bold] (90%)") < shown.index("frame 3: nothing detected")
    if terminal == "1":
        _display(seen, -1)
        assert "no frames for" in capsys.readouterr().out
