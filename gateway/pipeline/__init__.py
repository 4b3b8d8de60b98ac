"""A contract compiled into a function from a record to its outcomes."""
