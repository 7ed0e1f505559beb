"""Workspaces and their repositories."""
