"""The schema registry: the embedded one, and clients for others."""
