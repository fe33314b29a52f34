"""Imports point one way, and importing does nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import mordjax

ROOT = Path(mordjax.__file__).parent
ORDER = (
    *("errors", "files", "recording", "capture", "data"),
    *("compiling", "features", "models", "training", "classifier", "report", "study", "cli"),
)
FILES = sorted(file for file in ROOT.rglob("*.py") if file.parent != ROOT or not file.stem.startswith("__"))


def layer_of(file):
    return file.relative_to(ROOT).parts[0].removesuffix(".py")


def imports_of(file):
    """Every dotted name that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_and_run(layers, before, after):
    names = [
        ".".join(f.relative_to(ROOT.parent).with_suffix("").parts) for f in FILES if layer_of(f) in layers
    ]
    imports = "\n".join(f"import {name.removesuffix('.__init__')}" for name in names)
    done = subprocess.run(
        [sys.executable, "-c", f"{before}\n{imports}\n{after}"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""


def test_imports_point_up_the_layers():
    homes = {name: home for home, names in mordjax._HOMES.items() for name in names}
    for file in FILES:
        assert layer_of(file) in ORDER
        for name in imports_of(file):
            package, _, inner = name.partition(".")
            if package == "mordjax" and (inner := inner.partition(".")[0]) not in ("", "__version__"):
                assert ORDER.index(homes.get(inner, inner)) <= ORDER.index(layer_of(file)), (file, name)


def test_reading_capturing_and_reporting_load_no_jax():
    layers = ("recording", "capture", "data", "report", "cli")
    import_and_run(layers, "import sys", "assert 'jax' not in sys.modules")


def test_importing_makes_no_array_and_changes_no_setting():
    # A setting that is registered later, by a library, is not a change.
    before = "import os, jax\nsettings, environment = dict(jax.config.values), dict(os.environ)"
    after = """
assert settings.items() <= jax.config.values.items()
assert all(os.environ[name] == environment.get(name) for name in os.environ if name[:3] in ("JAX", "XLA"))
jax.config.update("jax_num_cpu_devices", 3)  # Refused once any array has been made.
assert not jax.live_arrays()
"""
    import_and_run(ORDER, before, after)


def test_every_public_name_loads():
    assert sorted(mordjax.__all__) == sorted(name for names in mordjax._HOMES.values() for name in names)
    assert all(getattr(mordjax, name).__name__ == name for name in mordjax.__all__)
