"""`gateway migrate verify`."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from gateway.cli.common import ExitCode, Failure, bootstrap_option, contracts_argument, format_option, option
from gateway.cli.progress import progress_bar


@click.command()
@contracts_argument()
@bootstrap_option()
@option("--deep", is_flag=True, help="Also compare keys, headers, timestamps and values.")
@option("--registry", metavar="embedded|URL", help="The registry that producers use. Only --deep needs it.")
@option("--strict", is_flag=True, help="Exit with 3 if anything could not be checked.")
@format_option()
def verify(
    folder: Path, bootstrap: str, deep: bool, registry: str | None, strict: bool, output_format: str
) -> None:
    """Prove that each source record is in each output or the DLQ, exactly once."""
    import gc

    from gateway.cli.connecting import connected, existing_registry
    from gateway.cli.loading import configured_keys, one_contract_in, required_keys
    from gateway.migration import verify as verification

    if deep and not registry:
        raise Failure("--deep needs --registry, to read the records", ExitCode.MISUSE)
    contract = one_contract_in(folder)
    keys = required_keys([contract]) if deep else configured_keys()
    # Reading makes many short-lived tuples and no cycles, so frequent collections would only cost time.
    gc.set_threshold(200_000)
    with connected(bootstrap) as cluster, ExitStack() as stack:
        schemas = stack.enter_context(existing_registry(registry, cluster)) if deep and registry else None
        show = stack.enter_context(progress_bar(f"Verifying {contract.name}"))
        report = verification.verify(cluster, contract, registry=schemas, keys=keys, on_progress=show)
    click.echo(json.dumps(report.as_json()) if output_format == "json" else report.as_text())
    if not report.outputs:
        raise Failure(f"the gateway has written no output of {contract.name} here", ExitCode.COULD_NOT_CHECK)
    codes = {
        "failed": ExitCode.REFUSED,
        "unchecked": ExitCode.COULD_NOT_CHECK,
        "partial": ExitCode.COULD_NOT_CHECK if strict else ExitCode.DONE,
        "verified": ExitCode.DONE,
    }
    sys.exit(codes[report.result])
