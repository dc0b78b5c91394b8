"""Reading logs beside pandas, and loading a policy: `python -m benchmarks.reading [ROWS]`."""

from benchmarks.timing import seconds, table  # isort: skip

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import bayesbandit as bb

ROLES = {"action": "title", "reward": "played", "propensity": "p"}
CONTEXT = ["country", "age", "visits", "affinity", "recency"]
PANDAS = {
    "csv": partial(pd.read_csv, engine="pyarrow"),
    "parquet": pd.read_parquet,
    "jsonl": partial(pd.read_json, lines=True, engine="pyarrow"),
}


def plays(rows, with_ids):
    rng = np.random.default_rng(0)

    def drawn(labels):
        return pl.Series(labels).gather(rng.integers(len(labels), size=rows))

    columns = {
        "title": drawn([f"title-{number}" for number in range(100)]),
        "played": (rng.random(rows) < 0.1).astype(int),
        "p": rng.uniform(0.01, 1, rows).round(6),
        "country": drawn(["US", "DE", "NA", "BR", "IN"]),
        "age": rng.integers(18, 80, rows),
        "visits": rng.integers(100_000, size=rows),
        "affinity": rng.normal(size=rows).round(6),
        "recency": rng.exponential(size=rows).round(6),
    }
    if with_ids:
        columns["user"] = rng.integers(2**62, size=rows // 5)[rng.integers(rows // 5, size=rows)]
        columns["time"] = np.datetime64("2027-01-01", "ms") + np.arange(rows) * 250
    return pl.DataFrame(columns)


def measure(folder, format, rows, with_ids):
    path, frame = Path(folder, f"plays.{format}"), plays(rows, with_ids)
    getattr(frame, f"write_{format.replace('jsonl', 'ndjson')}")(path)
    ids = {"user": "user", "time": "time"} if with_ids else {}
    ours = seconds(lambda: bb.read_log(path, **ROLES, context=CONTEXT, **ids), repeats=2)
    theirs = seconds(lambda: PANDAS[format](path), repeats=2)
    name = f"{format}, with users and times" if with_ids else format
    return name, f"{rows:,}", ours, theirs, ours / theirs, 1e9 * ours / rows


def first_decision(folder):
    """Seconds for a new process to load a policy and decide once, with warm caches."""
    world, path = bb.simulation.Streaming(seed=0), str(Path(folder, "home.bandit"))
    bb.ThompsonSampling(bb.rewards.Logistic().fit(world.log(5_000, seed=0), seed=0)).save(path)
    x = world.contexts(1, seed=0).to_dict("records")[0]
    command = [sys.executable, "-c", f"import bayesbandit as bb; bb.load({path!r}).decide({x!r})"]
    return seconds(lambda: subprocess.run(command, check=True), repeats=4)


if __name__ == "__main__":
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    cases = [
        ("csv", rows // 10, False),
        ("csv", rows, False),
        ("csv", rows, True),
        ("parquet", rows, False),
        ("jsonl", rows // 10, False),
    ]
    with tempfile.TemporaryDirectory() as folder:
        header = ["File", "Rows", "read_log, s", "pandas, s", "Ratio", "ns a row"]
        table(header, (measure(folder, *case) for case in cases))
        print(f"\nA new process loads a policy and decides in {first_decision(folder):.2f} s.")
