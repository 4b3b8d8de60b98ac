"""The `gateway` command. Its modules import the product inside functions, so that help is quick."""

import click

from gateway.cli.broker import broker
from gateway.cli.check import check
from gateway.cli.demo import demo
from gateway.cli.dlq import dlq
from gateway.cli.export import export
from gateway.cli.impact import impact
from gateway.cli.importing import import_contract
from gateway.cli.init import init
from gateway.cli.keys import keys
from gateway.cli.migrate import migrate
from gateway.cli.produce import produce
from gateway.cli.registry import registry
from gateway.cli.run import run
from gateway.cli.tail import tail
from gateway.cli.try_samples import try_samples


@click.group(
    commands=[
        init,
        check,
        impact,
        import_contract,
        export,
        run,
        try_samples,
        produce,
        tail,
        migrate,
        dlq,
        keys,
        demo,
        broker,
        registry,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="kafka-contract-gateway")
def main() -> None:
    """Validate, protect, migrate and dual-write Kafka topics, by contracts kept in git."""
