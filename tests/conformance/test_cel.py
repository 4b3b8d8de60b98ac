import os

import pytest

from tests.conformance import cel_cases

# These expect a backslash that their literal does not contain; their string twins do not.
ERRATA = {
    "parse/bytes_literals/triple_single_quoted_unescaped_punctuation",
    "parse/bytes_literals/triple_double_quoted_unescaped_punctuation",
}


@pytest.mark.parametrize("typed", [True, False], ids=["checked", "unchecked"])
def test_cel_agrees_with_the_specification(typed):
    result = cel_cases.run(os.environ["CONFORMANCE_DATA"], typed=typed)

    assert result.total > 0
    assert [failure for failure in result.failures if failure.id not in ERRATA] == []
