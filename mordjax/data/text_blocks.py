"""A text file as blocks of whole lines, so that it is never in memory at once."""

import gzip
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from mordjax.errors import MordjaxError

MAX_TABLE_BYTES = 2 * 2**30
MAX_EXPANSION = 50  # Tables of measurements compress about fivefold.
BLOCK_BYTES = 2**22
"""It is also the longest line."""

_SPACE, _TAB, _NEWLINE, _RETURN = b" \t\n\r"


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_blocks(path: Path) -> Iterator[bytes]:
    """Valid UTF-8, from a file that may be gzipped. There is at least one block."""
    is_zipped, size = path.suffix.lower() == ".gz", path.stat().st_size
    limit = min(MAX_TABLE_BYTES, max(MAX_EXPANSION * size, MAX_TABLE_BYTES // 8))
    try:
        with open_bytes(path) as file:
            block = file.read(BLOCK_BYTES)
            while (file.tell() if is_zipped else size) <= limit:
                more = file.read(BLOCK_BYTES) if len(block) >= BLOCK_BYTES else b""
                end = (block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1) if more else len(block)
                if more and not end:
                    raise MordjaxError(f"has a line of over {BLOCK_BYTES >> 20} MiB, and so is no table.")
                whole, block = block[:end], block[end:] + more
                yield whole if whole.isascii() else whole.decode(errors="replace").encode()
                if not more:
                    return
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MordjaxError(f"is not a whole gzip file ({error}). Copy or compress it again.") from None
    fix = "Split it" if limit == MAX_TABLE_BYTES else "Unpack it first"
    raise MordjaxError(f"holds over {limit >> 20:,} MiB of text, the limit. {fix}.")


def count_lines(block: bytes) -> int:
    returns = block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0
    return block.count(b"\n") + returns


def spaces_to_tabs(block: bytes) -> bytes:
    """With one tab for each run of spaces between two cells, and none at either end of a line."""
    text = np.frombuffer(block, np.uint8)
    is_space = (text == _SPACE) | (text == _TAB)
    text = text[~is_space | np.r_[False, ~(is_space | (text == _NEWLINE) | (text == _RETURN))[:-1]]]
    is_last = np.r_[(text[1:] == _NEWLINE) | (text[1:] == _RETURN), True][: len(text)]
    is_last &= (text == _SPACE) | (text == _TAB)
    return (text[~is_last] if is_last.any() else text).tobytes().replace(b" ", b"\t")
