"""Faults on a real Kafka under load. docs/faults.md describes the method."""
