"""A local Kafka broker and the demo."""
