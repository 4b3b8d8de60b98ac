"""Avro: schemas, compatibility, and generated readers and writers."""
