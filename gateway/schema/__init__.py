"""The type model, and the schema formats that map onto it."""
