"""An invented streaming service, which puts one title at the top of each visitor's home page."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesbandit.errors import refuse_rows
from bayesbandit.logs.context import Category, Context
from bayesbandit.logs.encoder import Encoder
from bayesbandit.logs.labels import Labels
from bayesbandit.policies.policy import Policy
from bayesbandit.policies.softmax import SoftmaxPolicy
from bayesbandit.simulation.bandit import Bandit
from bayesbandit.simulation.seeds import stream

# Each genre's pull, in log odds, on a visitor 15 years older and on a late evening.
GENRES = {
    "animation": (-0.55, -0.4),
    "comedy": (-0.15, 0.0),
    "documentary": (0.5, -0.2),
    "drama": (0.3, 0.1),
    "sci-fi": (-0.3, 0.2),
    "thriller": (0.0, 0.4),
}
# Titles and their lengths in minutes, cycling through the genres. The last six are the new ones.
TITLES = {
    "Pip and the Paper Whale": 24,
    "Landlords Anonymous": 22,
    "The Salt Roads of Uvar": 52,
    "A Winter in Halloway": 118,
    "Orbit of Glass": 48,
    "The Ninth Ferry": 104,
    "Moss Knights": 88,
    "My Uncle the Mayor": 96,
    "Beekeepers of the North": 84,
    "The Orchard Sisters": 55,
    "Signal from Tethys": 126,
    "Cold Ledger": 50,
    "Juniper Robot Club": 22,
    "Second-Best Man Again": 101,
    "How Bridges Sleep": 30,
    "Letters to Marisol": 109,
    "The Last Terraformer": 112,
    "No Exit at Varna Street": 45,
    "The Lantern Otters": 92,
    "Office Plants": 25,
    "Deep Kelp": 47,
    "Low Tide Hotel": 44,
    "Clockwork Colony": 42,
    "The Quiet Witness Box": 98,
    "Captain Turnip": 26,
    "Wedding at Gate Twelve": 94,
    "A Year of Glaciers": 58,
    "The Piano Movers": 115,
    "Echoes of Europa Nine": 51,
    "Midnight Audit": 107,
}
# Shares of visits. The last three countries are the new ones.
COUNTRIES = {"US": 5, "BR": 3, "DE": 2, "IN": 3, "JP": 2, "KR": 2, "NG": 2, "PL": 2}
DEVICES = {"tv": 5, "phone": 3, "laptop": 2}
OLD_TITLES, OLD_COUNTRIES = 24, 5
GENRE = np.arange(len(TITLES)) % len(GENRES)
LENGTH = np.array(list(TITLES.values()), dtype=np.float64)
WATCHED = 0.6  # The mean share of a title that a play lasts.


class Tastes(NamedTuple):
    """Terms of the log odds of a play, with titles on the last axis."""

    appeal: np.ndarray
    by_country: np.ndarray
    by_device: np.ndarray
    by_age: np.ndarray
    by_evening: np.ndarray


@dataclass(frozen=True)
class Streaming(Bandit):
    """24 titles in six genres, shown to visitors with a country, device, age and hour.

    About one visit in ten ends in a play under `logger`, which favours what is popular and knows
    little of who likes what.

    Parameters
    ----------
    seed
        Draws the titles' appeal and each country's tastes.
    reward
        "play" is 0 or 1. "minutes" is the time streamed, which is 0 without a play.
    new_titles, new_countries
        Up to 6 and 3: the same service after a launch. Everything older is worth what it was.
    drift
        The number of rounds over which appeal and national tastes turn into unrelated ones.

    >>> world = Streaming(seed=0)
    >>> world.log(1_000).to_frame().columns.tolist()
    ['action', 'reward', 'propensity', 'country', 'device', 'age', 'hour']
    >>> round(world.value(world.logger), 2)
    0.1
    """

    seed: int = 0
    reward: Literal["play", "minutes"] = "play"
    new_titles: int = 0
    new_countries: int = 0
    drift: float | None = None

    def __post_init__(self) -> None:
        if self.reward not in ("play", "minutes"):
            raise ValueError(f"`reward` is 'play' or 'minutes', not {self.reward!r}.")
        titles, countries = len(TITLES) - OLD_TITLES, len(COUNTRIES) - OLD_COUNTRIES
        if self.new_titles not in range(titles + 1):
            raise ValueError(f"`new_titles` runs from 0 to {titles}, not {self.new_titles!r}.")
        if self.new_countries not in range(countries + 1):
            raise ValueError(
                f"`new_countries` runs from 0 to {countries}, not {self.new_countries!r}."
            )
        if self.drift is not None and not self.drift > 0:
            raise ValueError(f"`drift` must be a positive number of rounds, not {self.drift!r}.")

    @cached_property
    def actions(self) -> Labels:
        return Labels(list(TITLES)[: OLD_TITLES + self.new_titles])

    @property
    def action_features(self) -> pd.DataFrame:
        """Each title's genre, and its length in minutes."""
        table = {"genre": np.array(list(GENRES))[GENRE], "length": LENGTH}
        return pd.DataFrame(table, pd.Index(TITLES, name="title")).head(len(self.actions))

    @property
    def reward_range(self) -> tuple[float, float]:
        return (0, 1 if self.reward == "play" else LENGTH.max())

    @cached_property
    def logger(self) -> Policy:
        """A softmax of popularity, which is part appeal and part luck, and a little of age."""
        tastes, count = self._tastes[0], len(self.actions)
        popularity = tastes.appeal + stream(self.seed, "popularity").normal(0, 0.55, len(TITLES))
        popularity[OLD_TITLES:] = popularity[:OLD_TITLES].min()
        encoder = Encoder.fit(Streaming()._visitors(1_000, 0))
        weights = np.zeros((encoder.width, len(TITLES)))
        weights[encoder.features.index("age")] = slope = 0.3 * tastes.by_age / 15
        bias = popularity - 40 * slope
        return SoftmaxPolicy(weights[:, :count], bias[:count], self.actions, encoder)

    def _contexts(self, rows: int, rng: np.random.Generator) -> Context:
        def category(shares: dict[str, int], count: int) -> Category:
            weights = np.array(list(shares.values())[:count])
            codes = rng.choice(count, rows, p=weights / weights.sum())
            return Category(codes.astype(np.int32), tuple(shares)[:count])

        categories = {
            "country": category(COUNTRIES, OLD_COUNTRIES + self.new_countries),
            "device": category(DEVICES, len(DEVICES)),
        }
        age = np.round(16 + 64 * rng.beta(2, 3.3, rows))
        hour = np.floor(24 * rng.beta(3.5, 1.4, rows))
        return Context((*categories, "age", "hour"), np.column_stack([age, hour]), categories)

    def _expected(self, context: Context, time: np.ndarray) -> np.ndarray:
        country, device = _codes(context, "country", COUNTRIES), _codes(context, "device", DEVICES)
        age, hour = context.numbers.T[..., None]
        now, later = self._tastes
        odds = (now.appeal + now.by_country)[country]
        if self.drift is not None:
            turn = np.pi / 2 * time[:, None] / self.drift
            odds = np.cos(turn) * odds + np.sin(turn) * (later.appeal + later.by_country)[country]
        odds += now.by_device[device] + now.by_age * (age - 40) / 15
        odds += now.by_evening * np.cos((hour - 22) * np.pi / 12)
        plays = 1 / (1 + np.exp(2.55 - odds))
        expected = plays if self.reward == "play" else plays * WATCHED * LENGTH
        return expected[:, : len(self.actions)]

    def _rewards(
        self, expected: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        if self.reward == "play":
            return super()._rewards(expected, action, rng)
        length = np.broadcast_to(LENGTH[action], expected.shape)
        minutes = super()._rewards(expected / (WATCHED * length), action, rng)
        played = minutes > 0
        minutes[played] = length[played] * rng.beta(3 * WATCHED, 3 - 3 * WATCHED, played.sum())
        return minutes

    @cached_property
    def _tastes(self) -> list[Tastes]:
        """Today's tastes, and those that they drift towards."""
        rng, titles = stream(self.seed, "tastes"), len(TITLES)
        by_age, by_evening = np.array(list(GENRES.values()))[GENRE].T
        long = np.log(LENGTH / 60)

        def draw() -> Tastes:
            appeal = rng.normal(0, 0.3, titles)
            national = rng.normal(0, 0.45, (len(COUNTRIES), len(GENRES)))
            national -= national.mean(1, keepdims=True)
            by_country = national[:, GENRE] + rng.normal(0, 0.15, (len(COUNTRIES), titles))
            by_device = np.outer([0.35, -0.6, 0], long) + np.array([[0.15], [-0.2], [0]])
            centred = appeal - appeal[:OLD_TITLES].mean()
            return Tastes(centred, by_country, by_device, by_age, by_evening)

        return [draw(), draw()]


def _codes(context: Context, name: str, known: dict[str, int]) -> np.ndarray:
    codes, levels = context.categories[name]
    places = np.append(Labels(known).positions(levels), -1)[codes]
    refuse_rows(places < 0, name, "is unknown to this world", f"Use one of {list(known)}.")
    return places
