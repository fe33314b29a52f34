"""Set-up, sharding, the one cache of compiled programs, and all tuning for XLA."""

from mordjax.runtime.devices import setup
from mordjax.runtime.programs import Program, get_program, is_own_code
from mordjax.runtime.sharding import aligned_zeros, block_devices, by_device, map_blocks
from mordjax.runtime.tuning import tuning_enabled

__all__ = [
    "Program",
    "aligned_zeros",
    "block_devices",
    "by_device",
    "get_program",
    "is_own_code",
    "map_blocks",
    "setup",
    "tuning_enabled",
]
