"""Running a migration: plan, rehearse, watch, verify, cut over, promote, retire and redrive."""
