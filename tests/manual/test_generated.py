"""The pages of flags and settings say what the code says."""

import pytest

from symserver.settings import DECLARATIONS
from tests.manual.generate import COMMAND, PAGES, ROOT, settings_page


@pytest.mark.parametrize("page", PAGES)
def test_the_page_is_up_to_date(page):
    assert (ROOT / page).read_text("utf-8") == PAGES[page](), f"run `{COMMAND}`"


def test_every_setting_has_one_row_with_its_help():
    rows = settings_page().splitlines()
    for name, declared in DECLARATIONS.items():
        [row] = (row for row in rows if row.startswith(f"| `{name}`<br>"))
        assert declared.help in row
