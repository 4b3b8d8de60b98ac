"""JSONata's built-in functions, by what they can do with their arguments."""

# The result is new text, a number or a truth value, or a list of those.
SCALAR = frozenset(
    """string length substring substringBefore substringAfter uppercase lowercase trim pad contains split join
    replace base64encode base64decode encodeUrl encodeUrlComponent decodeUrl decodeUrlComponent number abs
    floor ceil round power sqrt formatNumber formatBase formatInteger parseInteger sum average boolean not
    exists count type keys error assert fromMillis toMillis""".split()  # noqa: SIM905
)
# The result can hold parts of the arguments as they are.
STRUCTURAL = frozenset(
    """append reverse merge map filter sift lookup sort distinct zip spread each single reduce match max
    min""".split()  # noqa: SIM905
)
BUILT_IN = SCALAR | STRUCTURAL
# A backfill must give what the live run gave, and `$eval` could call any of the others.
UNREPEATABLE = frozenset(["now", "millis", "random", "shuffle", "eval"])
