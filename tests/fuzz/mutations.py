"""Random damage to bytes, to JSON trees and to the members of a saved policy."""

import io
import json
import zipfile

import numpy as np

VALUES = [
    *(None, True, 0, -1, 1, 3, 2**31, 10**12, 10**400, 0.5, -1e308, 1e-320, "", "age", "\ud800"),
    *([], [[]], [1, 2], ["a"], {}, {"fields": {}}, {"array": 0}, {"float": "nan"}, {"date": 1}),
]


def damaged(data, rng, words=()):
    """`data` with a few bytes changed, dropped, repeated or added."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        start = rng.randrange(len(data) + 1)
        span = slice(start, start + rng.choice([0, 1, 1, 2, 4, 30]))
        source = rng.randrange(len(data) + 1)
        size = len(data[span])
        choices = [b"", rng.randbytes(size), b"\xff" * size, data[source : source + 40]]
        data[span] = (
            rng.choice(words).encode() if words and rng.random() < 0.8 else rng.choice(choices)
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def edited(tree, rng):
    """A JSON tree with one node replaced, dropped or swapped for another."""
    places, nodes = [], [tree := json.loads(json.dumps(tree))]
    for node in nodes:
        if isinstance(node, dict | list):
            keys = list(node) if isinstance(node, dict) else range(min(len(node), 4))
            places += [(node, key) for key in keys]
            nodes += [node[key] for key in keys]
    (node, key), (other, other_key) = rng.choices(places, k=2)
    if rng.random() < 0.15:
        del node[key]
    elif rng.random() < 0.3:
        node[key], other[other_key] = json.loads(json.dumps([other[other_key], node[key]]))
    else:
        node[key] = rng.choice(VALUES)
    return tree


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def tampered(data, rng):
    """A saved policy damaged as a whole, or in one member and with its checksums made good."""
    contents, roll = members(data), rng.random()
    name = rng.choice(list(contents))
    if roll < 0.2:
        return damaged(data, rng)
    if roll < 0.3:
        contents[name] = damaged(contents[name][:128], rng) + contents[name][128:]
    elif roll < 0.75 or name == "manifest.json":
        contents["manifest.json"] = json.dumps(edited(json.loads(contents["manifest.json"]), rng))
    else:
        array = np.atleast_1d(np.load(io.BytesIO(contents[name])))
        changes = [array[:-1], array[..., :-1], array[:0], array.T, array[None], array.astype("f4")]
        fills = [np.full(array.shape, x).astype(array.dtype) for x in (0, -1, 10**6)]
        contents[name] = npy(rng.choice([*changes, *fills, np.full(array.shape, np.nan)]))
    return zipped(contents)
