"""Public data sets that the benchmarks read."""

import gzip
import os
from pathlib import Path

import numpy as np


def fashion_mnist():
    """Training images, their labels, test images and theirs. Pixels are float32 in [0, 1].

    The four IDX files come from Debian's `dataset-fashion-mnist`, or the folder $FASHION_MNIST.
    """
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    arrays = []
    for part in ("train", "t10k"):
        arrays.append(read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255))
        arrays.append(read(f"{part}-labels-idx1-ubyte.gz", 8).astype(np.int64))
    return tuple(arrays)
