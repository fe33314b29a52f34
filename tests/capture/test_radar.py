"""Real pyserial against the virtual radar: the dialogue, the rates, and the ways a start goes wrong."""

import sys
from itertools import islice
from types import SimpleNamespace

import pytest
from serial.tools import list_ports

from mordjax import Frame, MordjaxError
from mordjax.capture import Config, VirtualRadar, encode_frame, encode_packet, open_radar
from mordjax.capture.ports import find_ports, open_port, try_rate

pytestmark = pytest.mark.filterwarnings("ignore:the board did not answer")
SINGLE = ("frameCfg 0 2 32 0 256 10 1 0", "frameCfg 2 0 200 64 10 0")
SDK3 = ("frameCfg 0 2 32 0 256 10 1 0", "frameCfg 0 2 32 0 10 1 0")


def take(virtual, config, count=5, **options):
    with open_radar(config, virtual.cli_port, virtual.data_port, **options) as radar:
        return list(islice(radar.frames(), count)), radar


@pytest.mark.parametrize("loopback", [False, True])
def test_a_running_board_is_asked_its_version_configured_and_stopped(frames, cfg, exact, loopback):
    with VirtualRadar(frames, loopback=loopback) as virtual:
        got, radar = take(virtual, cfg(), 40)
    assert exact(got) == exact(frames)
    assert (radar.frame_period, radar.version["Platform"]) == (0.01, "AWR294X")
    commands = [command.text for command in Config.read(cfg()).commands]
    assert [line for line in virtual.board.heard if line] == ["version", *commands, "sensorStop"]
    assert not virtual.board.running


def test_a_cfg_as_editors_save_it_sends_the_same_commands(cfg):
    clean = Config.read(cfg())
    messy = cfg(("% A", "\ufeff% 生成"), ("flushCfg", " flushCfg % why"), (" 15 ", "\t15  "), ("\n", "\r\n"))
    assert Config.read(messy).commands == clean.commands
    assert Config.read(cfg(("% A", "$ 生成"))).commands == clean.commands
    messy.write_text(clean.text, encoding="utf-16")
    with pytest.raises(MordjaxError, match="UTF-8"):
        Config.read(messy)


def test_subframe_periods_add_up():
    lines = [f"subFrameCfg {n} 0 0 1 64 {ms} 0 1 1 {ms}" for n, ms in enumerate((40, 60))]
    assert Config.parse("\n".join(["dfeDataOutputMode 3", *lines])).frame_period == 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("sensorStart", ""), "no sensorStart"),
        (("-1 1 0", "-1 0 0"), "no points"),
        (("256 10", "256 x"), "line 6"),
    ],
)
def test_a_hopeless_cfg_is_refused_before_any_port_is_opened(cfg, tmp_path, change, message):
    with pytest.raises(MordjaxError, match=message), open_radar(cfg(change), *[str(tmp_path / "none")] * 2):
        pass


@pytest.mark.parametrize(
    ("firmware", "changes", "baud"),
    [
        ((0x04070001, 0x2944), [], 3_125_000),
        ((0x04020003, 0x2944), [], 852_272),
        ((0x03060000, 0xA1843), [SDK3], 921_600),
        ((0x04070001, 0x2944), [("flushCfg", "configDataPort 460800 0")], 460_800),
    ],
)
def test_the_data_rate_follows_the_firmware_from_the_first_frame(frames, cfg, exact, firmware, changes, baud):
    with VirtualRadar(b"".join(encode_frame(frame, firmware=firmware) for frame in frames)) as virtual:
        got, radar = take(virtual, cfg(*changes))
    assert (radar.port.baudrate, exact(got)) == (baud, exact(frames[:5]))


@pytest.mark.parametrize("loopback", [False, True])
def test_listening_finds_the_rate_and_sends_nothing(frames, loopback):
    played = b"".join(encode_frame(frame, firmware=(0x04020003, 0x2944)) for frame in frames)
    with VirtualRadar(played, speed=10, loopback=loopback) as virtual:
        got, radar = take(virtual, None)
    assert (len(got), radar.port.baudrate, radar.frame_period) == (5, 852_272, None)
    assert (virtual.board.heard, virtual.board.running) == ([], True)


def test_a_single_port_raises_its_rate_and_is_found_there_again(frames, cfg, exact):
    config = cfg(
        SINGLE, ("sensorStop", "sensorStop 0"), ("sensorStart", "baudRate 1250000\nsensorStart 0 0 0 0")
    )
    with VirtualRadar(frames, single_port=True) as virtual:
        virtual.board.running = False
        with open_radar(config, virtual.cli_port) as radar:
            assert exact(islice(radar.frames(), 10)) == exact(frames[:10])
        assert (radar.port.baudrate, radar.decoder.discarded_bytes) == (1_250_000, 0)
        assert virtual.board.heard[-1] == "sensorStop 0"
        virtual.board.running = True
        assert len(take(virtual, config)[0]) == 5


def test_a_refused_line_stops_the_start_with_its_number_and_the_reply(frames, cfg):
    message = r"(?s)radar\.cfg, line 6.*AWR294X 04\.07.*Invalid usage.*Error -1"
    with VirtualRadar(frames) as virtual, pytest.raises(MordjaxError, match=message):
        take(virtual, cfg(SDK3))
    assert virtual.board.heard[-1] == SDK3[1]


def test_an_unknown_command_stops_the_start_and_can_be_skipped(frames, cfg):
    with VirtualRadar(frames, faults=["old-firmware"]) as virtual:
        with pytest.raises(MordjaxError, match=r"(?s)line 8.*04\.07.*not recognized.*--skip calibData"):
            take(virtual, cfg())
        assert "sensorStart" not in virtual.board.heard
        assert "% calibData" in take(virtual, cfg(), skip=["calibData"])[1].config.text


