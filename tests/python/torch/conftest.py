import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def shim_cache(tmp_path_factory):
    """Each shim is built once, and not in the home folder. Set the variable to keep them."""
    os.environ.setdefault("FOREBAY_CACHE_DIR", str(tmp_path_factory.mktemp("shims")))
