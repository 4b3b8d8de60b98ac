"""A baseline in git, read without touching the working tree."""

import errno
import os
import subprocess
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from gateway.check.baseline import BaselineUnavailable
from gateway.check.changes import FolderBaseline, reread
from gateway.check.compatibility import Revision, comparable_schema
from gateway.check.envelope import event_pairs
from gateway.contract.load import FILE_NAMES, Reading, read_contract
from gateway.contract.model import Version
from gateway.contract.schema_files import schema_paths

_DEEPEN = "fetch the whole history: `git fetch --unshallow`, or `fetch-depth: 0` in GitHub Actions"


class Repository:
    """The repository that holds a path. Its calls raise BaselineUnavailable."""

    def __init__(self, inside: Path) -> None:
        self.root = inside if inside.is_dir() else inside.parent
        self.root = Path(self._git("rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
        self._objects: subprocess.Popen[bytes] | None = None
        self.contract_files = cache(self._contract_files)

    def _git(self, *arguments: str, may_fail: bool = False) -> str:
        command = ["git", "--literal-pathspecs", "-C", str(self.root), *arguments]
        try:
            done = subprocess.run(command, capture_output=True, check=False)
        except OSError as error:
            raise BaselineUnavailable(f"git does not run: {error.strerror}", "install git") from None
        if done.returncode and not may_fail:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise BaselineUnavailable(f"git: {said}", "name a git ref, or a folder that exists")
        return "" if done.returncode else os.fsdecode(done.stdout)

    def commit(self, ref: str) -> str | None:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return self._git(*asked, may_fail=True).strip() or None

    def _name(self, path: Path) -> str:
        # Only the folder is resolved: a link's target may have been another one then.
        return Path(os.path.relpath(path.parent.resolve() / path.name, self.root)).as_posix()

    def read(self, commit: str, path: Path) -> bytes:
        name = self._name(path)
        if name.startswith("../") or "\n" in name:
            raise OSError(errno.EXDEV, "it is outside the repository")
        if self._objects is None:
            command = ["git", "-C", str(self.root), "cat-file", "--batch", "--follow-symlinks"]
            self._objects = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._objects.stdin and self._objects.stdout
        self._objects.stdin.write(os.fsencode(f"{commit}:{name}\n"))
        self._objects.stdin.flush()
        *about, size = self._objects.stdout.readline().split() or [b""]
        content = self._objects.stdout.read(int(size) + 1)[:-1] if size.isdigit() else None
        if content is None or about[-1] != b"blob":
            raise FileNotFoundError(errno.ENOENT, "there is no such file")
        return content

    def _contract_files(self, commit: str) -> list[Path]:
        names = self._git("ls-tree", "-r", "-z", "--name-only", commit).split("\0")
        return [self.root / name for name in names if name.rpartition("/")[2] in FILE_NAMES]

    def before_last_change(self, commit: str, paths: Sequence[Path]) -> str | None:
        """Return the commit before the last that changed these files. A merged branch is one change."""
        names = map(self._name, [*paths, *(path.resolve() for path in paths)])
        line = self._git("rev-list", "--first-parent", "--max-count=1", commit, "--", *names).strip()
        parent = self.commit(f"{line}^") if line else None
        if parent is None and self._git("rev-parse", "--is-shallow-repository").strip() == "true":
            raise BaselineUnavailable("the clone is shallow, so earlier revisions cannot be seen", _DEEPEN)
        return parent

    def close(self) -> None:
        if self._objects:
            self._objects.communicate()


class GitBaseline(FolderBaseline):
    def __init__(self, repository: Repository, ref: str, *, checked: Path) -> None:
        super().__init__(checked, checked=checked)
        commit = repository.commit(ref)
        if commit is None:
            message = f"{ref!r} is no folder, URL or commit of the repository"
            raise BaselineUnavailable(message, "fetch it; in CI a branch may exist only as origin/BRANCH")
        self.label = f"at {ref}"
        self._repository = repository
        self._commit = commit

    def earlier(self, readings: Sequence[Reading]) -> list[Reading]:
        files, top = self._repository.contract_files(self._commit), self._checked.resolve()
        folders = {path.parent for path in files}
        inside = [
            self._checked / path.relative_to(top)
            for path in files
            # As on the disk: no contract is looked for in a hidden folder, or below another.
            if path.is_relative_to(top)
            and not any(part.startswith(".") for part in path.relative_to(top).parts)
            and not any(above in folders and above.is_relative_to(top) for above in path.parents[1:])
        ]
        read = partial(self._repository.read, self._commit)
        earlier = reread(inside, read, readings)
        new = {r.document.name for r in readings if r.document} - {
            r.document.name for r in earlier if r.document
        }
        moved = [path for path in files if new and not path.is_relative_to(top) and not path.exists()]
        return earlier + [r for r in reread(moved, read, readings) if r.document and r.document.name in new]

    def _history(self, old: Reading, version: Version, *, whole: bool) -> list[Revision]:
        history = super()._history(old, version, whole=whole)
        assert old.document is not None
        name, commit = old.document.name, self._commit
        paths = [old.path, *schema_paths(version, old.path)]
        while whole or not history[-1].published:
            parent = self._repository.before_last_change(commit, paths)
            reading = parent and self._find(name, paths[0], parent, since=commit)
            if not parent or not reading:
                break
            commit, paths[0] = parent, reading.path
            if reading.contract:
                reading = next((was for was, now in event_pairs(reading, old) if now), None)
                if reading is None:
                    break
            if reading.document and reading.contract:
                writing = [each.version for each in reading.contract.topics if each.topic == version.topic]
                if not writing:
                    break
                paths[1:] = schema_paths(writing[0], reading.path)
                published = writing[0].state != "shadow"
                history.append(
                    Revision(
                        schema=comparable_schema(reading, writing[0]),
                        label=f"at {commit[:10]}",
                        published=published,
                    )
                )
            # Otherwise it does not load, so it never ran.
        return history[::-1]

    def _find(self, name: str, path: Path, commit: str, *, since: str) -> Reading | None:
        """Return the contract as it was, in the same file or in one that has gone since."""
        read = partial(self._repository.read, commit)
        reading = read_contract(path, read)
        if not any(each.code == "unreadable-file" and each.path == str(path) for each in reading.errors):
            return reading
        gone = set(self._repository.contract_files(commit)) - set(self._repository.contract_files(since))
        others = (read_contract(each, read) for each in sorted(gone))
        return next((each for each in others if each.document and each.document.name == name), None)
