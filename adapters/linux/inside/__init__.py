"""Programs that run inside a sandbox, under `python -IS`. Each is one file, and imports next to nothing."""
