"""A program that was written against a release keeps working: the interface only grows."""

import pytest

from tests.promises import interface


def test_all_that_was_released_is_still_there(tmp_path):
    recorded = interface.recorded()
    kinds = {"command", "metric", "output", "python", "route", "setting", "variable"}
    assert {item.split()[0] for item in recorded} == kinds
    broken = interface.breaches(recorded, interface.current(tmp_path))
    assert not broken, "\n".join(["Programs written against a release rely on these:", *broken])


@pytest.mark.parametrize(
    ("removed", "added", "expected"),
    [
        (["f a="], [], ["gone: f a="]),
        ([], ["f b=", "f b=: required"], ["new: f b=: required"]),
        (["f a=: required"], ["f b=", "g", "g a=", "g a=: required"], []),
    ],
)
def test_only_losses_and_new_duties_are_breaches(removed, added, expected):
    old = {"f", "f a=", "f a=: required"}
    assert interface.breaches(old, old - set(removed) | set(added)) == expected
