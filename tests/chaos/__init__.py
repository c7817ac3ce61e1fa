"""Real workers on a real server, under a stream of faults. `python -m tests.chaos --help`."""
