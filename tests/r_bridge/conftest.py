import pytest

from tests.r_bridge.support import need


@pytest.fixture(scope="session")
def r():
    need()
