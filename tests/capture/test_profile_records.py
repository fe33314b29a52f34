"""Range profiles in packets: scales, bins, damage, and the way from a radar into a dataset."""

import pickle
import struct

import numpy as np
import pytest
from manual import invoke

from mordjax import Frame, MordjaxError, load_dataset, read_recording
from mordjax.capture import Config, Decoder, Recorder, VirtualRadar, encode_frame, encode_packet, open_radar
from mordjax.capture.packets import AWR2944, XWRL6432
from mordjax.cli.virtual import _simulated_frames
from mordjax.data import read_background
from mordjax.recording import RangeProfile

POINT = struct.pack("<4f", 1, 2, 3, 0)
SDK3 = 0x03060000, 0xA1843
TWELVE = Config.parse(
    "channelCfg 15 7 0\nprofileCfg 0 77 72 7 57.14 0 0 75 1 100 2816 0 0 30\nframeCfg 0 2 16 0 100 1 0"
)


def record(value, bins=4):
    return 2, struct.pack(f"<{bins}H", *[value] * bins)


def decode(data, config=None):
    decoder = Decoder(config=config)
    return decoder.feed(data) + decoder.flush()


def bits(levels):
    """The first bin of each frame, as log2 of its magnitude."""
    return np.rint(np.array(levels)[:, 0] / 6.0206).tolist()


@pytest.fixture
def read(tmp_path):
    def read(packets):
        (tmp_path / "a.dat").write_bytes(b"".join(packets))
        return read_recording(tmp_path / "a.dat")

    return read