def test_an_ignored_setting_is_a_refusal(frames, cfg):
    with VirtualRadar(frames) as virtual, pytest.raises(MordjaxError, match="Put sensorStop at the top"):
        take(virtual, cfg(("sensorStop", "")))


def test_a_garbled_first_command_is_sent_again(frames, cfg):
    with VirtualRadar(frames, faults=["stray-bytes"]) as virtual:
        take(virtual, cfg())
    assert virtual.board.heard[-10:-7] == ["sensorStop", "sensorStop", "flushCfg"]


def test_a_board_with_no_prompt_needs_a_reset_or_can_be_listened_to(frames, cfg):
    with VirtualRadar(frames, speed=10, faults=["no-prompt"]) as virtual:
        with pytest.raises(MordjaxError, match=r"No prompt.*Reset the board.*leave out --config"):
            take(virtual, cfg(), timeout=0.2)
        assert len(take(virtual, None)[0]) == 5


def test_a_second_run_works_unless_it_changes_the_antennas(frames, cfg):
    with VirtualRadar(frames) as virtual:
        take(virtual, cfg())
        take(virtual, cfg())
        with pytest.raises(MordjaxError, match=r"(?s)Exception.*Reset the board.*channelCfg"):
            take(virtual, cfg(("15 13", "3 13")))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("start-hangs", "line 9: no answer to `sensorStart`"),
        ("silent", "no bytes"),
        ("wrong-baud", "no packets.*baud rate"),
        ("no-points", "no points.*guiMonitor"),
        ("stall", "stalled after 20 packets"),
        ("unplug", "disconnected"),
    ],
)
def test_every_wait_ends_in_its_own_message(frames, cfg, fault, message):
    with VirtualRadar(frames, faults=[fault]) as virtual, pytest.raises(MordjaxError, match=message):
        take(virtual, cfg(), 100, timeout=0.7)
    assert fault == "unplug" or virtual.board.heard[-1] == "sensorStop"


def test_an_empty_scene_outlasts_the_timeout(cfg):
    with VirtualRadar([Frame(1, {})]) as virtual:
        got, _ = take(virtual, cfg(), 90, timeout=0.7)
    assert got == [Frame(number, {}) for number in range(1, 91)]


def test_a_frame_does_not_wait_for_the_next_packet(cfg):
    looks_short = encode_packet(1, 0, [(2, bytes(15) + b"\x02")])
    with VirtualRadar(looks_short, loop=False) as virtual:
        got, radar = take(virtual, cfg(), 1)
    assert got == [Frame(1, {})]
    assert radar.silence < radar.timeout


@pytest.mark.parametrize("loopback", [False, True])
def test_a_port_in_use_is_not_shared(frames, loopback):
    with (
        VirtualRadar(frames, loopback=loopback) as virtual,
        open_radar(data_port=virtual.data_port),
        pytest.raises(MordjaxError, match="Close any other program"),
    ):
        take(virtual, None)


def port(device, location, serial="A", ids=(0x0451, 0xBEF3), description="XDS110"):
    return SimpleNamespace(
        device=device,
        location=location,
        serial_number=serial,
        vid=ids[0],
        pid=ids[1],
        description=description,
    )


@pytest.mark.parametrize(
    "locations",
    [["1-1:1.0", "1-1:1.3", "1-2.4:1.0", "1-2.4:1.3"], ["20-1", "20-1", "20-2", "20-2"]],
    ids=["linux and windows", "macos"],
)
def test_boards_with_one_serial_number_keep_their_own_ports(monkeypatch, locations):
    plugged = [
        port(name, at, "00000000") for name, at in zip(["a1", "a4", "b1", "b4"], locations, strict=True)
    ]
    monkeypatch.setattr(list_ports, "comports", lambda: plugged)
    with pytest.raises(MordjaxError, match="--cli-port a1 --data-port a4 or --cli-port b1 --data-port b4"):
        find_ports(None, None)
    assert (find_ports("a1", None), find_ports(None, "b4")) == (("a1", "a4"), ("b1", "b4"))
    plugged[0].location = None
    with pytest.raises(MordjaxError, match="cannot be told apart"):
        find_ports("a1", None)
    del plugged[2:]
    assert find_ports(None, None) == ("a1", "a4")


def test_ports_are_found_by_usb_id(monkeypatch):
    plugged = [port("mouse", "1-2:1.0", ids=(1, 2))]
    monkeypatch.setattr(list_ports, "comports", lambda: plugged)
    with pytest.raises(MordjaxError, match="No TI radar"):
        find_ports(None, None)
    plugged += [port("ttyACM10", "1-1:1.3"), port("ttyACM9", "1-1:1.0")]
    assert find_ports(None, None) == ("ttyACM9", "ttyACM10")
    plugged += [
        port(n, None, "B", (0x10C4, 0xEA70), d) for n, d in (("COM3", "Standard"), ("COM4", "Enhanced"))
    ]
    with pytest.raises(MordjaxError, match=r"2 radars.*--cli-port COM4 --data-port COM3"):
        find_ports(None, None)
    assert find_ports("COM4", None) == ("COM4", "COM3")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_a_rate_that_the_driver_refuses_leaves_the_port_usable(frames, monkeypatch):
    import termios

    def refuse(*_):
        raise termios.error(22, "Invalid argument")

    with VirtualRadar(frames) as virtual, open_port(virtual.cli_port) as port:
        monkeypatch.setattr(termios, "tcsetattr", refuse)
        try_rate(port, 921_600)
        port.write(b"\n")
        assert any(port.read(1) for _ in range(100))
