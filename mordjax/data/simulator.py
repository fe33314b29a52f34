"""Point clouds derived from radar physics, for the paper's two set-ups. See docs/simulator.md."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.dataset import Dataset, Entry
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, Recording
from mordjax.recording.profile import RangeProfile

Array = NDArray[Any]

INCH = 0.0254
WAVELENGTH = 3e8 / 79e9
WAVENUMBER = 2 * np.pi / WAVELENGTH
RANGE_BIN, BINS = 0.044, 72  # a 3.4 GHz sweep
DOPPLER_BIN = WAVELENGTH / (2 * 0.05)  # a 50 ms burst of chirps
# SNR of 1 m² at 1 m: 16 mW, two 10 dBi antennas and 5 ms of samples, over kT, 13 dB noise figure, 10 dB loss.
LINK = 0.016 * 10**2 * WAVELENGTH**2 * 0.005 / ((4 * np.pi) ** 3 * 4e-21 * 20 * 10)
LEAKAGE = 1e-6  # the share of all echoes that phase noise and sidelobes put in each cell
ANTENNAS, BEAMWIDTHS = 16, (0.17, 0.6)  # the virtual array; radians in azimuth and elevation
GUARD, TRAINING, THRESHOLD_DB, THERMAL_DB = 4, 8, 12.0, 30.0
PLACEMENTS, FRAMES, MAX_ANGLE = 24, 50, 15.0  # two minutes of each object
TRACK = 0.25  # metres over which a moving radar drives
STAND, ROBOT_HEIGHT = 3 * INCH, 7 * INCH


class Material(NamedTuple):
    permittivity: complex
    roughness: float  # rms, metres

    def reflectance(self) -> tuple[float, float]:
        """Fresnel's reflected power, split into its mirror-like and its diffuse share."""
        index = self.permittivity**0.5
        total = abs((index - 1) / (index + 1)) ** 2
        smooth = np.exp(-((2 * WAVENUMBER * self.roughness) ** 2))
        return total * smooth, total * (1 - smooth)


class Part(NamedTuple):
    """A plate, or an upright cylinder, that faces the radar. Metres; `at` is from the object's place."""

    material: Material
    width: float
    length: float
    cylinder: bool = False
    at: tuple[float, float, float] = (0.0, 0.0, 0.0)


class Scatterers(NamedTuple):
    position: Array  # (points, 3)
    amplitude: Array  # complex; its squared magnitude is the cross-section in m²


@dataclass(frozen=True)
class Experiment:
    factor: str
    inches: tuple[int, ...]
    speed: float  # m/s; a radar at rest looks down, a moving one ahead
    objects: dict[str, tuple[Part, ...]]


METAL, WATER, PLASTIC = Material(1e9, 5e-5), Material(9 - 17j, 1e-4), Material(2.7, 1e-5)
WOOD, PAPER, CLOTH = Material(2.0, 1e-4), Material(2.4, 1e-4), Material(1.6, 2e-3)
CONCRETE, CARPET = Material(5.3, 4e-4), Material(1.3, 2e-3)
FLOORS = {"sunny": CONCRETE, "lablight": CARPET, "night": CARPET}

SHEET = Part(PLASTIC, 0.21, 0.3)
SMALL_OBJECTS: dict[str, tuple[Part, ...]] = {
    "dime": (Part(METAL, 0.0159, 0.0159),),  # a coin is the square of its area
    "quarter": (Part(METAL, 0.0215, 0.0215),),
    "pencil": (Part(WOOD, 0.0075, 0.19, cylinder=True),),
    "plastic_sheet": (SHEET,),
    "wood": (Part(WOOD, 0.09, 0.15, at=(0, -0.019, 0)),),
}
LARGE_OBJECTS: dict[str, tuple[Part, ...]] = {
    "ugv": (
        Part(METAL, 0.14, 0.05),
        Part(PLASTIC, 0.07, 0.04, cylinder=True, at=(0, 0.06, 0.08)),
        Part(METAL, 0.2, 0.03, at=(0, 0.15, -0.06)),
    ),
    "water_bottle": (Part(WATER, 0.065, 0.2, cylinder=True),),
    "plastic_sheet": (SHEET,),
    "paper": (Part(PAPER, 0.216, 0.279),),
    "clothes": (Part(CLOTH, 0.4, 0.3), Part(CLOTH, 0.3, 0.2, at=(0, 0.08, 0.05))),
}
SIMULATIONS = {
    "sim:static": Experiment("height", (7, 53), 0.0, SMALL_OBJECTS),
    "sim:moving": Experiment("distance", (42, 84), 0.025, LARGE_OBJECTS),
}


