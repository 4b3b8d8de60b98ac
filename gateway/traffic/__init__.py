"""What `gateway produce` and `gateway tail` do."""
