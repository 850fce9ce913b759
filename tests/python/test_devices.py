"""Properties and plug-ins."""

import subprocess

import pytest

import forebay
from tests.python.support import ROOT


def test_a_property_is_a_value_or_none():
    host = forebay.Device("host")
    properties = host.properties()
    assert properties["memory_bytes"] == host.memory().total_bytes
    assert properties["name"] == "Host memory"
    assert [properties[key] for key in ("warp_size", "grid_limits", "driver_version")] == [None] * 3


def test_a_plugin_built_against_the_packages_headers_serves_buffers(tmp_path):
    plugin = tmp_path / "libminimal.so"
    source = ROOT / "examples/minimal_plugin.c"
    flags = ["-shared", "-fPIC", f"-I{forebay.include_dir()}"]
    subprocess.run(["cc", *flags, source, "-o", plugin], check=True)
    assert forebay.load_plugin(plugin) == "minimal"
    with forebay.Buffer(forebay.Pool.default("minimal"), 1000):
        assert forebay.stats("minimal")["requested_bytes"] == 1000


def test_another_library_is_no_plugin():
    with pytest.raises(forebay.InvalidArgumentError, match="forebay_plugin_entry") as caught:
        forebay.load_plugin("libm.so.6")
    assert caught.value.status == forebay.Status.NOT_A_PLUGIN
