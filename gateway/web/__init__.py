"""The gateway's own HTTP endpoints."""
