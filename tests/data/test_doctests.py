import doctest
from importlib import import_module
from pathlib import Path

import mordjax


def test_the_examples_in_the_packages_docstrings_run():
    root = Path(mordjax.__file__).parent
    files = [file for file in root.rglob("*.py") if ">>>" in file.read_text(encoding="utf-8")]
    names = [".".join(file.relative_to(root.parent).with_suffix("").parts) for file in files]
    assert "mordjax.data.readers" in names
    for name in names:
        result = doctest.testmod(import_module(name.removesuffix(".__init__")))
        assert result.attempted and not result.failed, name
