"""The notebook in the docs runs, and is stored clean."""

import json

import matplotlib.pyplot as plt
import numpy as np
from manual import ROOT


def test_the_notebook_trains_several_seeds_and_plots_them(monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)
    cells = json.loads((ROOT / "docs" / "points-to-dann.ipynb").read_text(encoding="utf-8"))["cells"]
    names = {"__name__": "__main__"}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert (cell["outputs"], cell["execution_count"], cell["metadata"]) == ([], None, {})
        exec("".join(cell["source"]), names)
    np.testing.assert_allclose(names["features"], names["frames"][: len(names["recording"])], 1e-3, 1e-3)
    at_home = names["scores"][..., 0]
    assert at_home.shape == (2, 3) and at_home.min() > 0.5 and len(np.unique(names["scores"])) > 6
    assert [len(axes.patches) for axes in names["figure"].axes] == [2, 2]
