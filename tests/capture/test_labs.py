"""TI's labs, advanced frames and files that are no capture, as bytes written out from TI's structures."""

import csv
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual import invoke

from mordjax import MordjaxError
from mordjax.capture import Config, Decoder, read_capture

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
SDK3 = 0x03050004
POINT, SPHERICAL = struct.pack("<4f", 1, 2, 3, -0.5), struct.pack("<4f", 2, 0.5, 0.2, -0.5)
SIDE = struct.pack("<2h", 150, 431)
TURNED = {"x": 2 * np.cos(0.2) * np.sin(0.5), "y": 2 * np.cos(0.2) * np.cos(0.5), "z": 2 * np.sin(0.2)}
FLAT = {"x": 2 * np.sin(0.5), "y": 2 * np.cos(0.5), "z": 0}
RATIO, DECIBELS = (
    {"velocity": -0.5, "intensity": 100, "snr": 20},
    {"velocity": -0.5, "snr": 15, "noise": 43.1},
)


def body(records, overhead=0):
    return b"".join(struct.pack("<2I", kind, len(data) + overhead) + data for kind, data in records)


def demo(number, count, records, last_words=(0,), version=SDK3, platform=0xA6843):
    """The demo's header ends in the subframe, SDK 1.0's before it, and the area scanner's after it."""
    rest = struct.pack(f"<{len(last_words)}I", *last_words) + body(records)
    rest += b"\x0f" * (-(36 + len(rest)) % 32)
    return (
        MAGIC + struct.pack("<7I", version, 36 + len(rest), platform, number, 7, count, len(records)) + rest
    )


def checksummed(size, number, records, overhead=8, subframe=0):
    rest = body(records, overhead)
    rest += b"" if overhead else bytes(-(size + len(rest)) % 32)
    words = (size + len(rest), 0xA6843) if size == 48 else (0xA6843, 7, size + len(rest))
    # Timings that the demo's header would take for 900 points and no records.
    header = MAGIC + struct.pack(
        f"<{len(words) + 7}IH", SDK3, *words, number, subframe, 0, 900, 0, 0, len(records)
    )
    total = sum(struct.unpack(f"<{size // 2 - 1}H", header))
    return header + struct.pack("<H", ~(total + (total >> 16)) & 0xFFFF) + rest


def counting(size, prefix, point):
    return lambda n, k: checksummed(size, n, [(6, prefix + point * k), (7, bytes(112))] if k else [])


def short_range(point):
    def packet(n, k):
        records = [(1, struct.pack("<2H", k, 7) + point * k), (2, bytes(68))] if k else []
        return demo(n, k, [*records, (4, bytes(68))], (n % 2,), platform=0xA1642)

    return packet


LABS = {
    "area scanner": (
        lambda n, k: demo(n, k, [(1, SPHERICAL * k), *[(7, SIDE * k)] * bool(k), (8, b"")], (0, 0)),
        TURNED | DECIBELS,
    ),
    "3D people counting": (
        counting(
            48,
            struct.pack("<5f", 0.01, 0.02, 0.001, 0.0005, 0.04),
            struct.pack("<2bh2H", 20, 25, -500, 4000, 2500),
        ),
        TURNED | RATIO,
    ),
    "2D people counting": (counting(52, b"", struct.pack("<4f", 2, 0.5, -0.5, 100)), FLAT | RATIO),
    "older overhead": (counting(52, b"", struct.pack("<5f", 2, 0.5, 0.2, -0.5, 100)), TURNED | RATIO),
    "sense and direct": (
        counting(
            52, struct.pack("<4f", np.degrees(0.01), 0.1, 0.1, 0.125), struct.pack("<2b2H", 50, -5, 20, 800)
        ),
        FLAT | RATIO,
    ),
    "older long range": (
        lambda n, k: checksummed(52, n, [(6, SPHERICAL * k), (9, SIDE * k)] * bool(k), 0, subframe=2),
        TURNED | DECIBELS,
    ),
    "long range": (
        lambda n, k: demo(n, k, [(1000, SPHERICAL * k), (7, SIDE * k)] * bool(k), (2,)),
        TURNED | DECIBELS,
    ),
    "short range": (
        short_range(struct.pack("<hH2h", -64, 700, 128, 256)),
        {"x": 1, "y": 2, "z": 0, "velocity": -0.5, "intensity": 700},
    ),
    "medium range": (
        short_range(struct.pack("<hH3h", -64, 700, 128, 256, -128)),
        {"x": 1, "y": 2, "z": -1, "velocity": -0.5, "intensity": 700},
    ),
    "sdk 1.0": (
        lambda n, k: demo(
            n,
            k,
            [(1, struct.pack("<2H", k, 7) + struct.pack("<HhH3h", 9, 0, 700, 128, 256, 0) * k)] * bool(k),
            (),
            0x01000005,
            0xA1642,
        ),
        {"x": 1, "y": 2, "z": 0, "intensity": 700},
    ),
}
COUNTS = [0, 4, 5, 0, 8, 1, 20]  # Four, five and eight points give sizes that two layouts share.


@pytest.fixture
def read(tmp_path):
    def read(*packets):
        (tmp_path / "a.dat").write_bytes(b"".join(packets))
        return read_capture(tmp_path / "a.dat")

    return read


def live(data, size, config=None):
    decoder = Decoder(config=config)
    frames = [frame for at in range(0, len(data), size) for frame in decoder.feed(data[at : at + size])]
    return frames + decoder.flush()


