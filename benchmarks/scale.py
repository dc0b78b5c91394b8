"""A Parquet log on workers capped at 2 GB: `python -m benchmarks.scale [ROWS]`.

Reads, splits, fits (Laplace) and evaluates: a tenth of the rows on two workers, then all of them
on two workers and on one. It needs Linux, and about 5 MB of temporary disk for a million rows.
"""

from benchmarks.timing import table  # isort: skip

import re
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import distributed
import psutil

import bayesbandit as bb
from bayesbandit.logs import partitioned

FILES = 20  # At least this many, so that a small run has partitions to share out.
FILE_ROWS = 500_000
CONTEXT = ["country", "device", "age", "hour"]


def write(folder, rows):
    folder.mkdir()
    world, files = bb.simulation.Streaming(seed=0), max(FILES, rows // FILE_ROWS)
    for number in range(files):
        world.log(rows // files, seed=number).to_frame().to_parquet(folder / f"{number}.parquet")
    return folder


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def sent():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def stages(folder):
    log = bb.read_log(folder, context=CONTEXT)
    train, test = log.split(seed=0)
    yield "read and split", log
    posterior = bb.rewards.Logistic().fit(train, "laplace", seed=0)
    yield "fit", log
    bb.evaluate(bb.EpsilonGreedy(posterior), test)
    yield "evaluate", log


def run(folder, warm_up, workers):
    """A row for each stage. The bytes are all that crossed loopback, heartbeats included."""
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=folder.parent / "workers",
    )
    with cluster, distributed.Client(cluster) as client:
        list(stages(warm_up))
        started = set(client.scheduler_info()["workers"])
        with mock.patch.object(partitioned, "tasks", wraps=partitioned.tasks) as passes:
            begun = start = time.perf_counter()
            before = sent()
            for stage, log in stages(folder):
                seconds, count = time.perf_counter() - start, passes.call_count
                each = (sent() - before) / 1e3 / count
                peak = max(client.run(peak_megabytes).values())
                shape = f"{len(log):,}", len(log.sizes), workers
                yield *shape, stage, seconds, count, each, each / len(log.sizes), peak
                passes.reset_mock()
                start, before = time.perf_counter(), sent()
        yield *shape, "all", time.perf_counter() - begun, "", "", "", peak
        assert set(client.scheduler_info()["workers"]) == started, "a worker was restarted"


if __name__ == "__main__":
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000_000
    header = ["Rows", "Partitions", "Workers", "Stage", "Seconds", "Passes", "kB a pass"]
    header += ["kB a partition", "Peak worker MB"]
    with tempfile.TemporaryDirectory() as scratch:
        sizes = {"warm-up": 10_000, "tenth": rows // 10, "all": rows}
        warm_up, tenth, every = (write(Path(scratch, name), size) for name, size in sizes.items())
        totals = []

        def results():
            for folder, workers in ((tenth, 2), (every, 2), (every, 1)):
                for row in run(folder, warm_up, workers):
                    yield row
                totals.append(row[4])

        table(header, results())
    print(f"\nTen times the rows took {totals[1] / totals[0]:.1f} times as long.")
    print(f"Two workers were {totals[2] / totals[1]:.2f} times as fast as one.")
