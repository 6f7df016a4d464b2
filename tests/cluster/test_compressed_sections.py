"""A new node fetches only a part of a blob whose DWARF is compressed."""

import pytest

from tests.cluster.support import functions
from tests.promises import formats
from tests.support import large_dwarf, tools
from tests.support.meter import metered


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compressed")
    objects = large_dwarf.build_objects(directory)
    tools.shell(f"gcc -Wl,--build-id -gz {objects} -o prog", directory)
    return directory / "prog"


def look_up(node, minio, program):
    """The bytes that came from the bucket, and the names of the page indexes among them."""
    with metered(minio.port) as meter, node.serving(AWS_ENDPOINT_URL=meter.url) as server:
        module = server.symbolize(tools.build_id(program), [tools.address_of(program, "leaf")])
        assert functions(module) == ["twice", "leaf"]
        return sum(meter.received), {line[4:] for line in meter.requests if "-pages" in line}


def test_the_index_comes_with_the_blob(shared, minio, program):
    shared.run("index", program)
    fetched, indexes = look_up(shared.node("second"), minio, program)
    assert fetched < len(shared.stored(program.read_bytes())) / 2 and not indexes


def test_one_node_makes_the_index_of_a_released_blob_for_all(shared, minio, program):
    shared.run("index", program)
    shared.overwrite(program.read_bytes(), blob := formats.blob(program.read_bytes()))
    assert look_up(shared.node("second"), minio, program)[0] > len(blob) * 0.9
    fetched, indexes = look_up(shared.node("third"), minio, program)
    assert fetched < len(blob) / 2 and len(indexes) == 2
    for index in indexes:
        minio.curl(f"s3:/{index}", "-X", "PUT", "-d", "damaged")
    assert look_up(shared.node("fourth"), minio, program)[0] > len(blob) * 0.9
    assert look_up(shared.node("fifth"), minio, program)[0] < len(blob) / 2
