"""What an output now does with the values that an earlier revision of its contract protected."""

from collections.abc import Sequence

from gateway.contract.model import Contract, Output
from gateway.contract.renames import Renames, field_numbers
from gateway.pipeline.output_schema import policies_by_path


class Exposure:
    """Paths are those of `policies_by_path`."""

    def __init__(self, contract: Contract, output: Output) -> None:
        self._contract = contract
        self.policies = policies_by_path(output)
        events = {f"{each.event}/" if each.event else "": each for each in output.version.by_event}
        self._renames = {prefix: Renames(each) for prefix, each in events.items()}
        self.numbers = {
            prefix + path: numbers
            for prefix, each in events.items()
            for path, numbers in field_numbers(each.type).items()
        }

    def now(self, path: str, numbers: Sequence[int]) -> list[str]:
        """Return the policies that an earlier path's values get. There is none if they are not written."""
        if path == "$key" or path.startswith("$headers."):
            return [self.policies.get(path, "keep")]
        # A path from before the contract had event types can be of any.
        prefixes = [each for each in self._renames if path.startswith(each)] or self._renames
        found = []
        for prefix in prefixes:
            renames, own = self._renames[prefix], path.removeprefix(prefix)
            if (after := renames.follow(own, numbers)) is not None:
                found += self._at_or_below(prefix + after)
            elif renames.passes_undeclared(own, self._contract):
                found.append("keep")
        return found

    def _at_or_below(self, path: str) -> list[str]:
        """A text can become a list of texts, or an object."""
        if path in self.policies:
            return [self.policies[path]]
        return [policy for leaf, policy in self.policies.items() if leaf.startswith((path + ".", path + "["))]
