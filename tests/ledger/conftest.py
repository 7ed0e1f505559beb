import pytest

from support.ledgers import places_in


@pytest.fixture
def places(tmp_path):
    return places_in(tmp_path)
