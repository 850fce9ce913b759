"""The package as pip lays it out, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import forebay


@pytest.fixture(scope="module")
def package(pytestconfig, build_dir, tmp_path_factory):
    """Unless pip has installed it, this repeats what scikit-build-core does after compiling."""
    source = Path(forebay.__file__).parent
    if pytestconfig.getoption("--installed"):
        return source
    if not (build_dir / "cmake_install.cmake").exists():
        pytest.skip("there is no CMake build to install from")
    package = shutil.copytree(source, tmp_path_factory.mktemp("site") / "forebay")
    for component in "Unspecified", "python":
        command = ["cmake", "--install", build_dir, "--prefix", package, "--component", component]
        subprocess.run(command, check=True, capture_output=True)
    if (package / "lib64").exists():
        pytest.skip("this build installs to lib64, and pip's installs to lib")
    return package


@pytest.fixture
def env(package):
    return {"PYTHONPATH": str(package.parent), "FOREBAY_LIBRARY": "", "LD_LIBRARY_PATH": ""}


def test_it_loads_its_own_libraries_once(package, env, run_python):
    program = """
        import forebay
        forebay.Buffer(forebay.Pool.default("host"), 100)
        paths = {line.split()[-1] for line in open("/proc/self/maps") if "libforebay" in line}
        print(*sorted(paths), forebay.include_dir(), sep="\\n")
    """
    names = "lib/libforebay.so.0", "lib/libforebay_python.so", "include"
    expected = [str((package / name).resolve()) for name in names]
    assert run_python(program, env=env).stdout.splitlines() == expected
    assert (package / "py.typed").exists()


def test_the_command_gets_its_arguments_and_gives_its_status(env, run_python):
    program = "from forebay._command import main; main()"
    assert "host:0" in json.dumps(
        json.loads(run_python(program, "devices", "--json", env=env).stdout)
    )
    result = run_python(program, "replay", "no such; file", env=env, check=False)
    assert result.returncode != 0
    assert "no such; file" in result.stderr


def test_the_command_runs_a_program_under_the_packages_own_interposer(package, env, run_python):
    program = "from forebay._command import main; main()"
    inner = "bytearray(8 << 20); print(open('/proc/self/maps').read())"
    result = run_python(program, "run", "--host", sys.executable, "-c", inner, env=env)
    paths = {Path(line.split()[-1]) for line in result.stdout.splitlines() if "libforebay" in line}
    assert {path.parent for path in paths} == {(package / "lib").resolve()}
    assert "libforebay_interposer_host.so" in {path.name for path in paths}


@pytest.mark.parametrize("locale", ["", "C", "C.UTF-8"])
def test_the_command_leaves_a_programs_locale_alone(locale, env, run_python):
    program = "from forebay._command import main; main()"
    env |= {"LANG": "C", "LC_ALL": "", "LC_CTYPE": locale}
    result = run_python(program, "run", "printenv", "LC_CTYPE", env=env)
    assert result.stdout == locale + "\n"


def test_a_c_program_builds_against_it(package, tmp_path):
    library, program = package / "lib/libforebay.so.0", tmp_path / "program"
    source = (
        "#include <forebay/forebay.h>\n#include <stdio.h>\nint main() { puts(forebay_version()); }"
    )
    flags = [f"-I{package}/include", library, f"-Wl,-rpath,{library.parent}", "-o", program]
    subprocess.run(
        [os.getenv("CC", "cc"), "-xc", "-", "-xnone", *flags], input=source, text=True, check=True
    )
    assert subprocess.check_output(program, text=True) == forebay.version() + "\n"
