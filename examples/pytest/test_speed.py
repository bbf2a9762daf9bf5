import json

import pytest


@pytest.fixture
def document(size):
    return json.dumps(list(range(size)))


@pytest.mark.parametrize("size", [10, 1000])
def test_parse(benchmark, document, size):
    assert len(benchmark(json.loads, document)) == size
