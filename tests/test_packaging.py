"""lockpkg as users install it: outside the checkout, from a wheel or a git URL, with pip or `uv tool`."""

import os
import shutil
import subprocess

import pytest
from support import CHECKOUT
from uv import find_uv_bin

pytestmark = pytest.mark.long
UV = [find_uv_bin(), "--system-certs"]


def call(*command, cwd=None, **variables):
    variables = os.environ | {"PYTHONPATH": ""} | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """uv builds the wheel from the sdist, so that is tested too."""
    call(*UV, "build", "--out-dir", folder := tmp_path_factory.mktemp("dist"), CHECKOUT)
    return {"wheel": next(folder.glob("*.whl")), "git": f"git+{CHECKOUT.as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "uv tool"])
@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_the_installed_program_has_the_catalogue_and_runs_the_example(
    scratch, shared_home, sources, version, installer, source
):
    python = call(*UV, "python", "find", "--system", "--no-project", version, cwd=scratch).strip()
    if installer == "pip":
        call(python, "-m", "venv", scratch)
        call(scratch / "bin/pip", "install", sources[source])
    else:
        places = {"UV_TOOL_DIR": scratch / "tools", "UV_TOOL_BIN_DIR": scratch / "bin"}
        call(*UV, "tool", "install", "--python", python, sources[source], **places)
    program = scratch / "bin/lockpkg"
    plan = call(program, "install", "onnx-mlir", "--dry-run", "--offline", cwd=scratch, LOCKPKG_HOME=shared_home)
    assert "0bf230d4220660af8b2667506f8905df2f716bdf" in plan
    example = shutil.copytree(
        CHECKOUT / "examples/mlir-dialect", scratch / "example", ignore=shutil.ignore_patterns("build", ".lockpkg")
    )
    assert "FileCheck passed" in call(program, "run", "--", "./demo.sh", cwd=example, LOCKPKG_HOME=shared_home)
