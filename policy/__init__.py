"""What is allowed. Pure: no clock, randomness or files."""
