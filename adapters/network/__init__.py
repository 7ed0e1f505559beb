"""The one way out of a sandbox's network."""
