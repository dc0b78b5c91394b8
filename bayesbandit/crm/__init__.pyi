from .certificate import Certificate as Certificate
from .learner import BayesianCRM as BayesianCRM
from .logger import estimate_propensities as estimate_propensities
from .policy import MixedLogitPolicy as MixedLogitPolicy
