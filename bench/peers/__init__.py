"""The reference job, written without the gateway. Each peer's one argument is a job file."""
