"""A reward model of your own, written in PyMC."""

from bayesbandit.rewards.custom.contract import check_model
from bayesbandit.rewards.custom.data import ModelData
from bayesbandit.rewards.custom.model import Custom

__all__ = ["Custom", "ModelData", "check_model"]
