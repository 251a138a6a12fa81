"""Speed against peer libraries. Run `python -m benchmarks --help`."""
