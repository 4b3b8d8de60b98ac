"""From YAML to a checked, immutable contract."""
