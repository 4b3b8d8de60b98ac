"""A data-contract gateway for Kafka."""
