import pytest

import bayesbandit as bb
from tests.custom import cases


@pytest.fixture(scope="session")
def fitted():
    """NUTS on 200 rows. Tests copy it before they update it."""
    return bb.rewards.Custom(cases.build).fit(cases.log(200), seed=0)
