"""Exceptions: one exact operation, approved by a person and run at most once."""
