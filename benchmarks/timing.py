"""What the benchmarks share. Import it first: it holds the numerical libraries to one thread."""

import os
import time

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"


def seconds(work, repeats=3):
    """The fastest of several runs of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def table(header, rows):
    """Print a Markdown table, a row at a time as they come."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (
            (f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}")
            if isinstance(cell, float)
            else str(cell)
            for cell in row
        )
        print("| " + " | ".join(cells) + " |", flush=True)
