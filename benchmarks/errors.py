"""How a benchmark refuses to report a figure."""


class BenchmarkError(Exception):
    """A tool failed or an answer was wrong, so the figure would mean nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise BenchmarkError(complaint)
