"""JSON Schema, drafts 4 to 2020-12: parsing, types, the codec and compatibility."""
