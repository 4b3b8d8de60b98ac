"""Benchmarks of the gateway beside its peers, on a real Kafka. Run `python -m bench --help`."""
