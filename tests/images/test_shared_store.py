from indexer.store.catalog.file_names import PrefixSearch, images_having
from tests.cluster.conftest import minio, postgres, shared  # noqa: F401
from tests.images.support import layers_of


def test_nodes_share_the_layers_that_they_have_read(shared, registry, shop):  # noqa: F811
    v1, v2 = (f"{registry.host}/shop/app:{tag}" for tag in ("v1", "v2"))
    shared.json("index", "--workers=1", f"docker://{v1}")
    with registry.recording() as requests:
        shared.node("second").json("index", "--workers=1", f"docker://{v2}")
    asked = " ".join(requests)
    assert [layer in asked for layer in layers_of(shop.layout, "v2")] == [False, False, True, True]
    base = shop.ids["base"]
    assert shared.ask(lambda store: images_having(store.catalog.database, [base])) == {
        base: [v1, v2]
    }
    tagged = shared.ask(
        lambda store: PrefixSearch(store.catalog.database, 10, with_copies=False).by_name("v2")
    )
    assert {build_id for build_id, _ in tagged} == {base, shop.ids["new"]}
