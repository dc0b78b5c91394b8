"""Every notebook runs, and is committed with its pictures and nothing else."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def pictures(notebook):
    return sum("image/png" in output.get("data", ()) for output in outputs(notebook))


@each
def test_is_committed_executed_and_clean(path):
    notebook = nbformat.read(path, 4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert pictures(notebook)
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.data.get("text/plain", "")
        assert not re.search(r"/(tmp|home|root|work|Users)/|Warning|\r|\x1b", text)


@each
@pytest.mark.slow
def test_runs(path, request, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    committed = pictures(notebook)
    if any("OPEN_BANDIT" in cell.source for cell in notebook.cells):
        folder = request.getfixturevalue("shared") / "data" / "open-bandit"
        monkeypatch.setenv("OPEN_BANDIT", str(folder))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == committed


@pytest.mark.slow
def test_a_report_shows_inline_and_later_plots_still_do(monkeypatch):
    cells = [
        "import bayesbandit as bb, matplotlib.pyplot as plt",
        "log = bb.Log.from_arrays(action=[0, 1] * 50, reward=[1, 0] * 50, propensity=0.5)",
        "bb.report([0] * 100, log)",
        "plt.plot([1, 2]);",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    report, plot = outputs(NotebookClient(notebook, timeout=300).execute())
    assert "Ship the new policy" in report.data["text/html"]
    assert "image/png" in plot.data
