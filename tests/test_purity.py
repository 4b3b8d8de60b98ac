"""The pure packages import no Kafka or HTTP code, directly or through anything else."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PURE = ("gateway.contract", "gateway.schema", "gateway.cel", "gateway.jsonata", "gateway.pipeline")
IMPURE = (
    *("aiokafka", "confluent_kafka", "faust", "kafka"),
    *("aiohttp", "httpcore", "httpcore2", "httpx", "httpx2", "requests", "urllib3"),
    *("http.client", "http.server", "urllib.request"),
)
IMPORT_ALL = "import sys; [__import__(name) for name in sys.argv[1:]]; print(*sys.modules)"


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def modules_under(root):
    paths = (root / "gateway").rglob("*.py")
    return {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
    }


def imports_of(module, path):
    """Yield every name that a file imports, inside functions too, and its parent package."""
    yield module.rpartition(".")[0]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def impure_in_source(root):
    """Return each chain of import statements that leads from a pure module to impure code."""
    modules = modules_under(root)
    chains = {name: name for name in modules if within(name, PURE)}
    pending = list(chains)
    while pending:
        module = pending.pop()
        for name in imports_of(module, modules[module]):
            if name not in chains:
                chains[name] = f"{chains[module]} -> {name}"
                if name in modules:
                    pending.append(name)
    return sorted(chain for name, chain in chains.items() if within(name, IMPURE))


def impure_when_loaded(root):
    """Return the impure modules that importing the pure ones loads, through libraries too."""
    pure = [name for name in modules_under(root) if within(name, PURE)]
    loaded = subprocess.check_output([sys.executable, "-c", IMPORT_ALL, *pure], cwd=root, text=True)
    return sorted(name for name in loaded.split() if name in IMPURE)


def test_the_pure_packages_are_pure():
    assert set(PURE) <= set(modules_under(ROOT))
    assert impure_in_source(ROOT) == []
    assert impure_when_loaded(ROOT) == []


@pytest.mark.parametrize(
    ("source", "check"),
    [
        pytest.param("import confluent_kafka", impure_in_source, id="direct"),
        pytest.param("def f():\n    from urllib import request", impure_in_source, id="in-a-function"),
        pytest.param("from ..edge import connect", impure_in_source, id="through-our-module"),
        pytest.param("import xmlrpc.client", impure_when_loaded, id="through-a-library"),
        pytest.param("__import__('http.client')", impure_when_loaded, id="dynamic"),
    ],
)
def test_an_impure_import_is_found(tmp_path, source, check):
    package = tmp_path / "gateway" / "cel"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package.parent / "edge.py").write_text("def connect():\n    import aiohttp")
    (package / "__init__.py").touch()
    assert check(tmp_path) == []

    (package / "emit.py").write_text(source)

    assert check(tmp_path) != []
