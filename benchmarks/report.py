"""How long the report and the demo take, each in a new process: `python -m benchmarks.report`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import seconds, table  # isort: skip

import bayesbandit as bb

ROWS = 100_000
REPORT = """
import time, bayesbandit as bb
subject, log = bb.load("saved.bandit"), bb.read_log("log.parquet")
start = time.perf_counter()
bb.report(subject, log).save("report.html")
print(time.perf_counter() - start)
"""


def python(folder, *arguments, **environment):
    line, variables = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(line, cwd=folder, env=variables, capture_output=True, check=True).stdout


def reports(folder):
    """A process's first report, which also imports Matplotlib and ArviZ."""
    world = bb.simulation.Streaming()
    train = world.log(ROWS, seed=0)
    world.log(ROWS, seed=1).to_parquet(folder / "log.parquet")
    posterior = bb.rewards.Logistic().fit(train, seed=0)
    subjects = {
        "Thompson policy": bb.ThompsonSampling(posterior),
        "Bayesian CRM policy": bb.BayesianCRM().fit(train, seed=0),
        "posterior": posterior,
    }
    for name, subject in subjects.items():
        subject.save(folder / "saved.bandit")
        taken = min(float(python(folder, "-c", REPORT)) for _ in range(2))
        yield name, taken, (folder / "report.html").stat().st_size / 1e6


def demos(folder):
    """The first run finds no compiled kernels, no byte code and no list of fonts."""
    names = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "PYTHONPYCACHEPREFIX")
    caches = {name: str(folder / name.lower()) for name in names}
    printed = []

    def demo():
        printed.append(python(folder, "-m", "bayesbandit", "demo", "--json", **caches))

    for state in ("cold", "warm"):
        taken, found = seconds(demo, repeats=1), json.loads(printed[-1])
        truths = (found["policies"][name]["truth"] for name in (found["best"], "logger"))
        yield state, taken, *truths


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        table([f"Report on {ROWS:,} rows", "Seconds", "MB"], reports(Path(temporary)))
        table(["Demo", "Seconds", "Policy's true value", "Logger's"], demos(Path(temporary)))
