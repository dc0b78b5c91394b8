"""Bayesian contextual bandits: from a recommender's logs to a policy and a verdict.

Names are imported on first use, so a process that only serves a policy never loads PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
