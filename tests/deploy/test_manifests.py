"""The compose file and the Kubernetes manifests say only what symserver understands."""

import re

import pytest

from symserver.cli.main import COMMANDS
from symserver.settings import DECLARATIONS
from tests.deploy.conftest import DEPLOY
from tests.support.product import serving


@pytest.fixture(scope="module")
def text():
    return "\n".join(path.read_text() for path in DEPLOY.rglob("*.yaml"))


def test_settings_and_commands(text):
    settings = re.findall(r"(?m)^[ -]*SYMSERVER_(\w+)[=:] ?(\S+)", text)
    assert {"CATALOG", "BLOBS"} <= {name for name, _ in settings}
    for name, value in settings:
        assert DECLARATIONS[name.lower()].parse(value)
    commands = set(re.findall(r"(?:args: \[|command: \[(?=\w+, /srv))(\w+)", text))
    assert commands == {"serve", "index"} < COMMANDS.keys()


def test_probes_need_no_token(text, tmp_path):
    paths = re.findall(r"httpGet: \{ path: (\S+),", text)
    with serving(tmp_path, "--workers=1", env={"SYMSERVER_REQUIRE_READ_TOKEN": "true"}) as server:
        assert [server.get(path).status for path in paths] == [200, 200]
