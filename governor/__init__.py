"""Run programs in an attested, corroborated sandbox."""
