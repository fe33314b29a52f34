"""The time from a packet's bytes to its answer, and whether a long stream recompiles or grows."""

import resource
import time
from typing import Annotated

import jax
import numpy as np
import typer
from numpy.typing import NDArray

import mordjax as mj
from mordjax.capture import Decoder, encode_frame

COMPILATION = "/jax/core/compile/jaxpr_to_mlir_module_duration"


def resident_megabytes() -> float:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 1e6


def generated_packets(dataset: mj.Dataset, counts: NDArray[np.int64]) -> list[bytes]:
    """Each holds points drawn from the dataset, because a model refuses points unlike its training data."""
    rng, points = np.random.default_rng(0), dataset.entries[0].recording.channels
    drawn = (rng.integers(len(points["x"]), size=count) for count in counts)
    return [encode_frame(mj.Frame(0, {name: x[rows] for name, x in points.items()})) for rows in drawn]


def main(
    method: str = "robust",
    frames: int = 100_000,
    points: Annotated[int, typer.Option(help="Frames hold from 1 to this many points.")] = 300,
) -> None:
    """Decode generated AWR2944 packets one at a time, and answer each with a model of simulated objects."""
    rng, decoder = np.random.default_rng(0), Decoder()
    dataset = mj.load_dataset("sim:static").where(height=7)
    packets = generated_packets(dataset, rng.integers(1, points + 1, 1_000))
    stream = mj.fit(dataset, method=method).stream(reject=0.05)
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))

    milliseconds, memory, recognised = np.ones(frames), [], 0
    for number in range(frames):
        packet = bytearray(packets[number % len(packets)])
        packet[20:24] = number.to_bytes(4, "little")  # the header's frame counter
        began = time.perf_counter()
        (answer,) = map(stream, decoder.feed(packet) or decoder.pause())
        milliseconds[number] = 1e3 * (time.perf_counter() - began)
        recognised += answer.status == "recognised"
        if (number + 1) % (frames // 10) == 0:
            memory.append(f"{resident_megabytes():.0f}")
    median, tail, worst = np.percentile(milliseconds, [50, 99, 100])
    print(f"{method}: {frames:,} frames of 1 to {points:,} points, {recognised:,} with an answer")
    print(f"bytes to answer: median {median:.2f} ms, 99th percentile {tail:.2f} ms, worst {worst:.1f} ms")
    print(f"compilations while streaming: {events.count(COMPILATION)}")
    print(f"resident MB after each tenth: {' '.join(memory)}")


if __name__ == "__main__":
    typer.run(main)
