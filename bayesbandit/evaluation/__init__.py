"""Off-policy evaluation: estimators, intervals, overlap checks and the verdict."""

from bayesbandit.evaluation.comparison import Comparison, compare
from bayesbandit.evaluation.entry import evaluate
from bayesbandit.evaluation.intervals import Estimate
from bayesbandit.evaluation.overlap import Overlap
from bayesbandit.evaluation.result import Evaluation

__all__ = ["Comparison", "Estimate", "Evaluation", "Overlap", "compare", "evaluate"]
