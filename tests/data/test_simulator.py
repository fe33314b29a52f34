from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from manual import examples

from mordjax.data import simulator as sim
from mordjax.errors import MordjaxError

AT_REST = np.zeros(1)
MIRROR = sim.Material(1e18, 0.0)


@pytest.fixture(scope="module", params=sim.SIMULATIONS)
def data(request):
    return sim.simulate(request.param)


def column(data, channel):
    return np.concatenate([entry.recording.channels[channel] for entry in data.entries])


def ranges(channels):
    return np.sqrt(sum(channels[axis] ** 2 for axis in "xyz"))


def decibels(ratio):
    return 10 * np.log10(ratio)


def point(position, cross_section=1.0):
    return sim.Scatterers(np.array([position]), np.array([cross_section**0.5]))


def observe(scatterer, frames=2000):
    power, sines = sim.echoes([scatterer], AT_REST)
    return sim.detect(
        power.repeat(frames, 0), sines, np.zeros(frames), 30.0, np.random.default_rng(0)
    ).channels


def test_every_domain_holds_two_minutes_of_every_object(data):
    factor, values, classes = {
        "sim:static": ("height", ("7", "53"), "dime pencil plastic_sheet quarter wood"),
        "sim:moving": ("distance", ("42", "84"), "clothes paper plastic_sheet ugv water_bottle"),
    }[data.name]
    assert data.simulated
    assert data.factors == ("ambience", factor)
    assert data.values(factor) == values
    assert data.values("ambience") == ("lablight", "night", "sunny")
    assert data.classes == tuple(classes.split())
    assert data.channels == ("x", "y", "z", "velocity", "snr", "noise")
    assert list(Counter((e.label, *e.factors.values()) for e in data.entries).values()) == [24] * 30
    assert len({e.recording.name for e in data.entries}) == len(data)
    for entry in data.entries:
        assert entry.recording.segments.tolist() == [[0, 50]]
        assert (entry.recording.frame_period, entry.recording.dropped_points) == (0.1, 0)


def test_each_set_up_has_one_empty_scene_and_each_point_has_its_bins_level(data):
    assert data.has_backgrounds
    assert len({(e.recording.background, *e.factors.values()) for e in data.entries}) == 6
    assert len({e.recording.background for e in data.entries}) == 6
    assert data.profile_ranges == pytest.approx(0.044 * np.arange(72))
    for recording in (data.entries[0].recording, data.entries[0].recording.background):
        frame = np.repeat(np.arange(50), recording.counts)
        cell = np.rint(ranges(recording.channels) / sim.RANGE_BIN).astype(int)
        level = recording.channels["snr"] + recording.channels["noise"]
        assert recording.profile.levels[frame, cell] == pytest.approx(level, abs=0.101)


def test_the_seed_decides_the_data(data):
    def prints(dataset):
        return {entry.recording.fingerprint for entry in dataset.entries}

    assert sim.simulate(data.name, seed=0).fingerprint == data.fingerprint
    assert len(prints(data) | prints(sim.simulate(data.name, seed=1))) == 2 * len(data)


def test_values_are_quantised_and_above_the_threshold(data):
    distance = ranges({axis: column(data, axis) for axis in "xyz"})
    for values, step in [
        (distance, sim.RANGE_BIN),
        (column(data, "velocity"), sim.DOPPLER_BIN),
        (column(data, "snr"), 0.1),
        (column(data, "noise"), 0.1),
    ]:
        assert np.abs(values / step - np.rint(values / step)).max() < 1e-3
    assert column(data, "snr").min() == 12.0


def test_points_approach_then_recede_only_when_the_radar_moves(data):
    bins = np.rint(column(data, "velocity") / sim.DOPPLER_BIN)
    frame = np.concatenate([np.repeat(e.recording.frame_numbers, e.recording.counts) for e in data.entries])
    moving = data.name == "sim:moving"
    assert (bins[frame < 25].min(), bins[frame < 25].max()) == (-moving, 0)
    assert (bins[frame >= 25].min(), bins[frame >= 25].max()) == (0, moving)


def test_the_range_of_an_object_follows_the_drive():
    entries = sim.record_setup("sim:moving", "night", 84, np.random.default_rng(0))
    bottle = next(entry.recording for entry in entries if entry.label == "water_bottle")
    frames = [(ranges(frame.channels), frame.channels["snr"]) for frame in bottle.frames()]
    strongest = [distance[(snr * (distance > 1)).argmax()] for distance, snr in frames]  # past the near floor
    drive = 0.025 * np.abs(np.arange(50) * 0.1 - 2.4)
    assert np.ptp(strongest - drive) < sim.RANGE_BIN + 1e-3
    assert strongest[0] - strongest[24] == pytest.approx(sim.RANGE_BIN, abs=1e-4)
    assert np.mean(strongest) == pytest.approx(84 * 0.0254, abs=0.15)


@pytest.mark.parametrize("name", sim.SIMULATIONS)
def test_every_object_stands_out_from_the_floor_in_every_recording(name, monkeypatch):
    echoes, alone, seen = sim.echoes, [], []

    def spy(scene, travel):
        if scene[1:]:  # The floor alone is the empty scene.
            alone.append((echoes(scene[:1], travel)[0], echoes(scene[1:], travel)[0]))
        return echoes(scene, travel)

    monkeypatch.setattr(sim, "echoes", spy)
    for entry, (floor, thing) in zip(sim.simulate(name).entries, alone, strict=True):
        recording = entry.recording
        frame = np.repeat(recording.frame_numbers, recording.counts)
        cell = np.rint(ranges(recording.channels) / sim.RANGE_BIN).astype(int)
        its_own = np.broadcast_to(thing > floor + 1, (50, sim.BINS))[frame, cell]
        seen.append(len(set(frame[its_own])))
    assert min(seen) >= (50 if name == "sim:static" else 15)


