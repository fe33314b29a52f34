"""Imports point one way, and importing does nothing."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import mordjax

ROOT = Path(mordjax.__file__).parent
ORDER = (
    *("version", "errors", "files", "metrics", "recording", "capture", "data"),
    *("runtime", "features", "models", "adaptation", "training", "pipeline"),
    *("export", "classifier", "view", "report", "study", "cli"),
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


def module_of(file, root=ROOT):
    return ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")


def find_circle(root):
    """Modules that import each other, or None. A name that is no module stands for the one that holds it."""
    files = {module_of(file, root): file for file in root.rglob("*.py")}
    needs = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports_of(file)}
        for module, file in files.items()
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1]


def import_and_run(layers, before, after):
    imports = "\n".join(f"import {module_of(file)}" for file in FILES if layer_of(file) in layers)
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


def test_no_modules_import_each_other():
    assert find_circle(ROOT) is None


@pytest.mark.parametrize(
    "back",
    [
        "def later():\n    from package.one import thing",
        "if TYPE_CHECKING:\n    import package.one",
        "from package import thing",
    ],
)
def test_a_circle_is_found_however_it_is_closed(back, tmp_path):
    (root := tmp_path / "package").mkdir()
    files = {"__init__": "from package.one import thing", "one": "from package import two", "two": back}
    for name, text in files.items():
        (root / f"{name}.py").write_text(text)
    assert {"package.one", "package.two"} <= set(find_circle(root))


def test_layout_hints_stay_in_the_runtime():
    def names_in(file):
        nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        return {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name")}

    assert {layer_of(file) for file in FILES if "materialize" in names_in(file)} == {"runtime"}


def test_reading_capturing_and_reporting_load_no_jax():
    layers = ("recording", "capture", "data", "report", "cli")
    import_and_run(layers, "import sys", "assert 'jax' not in sys.modules")


def test_showing_a_radar_loads_no_jax_and_reading_its_port_no_rerun():
    imports = "import sys, mordjax.view.live, mordjax.view.background\nassert 'rerun' not in sys.modules"
    import_and_run(
        (),
        f"{imports}\nimport mordjax.view.worker, mordjax.view.recordings",
        "assert 'jax' not in sys.modules",
    )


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