@pytest.mark.parametrize("lab", LABS)
def test_a_lab_gives_its_points_and_its_empty_frames(lab, read, exact):
    packet, expected = LABS[lab]
    data = b"".join(packet(number, count) for number, count in enumerate(COUNTS, 1))
    recording = read(data)
    assert recording.with_empty_frames().counts.tolist() == COUNTS
    assert set(recording.channels) == set(expected) and recording.profile is None
    for name, values in recording.channels.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5)
    assert {note.kind for note in recording.notes} <= {"unit"}
    assert exact(frame for frame in live(data, 7) if frame.channels) == exact(recording.frames())


@given(st.sampled_from(list(LABS)), st.integers(0, 400), st.integers(1, 30))
def test_lost_bytes_cost_a_lab_one_frame(lab, at, size):
    packets = [LABS[lab][0](number, 3) for number in range(1, 5)]
    at %= len(packets[1])
    packets[1] = packets[1][:at] + packets[1][at + size :]
    assert [frame.number for frame in live(b"".join(packets), 50)] == [1, 3, 4]


def test_a_busy_long_range_frame_keeps_the_250_points_that_were_sent(read):
    recording = read(*(demo(n, 300, [(1000, SPHERICAL * 250), (7, SIDE * 250)], (1,)) for n in (1, 2)))
    assert recording.counts.tolist() == [250, 250]
    assert recording.notes == ("in 2 frames the radar sent only 250 of its points",)


def test_the_area_scanners_static_points_are_counted_and_left_out(read):
    recording = read(demo(1, 1, [(1, SPHERICAL), (7, SIDE), (8, POINT * 2), (9, SIDE * 2)], (0, 2)))
    assert (recording.counts.tolist(), recording.notes[0].kind) == ([1], "static points")


def subframes(counts):
    return [
        demo(
            number, count, [(1, POINT * count), (7, SIDE * count), (2, bytes([0, 9 + index] * 16))], (index,)
        )
        for number, frame in enumerate(counts, 1)
        for index, count in enumerate(frame)
    ]


def test_subframes_are_one_frame_with_the_first_ones_profile(read, exact):
    packets = subframes([(1, 2, 3), (0, 4, 0), (0, 0, 0), (2, 0, 1)])
    recording = read(*packets).with_empty_frames()
    assert (recording.counts.tolist(), recording.notes) == ([6, 4, 0, 3], ())
    np.testing.assert_allclose(recording.profile.levels, 9 * 6.0206, atol=1e-3)

    decoder = Decoder(config=Config.parse("dfeDataOutputMode 3\nadvFrameCfg 3 0 0 1 0"))
    given = [decoder.feed(packet) for packet in packets]
    assert [len(frames) for frames in given] == [0, 0, 1] * 4
    assert exact(live(b"".join(packets), 9)[1:]) == exact(frames[0] for frames in given[5::3])

    del packets[2]
    assert read(*packets).counts.tolist() == [3, 4, 3]


def test_each_subframe_keeps_its_own_fixed_point_scale(read):
    def packet(index, q):
        record = struct.pack("<2HHhH3h", 1, q, 9, 0, 700, 512, 512, 0)
        return demo(1, 1, [(1, record)], (index,), 0x02010004, 0xA1642)

    assert read(packet(0, 9), packet(1, 7)).channels["x"].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        (lambda n: demo(n, 3, [(1, bytes(42))]), "unsupported.*xWR68xx.*lab"),
        (lambda n: demo(n, n % 2, [(1, bytes(22))] * (n % 2)), "unsupported.*lab"),
        (lambda n: demo(n, 0, [(1051, bytes(40))]), "unsupported.*lab.*1051"),
        (lambda n: demo(n, 99, [(6, bytes(128))]), "no points.*vital signs"),
        (lambda n: checksummed(52, n, [(6, bytes(22))]), "unsupported.*lab"),
        (lambda n: demo(n, 1, [(1, POINT)], (1, 0), 0x06000005, 0xA6844), "unsupported.*XWRL684x.*lab"),
        (lambda n: demo(n, 3, [(6, bytes(20))])[:-28], "no packets.*lab"),
    ],
)
def test_another_lab_is_never_blamed_on_the_cable_or_the_scene(read, packet, message):
    with pytest.raises(MordjaxError, match=message) as refused:
        read(*map(packet, range(1, 9)))
    assert "cable" not in str(refused.value)


@pytest.mark.parametrize("level", [8, 300, 5000])
def test_adc_samples_are_named(read, level):
    rng = np.random.default_rng(0)
    echo = level * (np.sin(0.3 * np.arange(4096)) + rng.normal(0, 0.3, 4096))
    with pytest.raises(MordjaxError, match=r"a\.dat: .*ADC"):
        read(echo.astype("<i2").tobytes())
    for other in (rng.bytes(8192), echo.astype("<f4").tobytes(), bytes(8192)):
        with pytest.raises(MordjaxError, match="magic word never appears"):
            read(other)


def test_the_field_captures_convert_with_no_options(real_data, tmp_path):
    with open(real_data / "field" / "expected.tsv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].endswith(".dat")]
    assert len(rows) == 5
    for row in rows:
        invoke("convert", real_data / "field" / row["file"], out := tmp_path / f"{row['file']}.csv")
        table = np.genfromtxt(out, delimiter=",", names=True)
        assert (len(set(table["frame"])), len(table)) == (int(row["frames"]), int(row["points"]))
        for name in ("x", "y", "z", "velocity", "snr"):
            if row[f"sum_{name}"] != "-":
                assert table[name].sum() == pytest.approx(float(row[f"sum_{name}"]), abs=2e-3)
    with pytest.raises(MordjaxError, match="ADC"):
        invoke("convert", real_data / "field" / "adc_data.bin", tmp_path / "adc.csv")
