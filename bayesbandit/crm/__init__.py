"""Bayesian counterfactual risk minimisation: a policy learned from a log, with a guarantee."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
