"""Tables of range, azimuth and elevation."""

import numpy as np
import pandas as pd
import pytest

from mordjax import MordjaxError, read_recording
from mordjax.data import write_table
from mordjax.data.conventions import apply_units, settle_units


def polar(spread=40.0, seed=0, frames=20):
    """Three points a frame, within `spread` degrees of straight ahead."""
    rng = np.random.default_rng(seed)
    size = 3 * frames
    angles = {name: rng.uniform(-spread, spread, size) for name in ("azimuth", "elevation")}
    table = pd.DataFrame({"frame": np.arange(size) // 3, "range": rng.uniform(1, 3, size), **angles})
    return table.assign(snr=rng.integers(90, 300, size))


def in_radians(table):
    return table.assign(azimuth=np.radians(table.azimuth), elevation=np.radians(table.elevation))


def assert_positions(recording, table):
    """By the way back, from x, y and z to the table."""
    x, y, z = (recording.channels[axis] for axis in "xyz")
    found = (
        np.sqrt(x**2 + y**2 + z**2),
        np.degrees(np.arctan2(x, y)),
        np.degrees(np.arctan2(z, np.hypot(x, y))),
    )
    np.testing.assert_allclose(np.column_stack(found), table[["range", "azimuth", "elevation"]], atol=1e-4)
    np.testing.assert_allclose(recording.channels["snr"], table.snr / 10)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        in_radians,
        lambda t: t.set_axis(["frame", "range_m (m)", "azimuth_deg (deg)", "ele", "snr"], axis=1),
        lambda t: t.set_axis(["frame", "Range (m)", "Azimuth (°)", "Elevation [deg]", "snr"], axis=1),
        lambda t: in_radians(t).set_axis(["frame", "r", "az_rad", "el", "snr"], axis=1),
        lambda t: t.assign(range=t["range"] * 100).rename(columns={"range": "distance_cm"}),
        lambda t: t.assign(frame=t.frame / 10).rename(columns={"frame": "time"}),
    ],
)
def test_degrees_and_radians_give_the_same_points(form):
    assert_positions(read_recording(form(polar())), polar())


def test_no_elevation_gives_no_z():
    assert list(read_recording(polar().drop(columns="elevation")).channels) == ["x", "y", "snr"]


@pytest.mark.parametrize(("spread", "frames"), [(5, 20), (1.5, 3)])
def test_small_angles_follow_their_dataset(spread, frames):
    narrow = polar(spread, frames=frames)
    (settled, _), conventions = settle_units([read_recording(narrow), read_recording(polar(seed=1))])
    assert_positions(settled, narrow)
    assert settled.fingerprint == read_recording(narrow, units="azimuth=deg").fingerprint
    assert_positions(apply_units(read_recording(narrow).cut(1, 2), conventions), narrow[3:9])


def test_angles_that_nothing_settles_are_refused(tmp_path):
    narrow = read_recording(polar(5))
    assert "degrees or in radians" in " ".join(narrow.notes)
    for use in (lambda: settle_units([narrow]), lambda: write_table(narrow, tmp_path / "a.csv")):
        with pytest.raises(MordjaxError, match="azimuth=deg or azimuth=rad"):
            use()
    with pytest.raises(MordjaxError, match="look like radians"):
        settle_units([read_recording(polar()), read_recording(in_radians(polar()))])


def test_one_row_a_frame_stays_a_table_of_features_unless_the_unit_is_given():
    table = polar()[::3]
    assert not read_recording(table).has_points
    assert_positions(read_recording(table, units="azimuth=deg"), table)
