"""The HTML report, the diagnostics in it, and each of its figures as a function."""

from bayesbandit.evaluation.plots import estimates as plot_estimates
from bayesbandit.evaluation.plots import lift as plot_lift
from bayesbandit.evaluation.plots import ranking as plot_ranking
from bayesbandit.evaluation.plots import weights as plot_weights
from bayesbandit.reporting.diagnosis import Diagnosis, diagnose
from bayesbandit.reporting.draws import (
    plot_importance,
    plot_loss,
    plot_parameters,
    plot_trace,
    summary,
)
from bayesbandit.reporting.page import Report, report
from bayesbandit.reporting.plots import (
    plot_calibration,
    plot_certificate,
    plot_exposure,
    plot_loo,
    plot_predictive,
    plot_rewards,
    plot_uncertainty,
)

__all__ = [
    "Diagnosis",
    "Report",
    "diagnose",
    "plot_calibration",
    "plot_certificate",
    "plot_estimates",
    "plot_exposure",
    "plot_importance",
    "plot_lift",
    "plot_loo",
    "plot_loss",
    "plot_parameters",
    "plot_predictive",
    "plot_ranking",
    "plot_rewards",
    "plot_trace",
    "plot_uncertainty",
    "plot_weights",
    "report",
    "summary",
]
