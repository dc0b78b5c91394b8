"""Posteriors, and the engines that fit and update them."""
