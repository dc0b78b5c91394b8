"""Speed of `evaluate` beside vw-estimators and Open Bandit Pipeline, and agreement with the latter.

OBP_PYTHON=/path/to/its/python python -m benchmarks.evaluation [rows]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from estimators.bandits import gaussian, ips, snips
from scipy.special import expit, softmax

import bayesbandit as bb
from benchmarks.timing import seconds, table

OBP = """
import json, sys, time
import numpy as np
from obp import ope

data, tuning = dict(np.load(sys.argv[1])), json.loads(sys.argv[2])
given = dict(
    reward=data["reward"], action=data["action"], pscore=data["propensity"],
    action_dist=data["target"][..., None],
    estimated_rewards_by_reg_model=data["predictions"][..., None],
)
peers = {
    "ips": ope.InverseProbabilityWeighting(),
    "capped_ips": ope.InverseProbabilityWeighting(lambda_=tuning["cap"]),
    "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
    "direct": ope.DirectMethod(),
    "dr": ope.DoublyRobust(),
    "sndr": ope.SelfNormalizedDoublyRobust(),
    "switch_dr": ope.SwitchDoublyRobust(lambda_=tuning["switch"]),
    "shrinkage_dr": ope.DoublyRobustWithShrinkage(lambda_=tuning["shrinkage"]),
}
values = {name: peer.estimate_policy_value(**given) for name, peer in peers.items()}
start = time.perf_counter()
for name in ("ips", "snips", "dr"):
    peers[name].estimate_interval(n_bootstrap_samples=100, random_state=0, **given)
print(json.dumps([values, time.perf_counter() - start]))
"""


def workload(rows, actions=10):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(rows, actions))
    logger = softmax(1.5 * rng.normal(size=(rows, actions)), axis=1)
    action = (logger.cumsum(1) < rng.random((rows, 1))).sum(1).clip(max=actions - 1)
    logged = np.arange(rows), action
    return {
        "action": action,
        "reward": (rng.random(rows) < expit(scores[logged] - 1)).astype(float),
        "propensity": logger[logged],
        "target": softmax(2 * scores, axis=1),
        "predictions": expit(0.7 * scores - 1),
    }


def as_log(data):
    return bb.Log.from_arrays(**{name: data[name] for name in ("action", "reward", "propensity")})


def ours(data):
    """The estimates that Open Bandit Pipeline also has."""
    result = bb.evaluate(data["target"], as_log(data), reward_model=data["predictions"])
    return result.estimates["value"].drop(["on_policy", "log_smoothing"]).to_dict()


def theirs(data):
    """Open Bandit Pipeline's estimates at our thresholds, and its seconds for three intervals."""
    tuning = json.dumps(bb.evaluate(data["target"], as_log(data)).tuning)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "log.npz"), **data)
        command = [os.environ["OBP_PYTHON"], "-c", OBP, path, tuning]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def main(rows=1_000_000):
    data = workload(int(rows))
    log, target = as_log(data), data["target"]
    chosen = target[np.arange(len(log)), log.action]
    listed = list(zip(log.propensity.tolist(), log.reward.tolist(), chosen.tolist(), strict=True))

    def vw():
        plain, normalised, interval = ips.Estimator(), snips.Estimator(), gaussian.Interval()
        for p, r, q in listed:
            plain.add_example(p, r, q)
            normalised.add_example(p, r, q)
            interval.add_example(p, r, q)
        return plain.get(), normalised.get(), interval.get()

    def floor():
        w = target[np.arange(len(log)), log.action] / log.propensity
        return w @ log.reward / w.sum(), (w * log.reward).std()

    def row(task, work, peer, peer_seconds):
        taken = seconds(work, 5)
        return task, taken, peer, peer_seconds, peer_seconds / taken

    def timings():
        yield row("evaluate", lambda: bb.evaluate(target, log), "vw-estimators", seconds(vw))
        if "OBP_PYTHON" in os.environ:
            values, taken = theirs(data)
            gap = max(abs(values[name] - value) for name, value in ours(data).items())
            yield row(
                "evaluate with predictions",
                lambda: bb.evaluate(target, log, reward_model=data["predictions"]),
                f"Open Bandit Pipeline (estimates differ by {gap:.0e})",
                taken,
            )
        bare = seconds(floor)
        yield row(
            "betting bounds",
            lambda: bb.evaluate(target, log, interval="betting"),
            "NumPy SNIPS",
            bare,
        )
        three = [target, target[:, ::-1].copy(), target.argmax(1)]
        yield row("compare three", lambda: bb.compare(three, log), "NumPy SNIPS", 3 * bare)

    table(
        [f"{len(log):,} rows, 10 actions", "Seconds", "Peer", "Its seconds", "Times faster"],
        timings(),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