def test_snr_follows_the_radar_equation():
    def snr(distance, cross_section):
        return np.median(observe(point((0, distance, 0), cross_section))["snr"])

    assert snr(1.0, 1e-4) - snr(2.0, 1e-4) == pytest.approx(40 * np.log10(2), abs=0.2)
    assert snr(1.0, 1e-4) - snr(1.0, 1e-5) == pytest.approx(10, abs=0.2)
    # Power, gains, λ², time and cross-section, over (4π)³, kT, noise figure and loss, all in dB.
    assert snr(1.0, 1e-4) == pytest.approx(-18 + 20 - 48.4 - 23 - 40 - 33 + 204 - 13 - 10, abs=0.5)


def test_a_weak_echo_is_missed_and_a_strong_one_raises_the_noise():
    assert len(observe(point((0, 1.0, 0), 1e-8))["snr"]) == 0
    weak, strong = observe(point((0, 1.0, 0), 1e-5)), observe(point((0, 1.0, 0), 10.0))
    assert weak["noise"].mean() == pytest.approx(30, abs=0.5)
    assert strong["noise"].mean() > 55
    assert strong["snr"].mean() == pytest.approx(60, abs=0.5)


def test_angles_are_right_on_average_and_noisier_at_low_snr():
    weak, strong = (observe(point((0.2, 1.0, -0.1), cross_section)) for cross_section in (1e-5, 1e-3))
    assert [strong[axis].mean() for axis in "xyz"] == pytest.approx([0.2, 1.0, -0.1], abs=0.02)
    assert weak["x"].std() / strong["x"].std() == pytest.approx(10, rel=0.1)
    assert weak["z"].std() > 3 * weak["x"].std()


def test_echoes_in_one_cell_interfere():
    def power(*distances):
        return sim.echoes([point((0, d, 0)) for d in distances], AT_REST)[0].sum()

    assert power(1.01, 1.01 + sim.WAVELENGTH / 2) / power(1.01) == pytest.approx(4, rel=0.01)
    assert power(1.01, 1.01 + sim.WAVELENGTH / 4) / power(1.01) < 1e-3


@pytest.mark.parametrize(
    ("part", "distance", "textbook"),
    [
        (sim.Part(MIRROR, 0.02, 0.03), 1e3, 4 * np.pi * (0.02 * 0.03) ** 2 / sim.WAVELENGTH**2),
        (sim.Part(MIRROR, 100, 100), 2.0, np.pi * 2.0**2),
        (sim.Part(MIRROR, 0.1, 0.05, cylinder=True), 1e3, 2 * np.pi * 0.05 * 0.05**2 / sim.WAVELENGTH),
        (sim.Part(sim.Material(4, 0.0), 100, 100), 2.0, np.pi * 2.0**2 / 9),
    ],
    ids=["plate", "wall", "cylinder", "dielectric wall"],
)
def test_cross_sections_match_the_textbook(part, distance, textbook):
    assert sim.glint(part, distance, np.zeros(2)) == pytest.approx(textbook, rel=0.1)


def test_turning_dims_a_plate_but_not_a_cylinder():
    def loss(part):
        return decibels(sim.glint(part, 2.0, np.zeros(2)) / sim.glint(part, 2.0, np.array([0.2, 0])))

    assert loss(sim.Part(MIRROR, 0.02, 0.02)) > 15
    assert loss(sim.Part(MIRROR, 0.02, 0.02, cylinder=True)) == 0


def test_concrete_gives_more_clutter_than_carpet(data):
    concrete, carpet = (column(data.where(ambience=a), "noise").mean() for a in ("sunny", "night"))
    assert concrete > carpet + 3


def test_light_has_no_effect():
    def prints(ambience):
        entries = sim.record_setup("sim:static", ambience, 53, np.random.default_rng(0))
        return [entry.recording.fingerprint for entry in entries]

    assert prints("lablight") == prints("night") != prints("sunny")


def test_set_ups_drift_apart(data):
    lablight, night = (column(data.where(ambience=a), "noise").mean() for a in ("lablight", "night"))
    assert 0.05 < abs(lablight - night) < 6


def test_a_label_has_no_effect(monkeypatch):
    def prints():
        entries = sim.record_setup("sim:static", "night", 7, np.random.default_rng(0))
        return [entry.recording.fingerprint for entry in entries]

    before, experiment = prints(), sim.SIMULATIONS["sim:static"]
    renamed = dict(zip("edcba", experiment.objects.values(), strict=True))
    monkeypatch.setitem(sim.SIMULATIONS, "sim:static", replace(experiment, objects=renamed))
    assert prints() == before


def test_bad_input_is_named():
    with pytest.raises(MordjaxError, match=r"'sim:flying'\. Use sim:static or sim:moving"):
        sim.simulate("sim:flying")
    with pytest.raises(MordjaxError, match="seed is -1"):
        sim.simulate("sim:static", seed=-1)


def test_the_example_in_the_docs_runs():
    names = {}
    exec(examples("simulator", "python")[0], names)
    assert len(names["outdoors"]) == 120
    assert names["again"].fingerprint != names["data"].fingerprint
