"""Everything that can be known about contracts with no broker and no secret."""
