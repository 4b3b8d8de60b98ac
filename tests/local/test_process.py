import socket
import subprocess
import sys
import time

import psutil
import pytest

from gateway.local.process import Child, Scratch, free_port


def python(source):
    return [sys.executable, "-u", "-c", source]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(("handler", "code"), [("lambda *_: exit(7)", 7), ("signal.SIG_IGN", -9)])
def test_stop_asks_first_and_then_kills(handler, code):
    source = f"import signal, time; signal.signal(signal.SIGTERM, {handler}); print(); time.sleep(60)"
    child = Child(python(source), output=subprocess.PIPE)
    child.process.stdout.readline()

    assert child.stop(timeout_s=1) == code
    assert child.stop() == code


def test_descendants_end_with_the_child():
    with Child(["/bin/sh", "-c", "sleep 60 & echo $!; wait"], output=subprocess.PIPE) as child:
        grandchild = psutil.Process(int(child.process.stdout.readline()))

    assert eventually(lambda: ended(grandchild))


def test_a_missing_command_leaves_no_guard(tmp_path):
    before = psutil.Process().children()
    with pytest.raises(FileNotFoundError):
        Child([tmp_path / "absent"])

    assert psutil.Process().children() == before


def test_nothing_outlives_a_killed_parent(tmp_path):
    folder = tmp_path / "a 'b' $HOME"
    folder.mkdir()
    source = "import time\nfrom gateway.local.broker import Broker\nwith Broker(): print(); time.sleep(60)"
    command = ["env", f"TMPDIR={folder}", *python(source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        descendants = psutil.Process(parent.pid).children(recursive=True)
        names, files = [each.name() for each in descendants], list(folder.iterdir())
        parent.kill()

    assert "java" in names
    assert files
    assert eventually(lambda: all(map(ended, descendants)))
    assert eventually(lambda: not any(folder.iterdir()))


def test_scratch_is_removed(tmp_path):
    with Scratch(tmp_path) as folder:
        (folder / "file").touch()

    assert list(tmp_path.iterdir()) == []


def test_a_free_port_is_given_once_and_can_be_served():
    ports = [free_port() for _ in range(500)]

    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()
