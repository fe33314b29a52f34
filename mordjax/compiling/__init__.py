"""Getting fast programs out of XLA, and one on every core."""

from mordjax.compiling.hints import QUICKLY, compiler_options, fixed_product, stored
from mordjax.compiling.spreading import aligned_empty, block_devices, by_device, for_each_row, in_turns

__all__ = [
    "QUICKLY",
    "aligned_empty",
    "block_devices",
    "by_device",
    "compiler_options",
    "fixed_product",
    "for_each_row",
    "in_turns",
    "stored",
]
