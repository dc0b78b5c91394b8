import base64
import os
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import bayesbandit as bb

AWKWARD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    r"$5 or $\frac{",
    "千と千尋の神隠し",
    "bell\x07",
    "long " * 100,
]


class Page(HTMLParser):
    """What a report says, which elements it has, and what its figures say."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.images, self._open = "", set(), [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._open = tag
        if tag == "img":
            self.images.append(dict(attributes))

    def handle_data(self, data):
        if self._open not in ("style", "title"):
            self.text += data

    @property
    def drawn(self):
        """Every piece of text in the figures."""
        sources = (base64.b64decode(image["src"].partition(",")[2]) for image in self.images)
        roots = map(ElementTree.fromstring, sources)
        return [text.text for root in roots for text in root.findall(".//{*}text")]


@pytest.fixture(scope="session")
def read():
    return lambda report: Page(report.html)


@pytest.fixture(scope="session")
def awkward():
    return AWKWARD


@pytest.fixture(scope="session")
def split():
    return bb.simulation.Streaming().log(8_000).split(0.4, seed=0)


@pytest.fixture(scope="session")
def posterior(split):
    return bb.rewards.Logistic().fit(split[0], seed=0)


@pytest.fixture(scope="session")
def crowded():
    """A report on 1,000 actions, of which the best few have awkward names, as has a column."""
    rng, rows = np.random.default_rng(0), 8_000
    labels = np.array([*AWKWARD, *(f"item {n}" for n in range(1_000 - len(AWKWARD)))], object)
    chances = np.r_[np.full(6, 0.05), np.full(994, 0.7 / 994)]
    action = rng.choice(1_000, rows, p=chances)
    log = bb.Log.from_arrays(
        context={"$<b>$": rng.choice(["$a$", "<i>"], rows)},
        action=labels[action],
        reward=rng.random(rows) < np.where(action < 6, 0.5, 0.05),
        propensity=chances[action],
        actions=labels,
    )
    train, test = log.split(0.2, seed=0)
    policy = bb.Greedy(bb.rewards.Logistic().fit(train, seed=0))
    return bb.report({AWKWARD[0]: policy, AWKWARD[2]: bb.Uniform(labels)}, test)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        if os.environ.get("CI"):
            pytest.fail("CI needs chromium on the PATH")
        pytest.skip("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in quiet)]
        yield playwright.chromium.launch(executable_path=program, args=flags)
