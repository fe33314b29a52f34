"""Limits on what a compressed bag unpacks to. `rosbags` has none of its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from mordjax.errors import MordjaxError

MAX_CHUNK_BYTES = 512 * 2**20
"""For what is unpacked in memory at once. Recorders close a chunk after a few MiB."""
MAX_EXPANSION = 200
"""For a file that was compressed whole, and is unpacked on disk."""
_BLOCK_BYTES = 2**20
_CODECS = {b"BZh": "bz2", b"\x04\x22\x4d\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}


def check_compressed_files(folder: Path) -> None:
    """For a ROS 2 bag, before it is opened."""
    for file in folder.glob("*.zstd"):
        limit = max(MAX_EXPANSION * file.stat().st_size, MAX_CHUNK_BYTES)
        for _ in _blocks(file, "zstd", limit):
            pass


def limit_chunks(reader: Any, is_ros1: bool) -> None:
    """Hold an open bag to the limit. ROS 2's messages must then go through `unpack`."""
    if is_ros1:
        for position, chunk in reader.chunks.items():
            reader.chunks[position] = chunk._replace(decompressor=unpack)
        return
    reader.metadata = reader.metadata._replace(compression_mode=None)
    for storage in getattr(reader, "storages", [reader]):
        # Only MCAP has chunks, and its index states their sizes.
        if any(chunk.uncompressed_size > MAX_CHUNK_BYTES for chunk in getattr(storage, "chunks", ())):
            raise _too_large(MAX_CHUNK_BYTES)


def unpack(data: bytes) -> bytes:
    """A chunk or a message, which may be compressed."""
    for magic, codec in _CODECS.items():
        if data.startswith(magic):
            return b"".join(_blocks(pa.py_buffer(data), codec, MAX_CHUNK_BYTES))
    return data


def _blocks(source: Any, codec: str, limit: int) -> Iterator[bytes]:
    size = 0
    with pa.input_stream(source, codec) as stream:
        while block := stream.read(_BLOCK_BYTES):
            if (size := size + len(block)) > limit:
                raise _too_large(limit)
            yield block


def _too_large(limit: int) -> MordjaxError:
    return MordjaxError(
        f"has a part that unpacks to over {limit >> 20:,} MiB, the limit. "
        "Copy the radar's topic to a bag of its own, with no compression."
    )
