"""A node's extra processes hear of its own writes sooner than their next poll would tell them."""

from tests.cluster.support import Place
from tests.processes.support import answers_of, serving


def test_the_very_next_request_sees_an_upload_or_a_deletion(postgres, sample, tmp_path):
    place = Place(tmp_path / "data", postgres.new_catalog())
    token, path = place.token(), f"/buildid/{sample.build_id}"
    with serving(place.data, *place.flags()) as (_, writer, client_of_extra):
        reader, before = client_of_extra(), writer.metrics()
        assert reader.ask("GET", f"{path}/debuginfo").status == 404
        for _ in range(3):
            assert writer.ask("PUT", "/upload/p", sample.full.read_bytes(), token).status == 200
            assert reader.ask("GET", f"{path}/debuginfo").status == 200
            assert writer.ask("DELETE", path, None, token).status == 204
            assert reader.ask("GET", f"{path}/debuginfo").status == 404
        assert (writer.metrics() - before)[answers_of(1)] == 7
