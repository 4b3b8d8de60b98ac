import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.local.toolchain import SetupError, cached, inspect_java, run_tool


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_concurrent_callers_share_one_build(cache):
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: (cached("thing", build) / "file").read_text(), range(4)))

    assert texts == ["whole"] * 4
    assert builds == [cache / "thing"]


def test_a_broken_build_is_never_used(cache):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", interrupted)
    folder = cached("thing", lambda folder: (folder / "whole").touch())

    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


def test_an_unusable_cache_names_the_fix(cache):
    cache.touch()
    with pytest.raises(SetupError, match="set GATEWAY_CACHE"):
        cached("thing", print)


@pytest.mark.parametrize(("version", "usable"), [("1.8", False), ("11", False), ("17", True), ("25", True)])
def test_java_must_be_new_enough(tmp_path, version, usable):
    java = tmp_path / "java"
    settings = ("java.home = /jdk", f"java.specification.version = {version}", "java.runtime.version = x")
    java.write_text("#!/bin/sh\n" + "".join(f"echo '    {line}' >&2\n" for line in settings))
    java.chmod(0o755)

    assert (inspect_java(java) is not None) == usable


def test_a_failed_tool_shows_its_output():
    with pytest.raises(SetupError, match="could not fetch:\n  no route"):
        run_tool("fetch", ["/bin/sh", "-c", "echo no route >&2; exit 1"])
