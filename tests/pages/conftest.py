from types import SimpleNamespace

import pytest

from tests.pages.browser import open_browser
from tests.profiles.conftest import host  # noqa: F401
from tests.support import archives, tools
from tests.support.product import index, serving

MARKUP = "<img src=x onerror=alert(1)>"
# One line for each function, so that its number is known.
LONG_SOURCE = f"""template <class... T> struct Box {{}}; // {MARKUP}
template <int N> struct Deep {{ using type = Box<Deep<N>, typename Deep<N - 1>::type>; }};
template <> struct Deep<0> {{ using type = int; }};
template <class T> __attribute__((noinline)) int visit(T) {{ return 1; }}
int main() {{ return visit(Deep<100>::type()); }}
"""


@pytest.fixture(scope="session")
def shared_browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    # A token would otherwise still be there for the next test of the same server.
    shared_browser.driver.switch_to.default_content()
    shared_browser.driver.execute_script("if (location.host) sessionStorage.clear()")
    assert shared_browser.complaints() == []


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A server with two builds named `prog`, one in C++, a stripped one in a package, and junk."""
    tree = tmp_path_factory.mktemp("tree")
    old = tools.build_program(tree / "old")
    renamed = {name: text.replace("twice", "double_it") for name, text in tools.SOURCES.items()}
    new = tools.build_program(tree / "new", sources=renamed | {"x.c": "int x = 1;"})
    long = tools.build_program(tree / "long", "g++ -g", {"l.cc": LONG_SOURCE})
    long = long.rename(long.with_name(MARKUP))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    stripped, _ = tools.split_program(tools.build_program(elsewhere, "gcc -O1 -g"))
    archives.make_deb(tree / "shop_1.2_amd64.deb", {"usr/bin/till": stripped.read_bytes()}, "gz")
    (tree / "cut").write_bytes(old.read_bytes()[:999])
    data = tmp_path_factory.mktemp("data")
    index(data, tree, status=1)
    with serving(data, "--workers=1") as server:
        yield SimpleNamespace(
            server=server, url=server.url, old=old, new=new, long=long, stripped=stripped
        )
