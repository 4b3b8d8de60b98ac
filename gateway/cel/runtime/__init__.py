"""What emitted code calls for the operations that are too long to write in line."""
