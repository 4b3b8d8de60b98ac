"""A secret's file may be a pipe, as with `<(vault read ...)`, which gives its text only once."""

import os

from click.testing import CliRunner

from gateway.cli.run import run
from gateway.pipeline.keys import Keys
from tests.support.rig import ORDERS, SECRET


def test_run_reads_its_secret_once(cluster, monkeypatch):
    served = []

    async def serve(_watched, settings, _role):
        served.append(settings.keys.id)

    monkeypatch.setattr("gateway.stream.app.serve", serve)
    # These would outlast the test in this process.
    for name in ("gateway.logs.configure_logging", "gc.freeze", "gc.set_threshold"):
        monkeypatch.setattr(name, lambda *_, **__: None)
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as pipe:  # noqa: PTH123
        pipe.write(SECRET)
        pipe.close()
        done = CliRunner().invoke(
            run,
            [str(ORDERS), "--bootstrap", cluster.bootstrap, "--registry", "embedded"],
            env={"GATEWAY_SECRET": None, "GATEWAY_SECRET_FILE": f"/dev/fd/{reading}"},
        )

    assert (done.exit_code, served) == (0, [Keys(SECRET).id]), done.output
