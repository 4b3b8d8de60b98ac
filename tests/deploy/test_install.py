"""The package outside the checkout: from a wheel, as the Dockerfile does it, and from a git URL."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gateway.local.toolchain import cache_folder
from tests.check.support import git
from tests.deploy.support import DEPLOY, ROOT, environment, run, tool
from tests.support.rig import ORDERS

WORKFLOW = DEPLOY / "github/contracts.yml"

wheel_tests, git_tests = pytest.mark.xdist_group("deploy-wheel"), pytest.mark.xdist_group("deploy-git")


def with_python(**more):
    """Our `python` and its pip stand for the image's and the runner's. No step installs into it."""
    return environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", **more)


def assert_has_its_files(prefix):
    (package,) = prefix.glob("lib/*/site-packages/gateway")
    for source, name in ((ORDERS, "local/contracts/orders"), (ROOT / "gateway/web/static", "web/static")):
        assert {each.name for each in (package / name).iterdir()} == {each.name for each in source.iterdir()}


def assert_demo_runs(prefix, folder):
    env = environment(GATEWAY_CACHE=cache_folder())
    assert "= 1,200 sent" in run(prefix / "bin/gateway", "demo", cwd=folder, env=env)


def instructions():
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(r"^([A-Z]+) (.*)$", text, re.MULTILINE)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Carry out the build stage in a folder, and return the part that the last stage takes."""
    root = tmp_path_factory.mktemp("image")
    env, work = with_python(), None
    admitted = re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for instruction, rest in instructions():
        words = rest.split()
        if instruction == "WORKDIR":
            work = root / rest.lstrip("/")
            work.mkdir()
        elif instruction == "ENV":
            env |= dict(each.split("=") for each in words)
        elif instruction == "RUN":
            run("sh", "-c", rest.replace("/opt/", f"{root}/opt/"), cwd=work, env=env)
        elif instruction == "COPY" and words[0] == "--from=build":
            # A virtual environment holds its own path.
            assert words[1] == words[2]
            shutil.rmtree(work)
            return root / words[1].lstrip("/")
        elif instruction == "COPY":
            for source in words[:-1]:
                assert source in admitted
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, work / words[-1])
    pytest.fail("the last stage takes nothing from the first")


@wheel_tests
def test_the_dockerfiles_steps_install_a_gateway_that_takes_its_command(image):
    last = dict(instructions())
    (program,), (command, _folder) = json.loads(last["ENTRYPOINT"]), json.loads(last["CMD"])

    assert "--bootstrap" in run(image / "bin" / program, command, "--help", cwd=image, env=environment())
    assert re.fullmatch(r"[1-9]\d*:\d+", last["USER"])
    assert_has_its_files(image)


@wheel_tests
def test_the_demo_runs_from_the_wheel(image, tmp_path):
    assert_demo_runs(image, tmp_path)


def script_of(name):
    steps = YAML(typ="safe").load(WORKFLOW)["jobs"]["check"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == name]
    return "bash", "-e", "-c", script


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """Install with the workflow's own step, from a repository that has what a commit of this tree would."""
    folder = tmp_path_factory.mktemp("runner")
    git(folder, "init", "--bare", "source.git")
    elsewhere = ("--git-dir", folder / "source.git", "--work-tree", ROOT)
    git(ROOT, *elsewhere, "add", ".")
    git(ROOT, *elsewhere, "commit", "--message", "The gateway")
    source = f"git+{(folder / 'source.git').as_uri()}"
    # pyproject.toml still decides what is installed. The pins keep a new release from failing this test.
    pins = ROOT / "requirements.txt"
    env = with_python(RUNNER_TEMP=folder, SOURCE=source, PIP_CONSTRAINT=pins)
    run(*script_of("Install the gateway"), cwd=folder, env=env)
    return folder


@git_tests
def test_the_demo_runs_from_a_git_url(runner, tmp_path):
    assert_has_its_files(runner / "gateway")
    assert_demo_runs(runner / "gateway", tmp_path)


@git_tests
def test_the_workflow_annotates_a_pull_request_that_breaks_a_schema(runner, tmp_path):
    schema = shutil.copytree(ORDERS, tmp_path / "contracts/orders") / "v1.avsc"
    git(tmp_path, "init", "--initial-branch", "main")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "--message", "Add orders")
    git(tmp_path, "switch", "--create", "change")
    document = json.loads(schema.read_text())
    document["fields"] = [each for each in document["fields"] if each["name"] != "created_at"]
    document["fields"].append(
        {"name": "created_at", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    )
    schema.write_text(json.dumps(document))
    git(tmp_path, "commit", "--all", "--message", "Count in microseconds")
    git(tmp_path, "commit", "--allow-empty", "--message", "A later commit")
    git(tmp_path, "switch", "--detach", "main")
    git(tmp_path, "merge", "--no-ff", "--no-edit", "change")
    (baseline,) = re.findall(r"BASELINE: .*'(.*)'", WORKFLOW.read_text())
    env = environment(RUNNER_TEMP=runner, GITHUB_WORKSPACE=tmp_path, BASELINE=baseline)

    printed = run(*script_of("Check the contracts"), cwd=tmp_path, env=env, expect=1)

    assert re.search(
        r"^::error file=contracts/orders/v1.avsc,.*title=changed-meaning::", printed, re.MULTILINE
    )


def test_actionlint_accepts_the_workflow_and_no_expression_reaches_a_shell():
    run(tool("actionlint"), "-shellcheck", tool("shellcheck"), WORKFLOW)

    steps = YAML(typ="safe").load(WORKFLOW)["jobs"]["check"]["steps"]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert steps[0]["with"]["fetch-depth"] == 0
    assert "CONTRACT_GATEWAY_SOURCE" in run(*script_of("Install the gateway"), env=environment(), expect=1)
