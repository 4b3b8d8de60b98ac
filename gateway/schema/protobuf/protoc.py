"""Runs the compiler that grpcio-tools carries.

It gets a process of its own, because it reports errors on stderr and aborts on some input.
"""

import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc_tools
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from gateway.schema.model import SchemaError

TIMEOUT_S = 30

_PROGRAM = """
import os, sys
sys.path.append(sys.argv[1])
from grpc_tools._protoc_compiler import run_main
sys.exit(run_main([os.fsencode(argument) for argument in sys.argv[2:]]))
"""
_ERROR = re.compile(r"^(?:sources[/\\])?([^:\n]+):(\d+):(\d+): (?!warning:)(.*)", re.MULTILINE)


def compile_texts(
    root: str, texts: Mapping[str, str], compiled: Mapping[str, FileDescriptorProto]
) -> dict[str, FileDescriptorProto]:
    """Compile `texts`, whose names must be plain relative paths. They may import the `compiled` files.

    Raises SchemaError for a fault in a text, and OSError if the compiler could not do its work.
    """
    known = FileDescriptorSet(file=compiled.values()).SerializeToString()
    result = FileDescriptorSet.FromString(_run(root, tuple(texts.items()), known))
    return {file.name: file for file in result.file if file.name in texts}


@lru_cache(maxsize=256)
def _run(root: str, texts: tuple[tuple[str, str], ...], known: bytes) -> bytes:
    with TemporaryDirectory(prefix="gateway-protoc-") as temporary:
        folder = Path(temporary)
        (folder / "known").write_bytes(known)
        for name, text in texts:
            path = folder / "sources" / name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(text.encode())
            except (FileExistsError, NotADirectoryError):
                raise SchemaError(f"the import {name!r} clashes with the name of another") from None
        library = Path(grpc_tools.__file__).parent.parent
        command = [sys.executable, "-I", "-S", "-c", _PROGRAM, str(library), "protoc", "--proto_path=sources"]
        command += ["--descriptor_set_in=known", "--descriptor_set_out=result"]
        command += [f"sources/{name}" for name, _ in texts]
        try:
            ended = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the Protobuf compiler took over {TIMEOUT_S} s") from None
        if ended.returncode:
            raise _failure(ended.returncode, ended.stderr.decode(errors="replace"), root, dict(texts))
        return (folder / "result").read_bytes()


def _failure(status: int, output: str, root: str, texts: Mapping[str, str]) -> Exception:
    if found := _ERROR.search(output):
        name, line, column, message = found[1], int(found[2]), int(found[3]), found[4].strip()[:500]
        if name != root:
            return SchemaError(f"in the import {name!r}, line {line}: {message}")
        return SchemaError(message, line=line, column=_character_column(texts[root], line, column))
    for report in output.splitlines():
        name, _, message = report.removeprefix("sources/").partition(": ")
        if name in texts and not message.startswith("warning:"):
            return SchemaError(("" if name == root else f"in the import {name!r}: ") + message[:500])
    if -status in (signal.SIGABRT, signal.SIGSEGV):
        return SchemaError("the Protobuf compiler crashed on this schema; it may be nested too deeply")
    return OSError(f"the Protobuf compiler ended with status {status}: {output.strip()[-500:]}")


def _character_column(text: str, line: int, column: int) -> int:
    """The compiler counts bytes, and moves a tab to the next multiple of eight."""
    width = 0
    for index, character in enumerate("".join(text.split("\n")[line - 1 : line]), 1):
        if width >= column - 1:
            return index
        width += 8 - width % 8 if character == "\t" else len(character.encode())
    return column