def glint(part: Part, distance: float, sines: Array) -> float:
    """Physical-optics cross-section in m², seen off the normal by `sines` across and along the part.

    Each side counts up to its Fresnel zone, so the limits are 4πA²/λ² for a small plate, πR² for a wall and
    2πrL²/λ for a cylinder. Off the normal it follows the mean of the sinc² lobes.
    """
    inverse = np.array([part.width, part.length]) ** -2.0 + 2 / (WAVELENGTH * distance)
    lobes = 2 * (WAVENUMBER * sines) ** 2
    inverse += (4 / (WAVELENGTH * part.width), lobes[1]) if part.cylinder else lobes
    return part.material.reflectance()[0] * 4 * np.pi / WAVELENGTH**2 / inverse.prod()


def speckle(cross_section: Array, rng: np.random.Generator) -> Array:
    """Rayleigh amplitudes of rough patches with these mean cross-sections."""
    return np.sqrt(cross_section / 2) * (rng.normal(size=(len(cross_section), 2)) @ (1, 1j))


def part_scatterers(
    part: Part, place: Array, yaw: float, lean: float, rng: np.random.Generator
) -> Scatterers:
    """A glint where the part is nearest the radar, and four diffuse patches."""
    across = np.array([np.cos(yaw), np.sin(yaw), 0])
    normal = np.array([-np.sin(yaw), np.cos(yaw), 0])
    along = np.sin(lean) * normal + (0, 0, np.cos(lean))
    centre = place + part.at @ np.array([across, normal, along])
    axes, half = np.array([across, along]), np.array([part.width, part.length]) / 2
    nearest = centre + np.clip(-axes @ centre, -half, half) @ axes
    distance = float(np.linalg.norm(nearest))
    mirror = np.sqrt(glint(part, distance, axes @ nearest / distance))
    patches = centre + (rng.uniform(-1, 1, (4, 2)) * half) @ axes
    diffuse = part.material.reflectance()[1] * half.prod() * (patches @ normal) ** 2 / (patches**2).sum(1)
    return Scatterers(np.vstack([nearest, patches]), np.r_[mirror, speckle(diffuse, rng)])


def floor_scatterers(
    floor: Material, height: float, looks_down: bool, rng: np.random.Generator
) -> Scatterers:
    """The floor's glint under the radar, and a Lambertian patch for each range bin of the part in view."""
    slant = np.arange(height + RANGE_BIN / 2, (BINS + 3) * RANGE_BIN, RANGE_BIN)
    sector = 2 * np.pi if looks_down else np.pi / 2
    mirror, diffuse = floor.reflectance()
    patches = speckle(diffuse * (height / slant) ** 2 * sector * slant * RANGE_BIN, rng)
    ground = np.r_[0, np.sqrt(slant**2 - height**2)]
    bearing = rng.uniform(-sector / 2, sector / 2, len(ground))
    side, ahead, down = ground * np.sin(bearing), ground * np.cos(bearing), np.full(len(ground), height)
    position = np.column_stack([side, down, ahead] if looks_down else [side, ahead, -down])
    return Scatterers(position, np.r_[np.sqrt(mirror * np.pi) * height, patches])


def echoes(scene: list[Scatterers], travel: Array) -> tuple[Array, Array]:
    """Power over thermal noise, (stops, BINS), and direction sines, (2, stops, BINS), at each stop along y.

    Echoes that share a range cell interfere, and are seen in their power-weighted direction.
    """
    x, y, z = np.vstack([s.position for s in scene]).T.astype(np.float32)
    amplitude = np.concatenate([s.amplitude for s in scene]).astype(np.complex64) * LINK**0.5
    y = y - travel[:, None].astype(np.float32)
    distance = np.sqrt(x**2 + y**2 + z**2)
    pattern = np.square(np.square(np.maximum(y, 0) / distance))  # cos⁴ has a gain of 10 dBi
    voltage = np.abs(amplitude) * pattern / distance**2
    phase = 2 * WAVENUMBER * distance + np.angle(amplitude)
    bins = np.minimum(np.rint(distance / RANGE_BIN), BINS).astype(np.intp)  # one spare bin takes the far ones
    cells = (bins + (BINS + 1) * np.arange(len(travel))[:, None]).ravel()

    def total(values: Array) -> Array:
        return np.bincount(cells, values.ravel(), len(travel) * (BINS + 1)).reshape(-1, BINS + 1)[:, :BINS]

    weight = voltage**2 / distance
    sines = np.array([total(weight * x), total(weight * z)]) / (total(voltage**2) + 1e-30)
    return total(voltage * np.cos(phase)) ** 2 + total(voltage * np.sin(phase)) ** 2, sines