@pytest.mark.parametrize(
    ("firmware", "sent", "config"),
    [
        ((0x02010004, 0xA1642), record(10 * 256 * 8), None),
        ((0x03010000, 0xA6843), record(10 * 512), None),
        (SDK3, record(10 * 256), None),
        (SDK3, record(10 * 256 * 12 // 16), TWELVE),
        (AWR2944, record(10 * 256 * 12 // 16), TWELVE),
        (AWR2944, record(10 * 2048), TWELVE),
        (XWRL6432, (302, struct.pack("<4I", *[2**10] * 4)), None),
    ],
)
def test_a_magnitude_of_1024_is_60_db_in_every_family(firmware, sent, config):
    (frame,) = decode(encode_packet(1, 0, [sent], firmware), config)
    assert frame.profile.levels == pytest.approx([60.206] * 4, abs=1e-3)
    if config:
        assert frame.profile.ranges == pytest.approx([0, 0.044, 0.088, 0.132])
    else:
        assert frame.profile.ranges is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "channelCfg 0xF 3 0\nprofileCfg 0 77 x",
        "profileCfg 0 77 72 7 57 0 0 0 1 256 5209\nchannelCfg nan 1",
    ],
)
def test_a_cfg_that_does_not_tell_gives_no_bins(text):
    assert (Config.parse(text).range_bins, Config.parse(text).antennas) == (None, None)


def test_a_cfg_with_fewer_bins_than_the_profile_gives_no_ranges():
    assert decode(encode_packet(1, 0, [record(2560, 256)], SDK3), TWELVE)[0].profile.ranges is None


@pytest.mark.parametrize("firmware", [AWR2944, SDK3, XWRL6432])
@pytest.mark.parametrize("levels", [[50, 95.5, 61], [20, 21, 22]])
def test_an_encoded_profile_comes_back_and_a_simulated_one_with_its_ranges(firmware, levels):
    sent = Frame(3, {}, RangeProfile(np.float32(levels), np.float32([0.5, 0.75, 1])))
    (frame,) = decode(encode_frame(sent, firmware=firmware, simulated=True), TWELVE)
    assert frame.profile.levels == pytest.approx(levels, abs=0.4 if firmware == XWRL6432 else 0.012)
    assert frame.profile.ranges.tolist() == [0.5, 0.75, 1]


def test_a_frame_is_still_a_pair():
    frame = Frame(3, {}, RangeProfile(np.float32([1, 2])))
    assert (dict([frame]), frame, Frame(3, {}).profile) == ({3: {}}, (3, {}), None)
    assert pickle.loads(pickle.dumps(frame._replace(number=4))).profile.levels.tolist() == [1, 2]


@pytest.mark.parametrize("bad", [[], [(2, b"odd")], [(2, b"")], [record(256, 12)], [record(0xF000)]])
def test_a_bad_profile_costs_no_point_and_repeats_the_one_before(read, bad):
    records = [[record(256)], [record(512)], bad, [record(1024)], [record(1280)]]
    packets = [encode_packet(n, 1, [(1, POINT), *own], SDK3) for n, own in enumerate(records)]
    recording, live = read(packets), decode(b"".join(packets))
    assert (recording.counts.tolist(), recording.notes) == ([1] * 5, ())
    assert bits(recording.profile.levels) == bits([frame.profile.levels for frame in live]) == [1, 2, 2, 4, 5]


def test_new_bins_count_live_from_their_second_frame():
    packets = [encode_packet(n, 0, [record(256, bins)], SDK3) for n, bins in enumerate([4, 8, 8, 8])]
    assert [frame.profile.bins for frame in decode(b"".join(packets))] == [4, 4, 8, 8]


def test_a_stray_record_makes_no_profile(read):
    packets = [encode_packet(n, 1, [(1, POINT), *[record(256)] * (n == 1)], SDK3) for n in range(4)]
    assert read(packets).profile is None


def test_empty_frames_keep_their_own_profiles(read):
    has_point = [0, 1, 0, 1, 1, 0]
    whole = read(
        encode_packet(n, some, [*[(1, POINT)] * some, record(256 * n)], SDK3)
        for n, some in enumerate(has_point)
    )
    assert bits([frame.profile.levels for frame in whole.frames()]) == [1, 3, 4]
    filled = pickle.loads(pickle.dumps(whole)).with_empty_frames()
    assert bits(filled.profile.levels) == [0, 1, 2, 3, 4, 5]
    assert bits(whole.cut(2, 4).profile.levels) == [3, 4]
    assert bits(whole.cut(2, 5).with_empty_frames().cut(2, 3).profile.levels) == [2, 3]
    assert filled.without_empty_frames().fingerprint == whole.fingerprint
    assert filled.without_empty_frames().with_empty_frames().fingerprint == filled.fingerprint


@pytest.mark.parametrize("detected", [0, 9])
def test_profiles_without_points_are_a_recording(read, detected):
    packets = [encode_packet(n, detected, [record(256 * n)], SDK3) for n in (1, 2, 3)]
    recording = read(packets)
    assert (recording.frame_numbers.tolist(), recording.counts.tolist()) == ([1, 2, 3], [0, 0, 0])
    assert (
        bits(recording.profile.levels)
        == bits([f.profile.levels for f in decode(b"".join(packets))])
        == [1, 2, 3]
    )


def test_among_points_a_packet_that_lacks_its_own_is_no_frame(read):
    packets = [encode_packet(n, 1, [(1 if n % 2 else 99, POINT), record(256 * n)], SDK3) for n in range(4)]
    assert bits(read(packets).with_empty_frames().profile.levels) == [1, 3]


def test_convert_writes_a_profile_that_reads_back_the_same(read, tmp_path, cfg):
    cfg().rename(tmp_path / "a.cfg")
    packets = [encode_packet(n, n % 2, [*[(1, POINT)] * (n % 2), record(999 * n)], SDK3) for n in (1, 2, 3)]
    levels, ranges = read(packets).with_empty_frames().profile
    assert (
        "3 frames of 4 bins from 0 to 0.1308 m"
        in invoke("convert", tmp_path / "a.dat", tmp_path / "a.csv", "--profile").output
    )
    again = read_recording(tmp_path / "a.csv")
    assert (again.frame_numbers.tolist(), again.profile.ranges.tolist()) == ([1, 2, 3], ranges.tolist())
    assert np.array_equal(again.profile.levels, levels)


def test_a_radar_that_sends_only_profiles_is_recorded(tmp_path, cfg):
    packets = b"".join(encode_packet(n, 9, [record(20480)]) for n in range(99))
    with (
        VirtualRadar(packets) as virtual,
        open_radar(cfg(("-1 1 0", "-1 0 1")), virtual.cli_port, virtual.data_port) as radar,
    ):
        Recorder(tmp_path, "cup").record(radar, 0.3)
    data = load_dataset(tmp_path)
    assert (data.channels, data.profile_ranges[1]) == ((), pytest.approx(0.0436, abs=1e-4))


def test_the_virtual_radars_empty_scene_serves_its_objects(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("mordjax.capture.recorder.BACKGROUND_SECONDS", 0.3)
    simulated = load_dataset("sim:static")
    monkeypatch.setattr("mordjax.data.load_dataset", lambda _: simulated)
    place = {"height": ["7"], "ambience": ["night"]}
    for label, options in {None: ["--background"], "dime": ["--label", "dime", "--seconds", 0.3]}.items():
        frames = _simulated_frames("sim:static", label, place, background=not label)
        with VirtualRadar(frames, speed=10, simulated=True) as virtual:
            output = invoke(
                "capture", tmp_path, *options, "--set", "height=7", "--data-port", virtual.data_port
            ).output
        assert "range profiles" in output
    data = load_dataset(tmp_path)
    (entry,), truth = data.entries, simulated.where(**place).entries[0].recording
    assert (data.factors, data.profile_ranges.tolist()) == (("height",), truth.profile.ranges.tolist())
    for got, sent in ((entry.recording, truth), (entry.recording.background, truth.background)):
        assert got.profile.levels[0] == pytest.approx(
            sent.profile.levels[got.frame_numbers[0] - 1], abs=0.002
        )
    (path,) = tmp_path.glob("background-*.dat")
    assert read_background(path).fingerprint == entry.recording.background.fingerprint


@pytest.mark.parametrize(
    ("manifest", "arguments", "message"),
    [
        ("", [], "Give --label"),
        ("", ["--background", "--label", "cup"], "is no class"),
        ("", ["--background", "--set", "background=office"], "another name"),
        ("a.dat,cup,office", ["--background"], "is a factor"),
        ("a.dat,,yes", ["--label", "cup", "--set", "background=office"], "marks an empty scene"),
    ],
)
def test_a_capture_that_would_confuse_the_manifest_is_refused(tmp_path, manifest, arguments, message):
    (tmp_path / "recordings.csv").write_text(f"path,label,background\n{manifest}\n")
    with pytest.raises(MordjaxError, match=message):
        invoke("capture", tmp_path, *arguments, "--data-port", tmp_path / "none")
