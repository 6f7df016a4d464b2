from tests.symbolize.conftest import bench, workers  # noqa: F401
