"""Whether a change of policy lets readers learn more. Checking and running must agree on it."""

# What each policy lets readers learn. They have no one order: a key undoes `encrypt`, and nothing a mask.
_SHOWS = {
    "keep": {"value", "initial", "likeness", "value to key holders"},
    "mask": {"initial", "likeness"},
    "encrypt-deterministic": {"likeness", "value to key holders"},
    "encrypt": {"value to key holders"},
    "hash": {"likeness"},
}


def is_weaker(*, old: str, new: str) -> bool:
    """A policy from a later release counts as showing nothing, so that a rollback asks first."""
    (old_policy, *old_tags), (new_policy, *new_tags) = old.split(" "), new.split(" ")
    other_key_holders = bool(new_tags) and not set(old_tags) <= set(new_tags)
    return other_key_holders or not _SHOWS.get(new_policy, set()) <= _SHOWS.get(old_policy, set())
