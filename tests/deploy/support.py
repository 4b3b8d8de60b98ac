"""The tools that judge deploy/, and a gateway started as a manifest describes it."""

import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from gateway.cli.run import run as run_command
from gateway.cli.serving import http_access
from gateway.local.process import LOOPBACK, Child, Scratch, free_port
from gateway.local.toolchain import cached, conda_packages
from tests.support.rig import wait_for

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
TOKEN = "a-token-for-tests-long-enough"

_CONDA_TOOLS = ["kustomize 5.*", "prometheus >=2.34", "docker-compose >=2", "actionlint 1.*", "shellcheck"]
# These have no flag. Each test that sets them shows that they took effect.
_SECRET_VARIABLES = {f"GATEWAY_{name}{form}" for name in ("SECRET", "HTTP_TOKEN") for form in ("", "_FILE")}


def environment(**more):
    """Ours, without what would change a gateway or let it import the checkout."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GATEWAY_", "PYTHON"))}
    return kept | {name: str(value) for name, value in more.items()}


def run(*command, cwd=None, env=None, expect=0):
    """Return what the command printed: its errors too, if it is meant to fail."""
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(expect)


def tool(name):
    return conda_packages("deploy-tools", _CONDA_TOOLS, "the deployment tools") / "bin" / name


def promtool():
    """conda-forge's Prometheus leaves it out, so it is the machine's or Debian's."""
    return shutil.which("promtool") or cached("promtool", _unpack_promtool) / "promtool"


def _unpack_promtool(folder):
    assert shutil.which("apt-get"), "promtool is not on PATH: install it, from a release of Prometheus"
    with Scratch() as scratch:
        # With lists of its own, apt needs no root and changes nothing on the machine.
        (scratch / "lists" / "partial").mkdir(parents=True)
        private = ["-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
        run("apt-get", *private, "update")
        # Later releases of Debian give it a package of its own.
        package = "promtool" if run("apt-cache", *private, "pkgnames", "promtool") else "prometheus"
        run("apt-get", *private, "download", package, cwd=scratch)
        run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch / "files")
        shutil.move(scratch / "files/usr/bin/promtool", folder)


def get(url, **headers):
    """Return the status and the text. The status is 0 while nothing listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, headers=headers), timeout=10) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return 0, ""


def accepted_settings(arguments, variables, monkeypatch):
    """Return what the real `gateway run` makes of a container's command line and variables."""
    known = {parameter.envvar for parameter in run_command.params} | _SECRET_VARIABLES
    assert {name for name in variables if name.startswith("GATEWAY_")} <= known
    assert arguments[0] == run_command.name
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment(**variables))
        settings = run_command.make_context("run", list(arguments[1:])).params
        http_access(settings["listen"][0], [])
    return settings


@contextmanager
def running_gateway(arguments, variables, folder):
    """Give its URL. It listens on loopback, whatever the manifest says, and must write nothing."""
    listen, log, home = f"{LOOPBACK}:{free_port()}", folder / "gateway.log", folder / "home"
    home.mkdir()
    env = environment(**variables | {"GATEWAY_LISTEN": listen, "HOME": home})
    command = [sys.executable, "-m", "gateway", *arguments]
    with log.open("wb") as output, Child(command, output=output, env=env, cwd=home) as child:
        wait_for(lambda: not child.running or get(f"http://{listen}/readyz")[0] == 200, what=log.read_text)
        assert child.running, log.read_text()
        yield f"http://{listen}"
        assert child.stop() == 0
    assert not list(home.iterdir())
