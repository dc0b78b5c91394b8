"""Policies: one protocol, and a rule for the action probabilities in each file."""
