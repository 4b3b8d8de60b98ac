"""JSONata migrations: a library evaluates them, and this package keeps them exact and traceable."""
