import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def assert_same():
    """Asserts that two logs hold the same rows and facts."""

    def check(first, second):
        assert first.actions == second.actions
        assert first.reward_range == second.reward_range
        assert first.estimated_propensities == second.estimated_propensities
        for name in ("action", "reward", "propensity", "weight", "available", "user", "time"):
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name), name)
        np.testing.assert_array_equal(first.logging_probabilities, second.logging_probabilities)
        for name in ("context", "action_features"):
            ours, theirs = getattr(first, name), getattr(second, name)
            assert (ours is None) == (theirs is None)
            if ours is not None:
                assert ours.numeric == theirs.numeric
                frames = (table.to_frame().astype(object) for table in (ours, theirs))
                pd.testing.assert_frame_equal(*frames, check_exact=True)

    return check
