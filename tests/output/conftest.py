import pytest

from support.outputs import Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)
