import pytest

from tests.elfutils.support import Copies
from tests.support import tools


@pytest.fixture(scope="session")
def copies(tmp_path_factory):
    return Copies(tools.build_program(tmp_path_factory.mktemp("program")))
