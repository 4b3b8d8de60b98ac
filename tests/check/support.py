"""Runs the command line in this process."""

import json
import subprocess
from pathlib import Path

from click.testing import CliRunner

from gateway.cli import main

ROOT = Path(__file__).parents[2]
ORDERS = ROOT / "contracts" / "orders"


def gateway(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def findings(folder, *flags, severity="error"):
    done = gateway("check", folder, *flags, "--format", "json")
    found = json.loads(done.stdout)["findings"]
    assert bool(done.exit_code) == any(each["severity"] == "error" for each in found)
    return [each for each in found if each["severity"] == severity and each["code"] != "unused-policy"]


def codes(folder, *flags, severity="error"):
    return sorted(each["code"] for each in findings(folder, *flags, severity=severity))


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def commit(folder):
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "--message=change")
