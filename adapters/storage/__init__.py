"""What is kept on disk: settings, keys, the ledger and outputs."""
