"""What every export says about a contract's topics and fields."""

import re
import sys
from collections.abc import Iterator
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from gateway.contract.model import Contract, Output
from gateway.contract.places import Place
from gateway.pipeline.protection import policy_at
from gateway.schema.types import BYTES


def contract_version(contract: Contract) -> str:
    """A version is a breaking generation, so it is a semantic version's major number."""
    return f"{max((each.version.number for each in contract.readable_outputs), default=0)}.0.0"


def protection(contract: Contract, output: Output, place: Place) -> str | None:
    """Return the policy that hides a value on this topic. A source that is only monitored has none."""
    policy = "keep" if output.topic == contract.source else policy_at(output, place)
    return place.protected_by if policy == "keep" else policy


def tagged_envelope(output: Output) -> Iterator[Place]:
    tags = output.version.envelope_tags
    envelope = {"$key": tags.key} | {f"$headers.{name}": each for name, each in tags.headers.items()}
    return (Place(BYTES, path, each) for path, each in envelope.items() if each)


def stated(**entries: Any) -> dict[str, Any]:
    """Leave out what is empty."""
    return {key: value for key, value in entries.items() if value not in (None, "", [], {})}


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, data: str) -> Any:
        # Readers of YAML 1.1, which most are, take `no` and `09:30` for other things than text.
        plain = re.fullmatch(r"(?!(?i:y|n|yes|no|on|off)$)[^\W\d_].*", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if plain else '"')


_Representer.add_representer(str, _Representer.text)


def as_yaml(document: dict[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.explicit_start = True
    yaml.width = sys.maxsize
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(document, text)
    return text.getvalue()
