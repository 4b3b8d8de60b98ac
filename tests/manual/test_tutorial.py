"""Types the tutorial into one shell, on real Kafka, and compares what is printed with the page."""

import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from gateway.local.process import Child, free_port
from tests.support.docs import ROOT, blocks
from tests.support.rig import wait_for

# The page shows these as refused, or with a dead letter.
FAILING = ("gateway try", "Refused to")


class Terminal:
    def __init__(self, folder, resources):
        self._screen = folder / "screen"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")}
        environment |= {name: os.environ[name] for name in ["GATEWAY_CACHE"] if name in os.environ}
        environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        reading, writing = os.pipe()
        with self._screen.open("ab") as screen:
            shell = ["bash", f"/dev/fd/{reading}"]
            resources.enter_context(
                Child(shell, output=screen, env=environment, cwd=folder, pass_fds=[reading])
            )
        os.close(reading)
        self._keyboard = resources.enter_context(os.fdopen(writing, "w"))
        self._start = 0

    def type(self, command):
        """Return the exit code."""
        self._start = len(self._screen.read_text())
        print(f'{command}\necho "[exit $?]"', file=self._keyboard, flush=True)
        ended = wait_for(
            lambda: re.search(r"\[exit (\d+)]", self._since_typing()),
            120,
            what=lambda: f"$ {command}\n{self.printed}",
        )
        return int(ended[1])

    def _since_typing(self):
        return self._screen.read_text()[self._start :]

    @property
    def printed(self):
        return re.sub(r"\[exit \d+]\n", "", self._since_typing())


def shows(expected, printed):
    """`...` is any lines if it stands alone, and otherwise any part of its line."""
    lines = [
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in expected.splitlines()
    ]
    return bool(re.fullmatch("".join(lines), printed))


def edit(path, diff):
    before, after = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other) for other in "+-"
    )
    text = path.read_text()
    assert before in text
    path.write_text(text.replace(before, after))


def run(terminal, command, expected, log):
    """Waits only where the page tells its reader to."""

    def starts():
        return log.read_text().count("contract_started") if log.exists() else 0

    started = starts()
    code = terminal.type(command)
    if command.endswith("&"):
        wait_for(
            lambda: shows(expected, terminal.printed), 600, what=lambda: f"$ {command}\n{terminal.printed}"
        )
    elif command.startswith("cp ") and started:
        wait_for(lambda: starts() > started, what=log.read_text)
    elif command == "gateway migrate status" and not shows(expected, terminal.printed):
        wait_for(
            lambda: terminal.type(command) == 0 and shows(expected, terminal.printed),
            what=lambda: terminal.printed,
        )
    assert shows(expected, terminal.printed), f"$ {command}\n{terminal.printed}"
    assert code == any(mark in command + expected for mark in FAILING), command


def test_the_tutorial_does_what_it_shows(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    ports = {"9092": str(free_port()), "8081": str(free_port())}
    page = re.sub("|".join(ports), lambda port: ports[port[0]], page)
    log = tmp_path / "gateway.log"
    with ExitStack() as resources:
        terminal = Terminal(tmp_path, resources)
        for language, text in blocks(page):
            if language == "diff":
                edit(tmp_path / "contracts/rides/contract.yaml", text)
            elif language == "sh":
                assert terminal.type(text) == 0, terminal.printed
            else:
                for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                    run(terminal, *step.split("\n", 1), log)

    assert terminal.printed == "Kafka stopped.\n"
    assert "@example.com" not in (tmp_path / "screen").read_text() + log.read_text()


@pytest.mark.parametrize(
    ("expected", "printed", "matches"),
    [
        ("a ... d\n", "a b c d\n", True),
        ("a ... d\n", "a b\nc d\n", False),
        ("...\nc\n...\n", "a\nb\nc\n", True),
        ("a\n", "a\nb\n", False),
        ("", "Traceback\n", False),
    ],
)
def test_only_dots_leave_anything_out(expected, printed, matches):
    assert shows(expected, printed) == matches