def detect(
    power: Array, sines: Array, speed: Array, thermal_db: float, rng: np.random.Generator
) -> Recording:
    """The range profile, and as points the cells that pass a smallest-of CFAR test, as TI's demo runs it."""
    power = power.astype(np.float32)
    level = power + 1 + LEAKAGE * power.sum(1, keepdims=True)
    spread = np.sqrt((1 - (power / level) ** 2) / ANTENNAS)  # of a power averaged over the antennas
    decibels = 10 * np.log10(level * np.exp(spread * rng.standard_normal(power.shape, np.float32)))
    reach = GUARD + TRAINING
    sums = np.hstack([decibels[:, -reach - 1 :], decibels, decibels[:, :reach]]).cumsum(1)
    means = (sums[:, TRAINING:] - sums[:, :-TRAINING]) / TRAINING
    noise = np.minimum(means[:, :BINS], means[:, -BINS:])
    frame, cell = np.nonzero(decibels - noise >= THRESHOLD_DB)
    snr = decibels[frame, cell] - noise[frame, cell]

    error = np.array(BEAMWIDTHS)[:, None] / (1.6 * np.sqrt(2 * 10 ** (snr / 10)))
    sideways = np.broadcast_to(sines, (2, *power.shape))[:, frame, cell] + error * rng.normal(
        size=error.shape
    )
    sideways /= np.maximum(np.hypot(*sideways), 1)
    forward = np.sqrt(np.maximum(1 - (sideways**2).sum(0), 0))
    channels = {
        "x": cell * RANGE_BIN * sideways[0],
        "y": cell * RANGE_BIN * forward,
        "z": cell * RANGE_BIN * sideways[1],
        "velocity": np.rint(-speed[frame] * forward / DOPPLER_BIN) * DOPPLER_BIN + 0.0,  # never -0.0
        "snr": snr.round(1),
        "noise": (noise[frame, cell] + thermal_db).round(1),
    }
    recording = Recording.from_runs(frame, channels, name="simulated")
    levels = (decibels[recording.frame_numbers] + thermal_db).astype(np.float32)
    return replace(recording, profile=RangeProfile(levels, RANGE_BIN * np.arange(BINS, dtype=np.float32)))


def record_setup(name: str, ambience: str, inches: int, rng: np.random.Generator) -> list[Entry]:
    """Set the radar up once, record the empty scene, then show it every object over the same floor."""
    experiment = SIMULATIONS[name]
    looks_down = experiment.speed == 0
    gain_db, thermal_db = rng.normal(0, 1.5), rng.normal(THERMAL_DB, 1.0)
    distance = rng.normal(inches * INCH, 0.01)
    floor = floor_scatterers(FLOORS[ambience], distance if looks_down else ROBOT_HEIGHT, looks_down, rng)
    nominal = np.array([0, distance - STAND if looks_down else distance, 0])
    speed = np.where(np.arange(FRAMES) < FRAMES // 2, experiment.speed, -experiment.speed)
    drive = (speed.cumsum() - speed.cumsum().mean()) * FRAME_PERIOD

    def record(scene: list[Scatterers], title: str) -> Recording:
        travel = np.zeros(1) if looks_down else drive + rng.uniform(-0.5, 0.5) * (TRACK - np.ptp(drive))
        power, sines = echoes(scene, travel)
        drift_db = rng.normal(gain_db, 0.3) + rng.normal(0, 0.02, (FRAMES, 1)).cumsum(0)
        recording = detect(power * 10 ** (drift_db / 10), sines, speed, thermal_db, rng)
        return replace(recording, name=f"{name}/{ambience}_{inches}in_{title}")

    entries, background = [], record([floor], "empty")
    for (label, parts), placement in product(experiment.objects.items(), range(PLACEMENTS)):
        place = rng.normal(nominal, (0.01, 0.003, 0.01))
        yaw, lean = np.radians([rng.uniform(0, MAX_ANGLE), rng.normal(0, 1.0)])
        scene = [floor, *(part_scatterers(part, place, yaw, lean, rng) for part in parts)]
        recording = replace(record(scene, f"{label}_{placement:02}"), background=background)
        entries.append(Entry(recording, label, {"ambience": ambience, experiment.factor: str(inches)}))
    return entries


def simulate(name: str, seed: int = 0) -> Dataset:
    """The dataset `sim:static` or `sim:moving`. Another seed is another run of the same experiment."""
    if name not in SIMULATIONS:
        raise MordjaxError(f"There is no simulated dataset {name!r}. Use {' or '.join(SIMULATIONS)}.")
    if seed < 0:
        raise MordjaxError(f"{name}: the seed is {seed}. Give a whole number, 0 or more.")
    rng = np.random.default_rng([seed, *name.encode()])
    setups = product(FLOORS, SIMULATIONS[name].inches)
    entries = [entry for ambience, inches in setups for entry in record_setup(name, ambience, inches, rng)]
    return Dataset(tuple(entries), name, simulated=True)
