"""The ways to install chainslo, each used from a folder that is not the clone."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.server import Server

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
AGENT = """
import chainslo
chainslo.instrument()
with chainslo.chain("installed"), chainslo.step("only"):
    chainslo.record_model_call(model="gpt-4o-mini", input_tokens=1_000_000, output_tokens=0)
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    made = []

    def into_new_environment(requirement):
        made.append(folder := tmp_path_factory.mktemp("environment"))
        run(UV, "venv", "--python", sys.executable, folder)
        online = {**os.environ, "SSL_CERT_FILE": os.environ["CHAINSLO_TEST_AUTHORITIES"]}
        pins = ROOT / "requirements" / "dev.txt"
        run(UV, "pip", "install", "--python", folder, "--constraint", pins, requirement, env=online)
        return folder / "bin"

    yield into_new_environment
    for folder in made:
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def agent_side(install, wheel):
    return install(str(wheel))


def test_an_install_without_extras_brings_no_server_library_or_framework(agent_side):
    listed = json.loads(run(UV, "pip", "list", "--python", agent_side.parent, "--format", "json"))

    assert {package["name"] for package in listed} <= {
        *("chainslo", "opentelemetry-api", "opentelemetry-proto", "protobuf", "requests"),
        *("certifi", "charset-normalizer", "idna", "urllib3"),
        *("importlib-metadata", "typing-extensions", "wrapt", "zipp"),
    }


def test_server_commands_name_the_missing_extra(agent_side):
    result = subprocess.run([agent_side / "chainslo", "serve"], capture_output=True, text=True)

    assert (result.returncode, '".[server]"' in result.stderr) == (1, True)


def test_the_drill_needs_no_extra(agent_side, tmp_path):
    program = "import chainslo\nwith chainslo.chain('c'): chainslo.tool(name='t')(lambda: 1)()"
    command = [agent_side / "chainslo", "drill", "--yes", agent_side / "python", "-c", program]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "Survived 1 of 2.")


def test_a_wheel_serves_and_takes_spans_from_a_light_install(install, wheel, agent_side, tmp_path):
    server_side = install(f"{wheel}[server]")

    with closing(Server(tmp_path, command=[server_side / "chainslo"])) as server:
        server.start()
        environment = {"CHAINSLO_ENDPOINT": server.url, "TMPDIR": str(tmp_path)}
        run(
            agent_side / "chainslo",
            "run",
            "--",
            agent_side / "python",
            "-c",
            AGENT,
            env=environment,
        )

        [row] = server.wait_for_runs("installed")
        assert (row["outcome"], row["cost_usd"]) == ("completed", 0.15)
        assert "installed" in server.cli("report").stdout
        assert server.http.get(f"{server.url}/_dash-layout").is_success
