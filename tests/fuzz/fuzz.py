"""Feed the parsers damaged files: `python -m tests.fuzz.fuzz TARGET SECONDS`.

The targets are vw, dsjson, csv, policy and custom. Anything but a result or a `DataError` is a
finding, as is needing 4 GB or 20 s of CPU, or a loaded file whose answers are not valid. Its input
is kept in a temporary folder.
"""

import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

import bayesbandit as bb
from tests.fuzz.mutations import damaged, edited, tampered
from tests.storage.examples import CONTEXTS, FOLDER, answers, build, plays

VW = [
    "1:0:0.5 |f :1 :2\n2:-1:0.25 'tag |u:2 age:3 new | x\n1 3:1:1 id|u a\n| unlabelled\n",
    "shared |s a b:2\n0:1:0.5 'x |a one\n'y |a two\n\nshared |s a\n'y |a two\n0:0:1 'x |a one\n",
    "| a\n0:-1:0.5 | b\n\n0:0:0.5 | b\n| a\n| c\n",
    "slates shared 0.8 | s\nslates action 0 | a\nslates action 0 | b\nslates action 1 | c\n"
    "slates slot 1:0.8,0:0.2 | top\nslates slot 0:1 | side\n\n" * 2,
]
EVENT = {
    "_label_cost": -1,
    "_label_probability": 0.75,
    "_labelIndex": 1,
    "Timestamp": "2027-01-02T10:00:00Z",
    "a": [2, 1],
    "p": [0.75, 0.25],
    "pdrop": 0.5,
    "c": {"u": [{"age": 3, "v": [1, 2]}], "_multi": [{"_tag": "x", "n": 1}, {"_tag": "y"}]},
}
CSV = """Plays
action;reward;propensity;x;u;t
"a;b";yes;0,5;1.234,5;007;2027-01-02
7;0;1;;7;2027-01-03
"""
WORDS = [
    *("|", ":", ",", ";", " ", "\n", "\n\n", "\r", "\t", "'", '"', "^", "%", "\0", "\ufeff", "٣"),
    *("0", "1", "-1", "0.5", "1e999", "1e308", "nan", "9" * 30, "9999", "1:0:1", "0:0.5", "NA"),
    *("shared", "slates", "action", "slot"),
]


def vw(path, rng):
    path.write_bytes(damaged(rng.choice(VW).encode(), rng, WORDS))
    bb.read_log(path, format="vw")


def dsjson(path, rng):
    path.write_text("\n".join(map(json.dumps, rng.sample([EVENT, edited(EVENT, rng)], 2))))
    bb.read_log(path, format="dsjson")


def csv(path, rng):
    path.write_bytes(damaged(CSV.encode(), rng, WORDS))
    bb.read_log(path, format="csv", context=["x"], user="u", time="t")


def policy(path, rng):
    saved = sorted(file for file in FOLDER.glob("*.bandit") if "custom" not in file.name)
    path.write_bytes(tampered(rng.choice(saved).read_bytes(), rng))
    use(bb.load(path))


def custom(path, rng):
    model, data = rng.choice(custom_files())
    path.write_bytes(tampered(data, rng))
    use(item := bb.load(path, model=model))
    if isinstance(item, bb.Policy):
        item.update(CONTEXTS[2], item.actions[0], 1)
        use(item)


def logistic(data):
    import pymc as pm

    level = pm.Normal("level", dims="action")[data.action] + data.x @ pm.Normal("w", dims="feature")
    logit = level + pm.Normal("device_effect", dims="device")[data.codes("device")]
    pm.Deterministic("mean", pm.math.sigmoid(logit))
    pm.Bernoulli("reward", logit_p=logit, observed=data.reward)


@cache
def custom_files():
    """The released posterior, then policies that refit and that filter."""
    files = [(build, (FOLDER / "custom.bandit").read_bytes())]
    with tempfile.TemporaryDirectory() as folder:
        for rows in (30, 200):
            fitted = bb.rewards.Custom(logistic).fit(plays(rows), "laplace", draws=100, seed=0)
            bb.ThompsonSampling(fitted).save(path := Path(folder) / "policy")
            files.append((logistic, path.read_bytes()))
    return files


def use(item):
    found = answers(item)
    assert np.isfinite(found).all()
    if isinstance(item, bb.Policy):
        assert found.min() >= 0
        assert np.allclose(found.sum(1), 1)


TARGETS = {"vw": vw, "dsjson": dsjson, "csv": csv, "policy": policy, "custom": custom}


def attempt(target, path, seed):
    """Whether the file was "read" or "refused"."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            TARGETS[target](path, random.Random(seed))
    except bb.DataError as error:
        if isinstance(error.__cause__, MemoryError | TimeoutError):
            raise error.__cause__ from None
        return "refused"
    return "read"


def time_out(*_):
    raise TimeoutError


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
    signal.signal(signal.SIGPROF, time_out)
    target, end = sys.argv[1], time.monotonic() + float(sys.argv[2])
    folder, outcomes, slowest = Path(tempfile.mkdtemp()), Counter(), 0.0
    for seed in count(random.randrange(10**9)):
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, 20)
        try:
            outcomes[attempt(target, folder / "input", seed)] += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            outcomes[finding := f"{type(error).__name__} at {place.name}:{place.lineno}"] += 1
            if outcomes[finding] == 1:
                print(f"{(folder / 'input').rename(folder / str(seed))}: {finding}: {error}")
        if outcomes.total() > 200:  # Imports and compilation are over.
            slowest = max(slowest, time.process_time() - start)
        if time.monotonic() > end:
            break
    print(f"{outcomes.total():,} files, the slowest in {slowest:.2f} s of CPU: {dict(outcomes)}")
    sys.exit(not outcomes.keys() <= {"read", "refused"})
