"""Quicker routes for the JSON and Protobuf records that are written in the usual way."""
