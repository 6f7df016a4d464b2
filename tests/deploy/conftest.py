from pathlib import Path

import pytest

from tests.support.tools import build_program

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("program"))
