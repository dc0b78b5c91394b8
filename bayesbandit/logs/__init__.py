"""Logs, their context and the encoder that turns it into numbers, and the file readers."""
