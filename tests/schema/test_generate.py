from random import Random

import pytest

from gateway.schema.cycles import Cycles
from gateway.schema.generate import generate
from gateway.schema.types import Record, children, reachable
from tests.support.generate import SEEDS, Schemas
from tests.support.offline import array, enum, parse, record


def test_values_repeat_with_their_seed_and_reach_the_edges():
    type_ = parse(array("int")).type
    values = [generate(type_, Random(seed)) for seed in range(300)]

    assert values == [generate(type_, Random(seed)) for seed in range(300)]
    assert set(map(len, values)) == {0, 1, 2}
    assert {-(2**31), 0, 2**31 - 1} <= {item for value in values for item in value}


@pytest.mark.parametrize("schema", [record(a="R"), record(a=[]), enum()])
def test_a_type_with_no_value_is_refused(schema):
    with pytest.raises(ValueError, match="no finite value"):
        generate(parse(schema).type, Random(0))


def test_a_type_that_multiplies_itself_ends():
    type_ = parse(record(**{f"f{i}": ["R", "int"] for i in range(20)})).type

    assert len(generate(type_, Random(0))) == 20


def test_cycles_are_those_that_a_plain_search_finds():
    for seed in SEEDS:
        random, cycles = Random(seed), Cycles()
        records = [t for t in reachable(parse(Schemas(random).record(6)).type) if isinstance(t, Record)]
        random.shuffle(records)

        assert list(map(cycles.holds_itself, records)) == [r in reachable(*children(r)) for r in records]
