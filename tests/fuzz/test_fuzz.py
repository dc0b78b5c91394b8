import pytest

from tests.fuzz.fuzz import TARGETS, attempt


@pytest.mark.parametrize(
    "target", [pytest.param(x, marks=[pytest.mark.slow] * (x == "custom")) for x in TARGETS]
)
def test_damaged_files_are_read_or_refused(target, tmp_path):
    outcomes = {attempt(target, tmp_path / "input", seed) for seed in range(100)}
    assert outcomes == {"read", "refused"}
