"""The low-power boards: their ports, their way of stopping, and their silence in an empty scene."""

from itertools import islice

import numpy as np
import pytest

from mordjax import Frame, MordjaxError
from mordjax.capture import (
    Decoder,
    Recorder,
    VirtualRadar,
    encode_frame,
    encode_packet,
    open_radar,
    read_capture,
)
from mordjax.capture.packets import XWRL6432
from mordjax.errors import MordjaxWarning

CONFIG = """\
sensorStop 0
channelCfg 7 3 0
frameCfg 2 0 200 64 10 0
guiMonitor 1 0 0 0 0 0
lowPowerCfg 0
sensorStart 0 0 0 0
"""


@pytest.fixture
def xwrl(tmp_path):
    def write(old="", new=""):
        (tmp_path / "xwrl.cfg").write_text(CONFIG.replace(old, new))
        return tmp_path / "xwrl.cfg"

    return write


def board(frames, chip="xwrl6432", **options):
    return VirtualRadar(frames, chip=chip, loopback=True, **options)


def test_a_low_power_cfg_leaves_the_board_ready_for_the_next_capture(frames, xwrl):
    with board(frames) as virtual:
        for _ in range(2):
            with (
                pytest.warns(MordjaxWarning, match="lowPowerCfg 0 is sent for `lowPowerCfg 1`"),
                open_radar(xwrl("lowPowerCfg 0", "lowPowerCfg 1"), virtual.cli_port) as radar,
            ):
                next(radar.frames())
            assert not virtual.board.running and "lowPowerCfg 0" in radar.config.text
        for line in CONFIG.replace("lowPowerCfg 0", "lowPowerCfg 1").splitlines():
            virtual.board.answer(line)
        assert virtual.board.answer("sensorStop 0") == b""


def test_a_failed_stop_is_told(frames, xwrl):
    with (
        board(frames, faults=["ignores-stop"]) as virtual,
        pytest.warns(MordjaxWarning, match="did not answer `sensorStop 0`.*Reset"),
        open_radar(xwrl(), virtual.cli_port, timeout=0.7) as radar,
    ):
        next(radar.frames())


def test_a_board_left_in_low_power_is_named_and_heard_on_its_cli_port(frames, xwrl, monkeypatch):
    with board(frames, speed=10, faults=["low-power"]) as virtual, board([]) as auxiliary:
        monkeypatch.setattr(
            "mordjax.capture.radar.find_ports", lambda *_: (virtual.cli_port, auxiliary.cli_port)
        )
        with pytest.raises(MordjaxError, match=r"lowPowerCfg 1.*Reset"), open_radar(xwrl(), timeout=0.7):
            pass
        monkeypatch.setattr("mordjax.capture.search.SILENT_SECONDS", 0.1)
        with open_radar(timeout=4) as radar:
            assert next(radar.frames()) and radar.port.port == virtual.cli_port


@pytest.mark.parametrize("given", ["both", "cli", "data", "none"])
def test_the_xwrl6844_sends_on_its_second_port(frames, xwrl, exact, monkeypatch, given):
    with board(frames, "xwrl6844") as virtual:
        ports = virtual.cli_port, virtual.data_port
        monkeypatch.setattr("mordjax.capture.ports._boards", lambda: [ports] * (given != "both"))
        cli, data = (
            port if given in ("both", role) else None
            for role, port in zip(("cli", "data"), ports, strict=True)
        )
        with open_radar(xwrl(), cli, data) as radar:
            assert exact(islice(radar.frames(), 5)) == exact(frames[:5])
    assert (radar.port.port, radar.port.baudrate, virtual.board.running) == (ports[1], 1_250_000, False)


def test_the_xwrl6432_ignores_a_data_port_aloud(frames, xwrl):
    with (
        board(frames) as virtual,
        pytest.warns(MordjaxWarning, match="sends on its CLI port"),
        open_radar(xwrl(), virtual.cli_port, "auxiliary") as radar,
    ):
        assert next(radar.frames()).channels


def test_frames_that_were_never_sent_are_empty_and_not_lost(frames, exact, tmp_path):
    packets = [encode_frame(frame, firmware=XWRL6432) for frame in frames if frame.channels]
    (path := tmp_path / "a.dat").write_bytes(b"".join(packets))
    recording = read_capture(path)
    assert recording.notes == () and recording.with_empty_frames().frame_numbers.tolist() == list(
        range(1, 41)
    )
    assert exact(Decoder().feed(b"".join(packets))) == exact(frames)

    packets[6] = packets[6][:-1]
    path.write_bytes(b"".join(packets))
    assert read_capture(path).notes[0].startswith("1 frames lost")
    # With statistics in each packet, no frame goes unsent.
    point = np.ones(4, "<f4").tobytes()
    path.write_bytes(b"".join(encode_packet(n, 1, [(1, point), (306, bytes(24))], XWRL6432) for n in (1, 5)))
    assert read_capture(path).notes[0].startswith("3 frames lost")


def test_a_quiet_scene_is_no_stall_and_its_frames_come_on_time(frames, xwrl):
    played = [frames[0], *(Frame(n, {}) for n in range(2, 100)), frames[1]._replace(number=100)]
    with board(played) as virtual, open_radar(xwrl(), virtual.cli_port, timeout=0.7) as radar:
        seen = [(frame.number, radar.decoder.packets) for frame in islice(radar.frames(), 5)]
        assert seen == [(number, 1) for number in range(1, 6)]
        assert next(frame for frame in radar.frames() if frame.channels).number == 100
    assert radar.decoder.notes() == []


def test_a_scene_that_stays_empty_says_how_to_record_it(xwrl, tmp_path):
    with (
        board([Frame(1, {})]) as virtual,
        open_radar(xwrl(), virtual.cli_port, timeout=0.7) as radar,
        pytest.raises(MordjaxError, match=r"detects nothing.*guiMonitor"),
    ):
        Recorder(tmp_path, background=True).record(radar, 0.1)
