"""The command line of the trusted side."""
