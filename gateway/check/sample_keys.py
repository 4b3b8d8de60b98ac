"""Makes the key of an example, or of a record to produce, as a producer would under the key schema."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from gateway.contract.model import KeySchema
from gateway.pipeline.key_check import KeyCheck
from gateway.pipeline.reframing import framer
from gateway.schema.codecs import compile_encoder
from gateway.schema.fit import Fitters, at_field
from gateway.schema.types import STRING, Record
from gateway.schema.values import ValueFault


class SampleKeys:
    """Its calls raise ValueFault for a key that a running gateway would refuse."""

    def __init__(self, key: KeySchema, fitters: Fitters) -> None:
        self._key, self._type = key, key.schema.type
        self._fit = fitters.fitter(self._type, "$key")
        self._write = at_field("$key", compile_encoder(key.schema))
        self._check = KeyCheck(replace(key, framing="none"), lambda _identifier: None)
        # Gives the key as rules see it, and its headers. No registry is asked, so the ID is made up.
        self.frame = framer(key.framing, key.schema, 1, "key")

    def payload(self, value: Any) -> bytes:
        """A record of one field can be given as that field's value."""
        if isinstance(self._type, Record) and len(self._type.fields) == 1 and not isinstance(value, dict):
            value = dict.fromkeys(self._type.fields, value)
        return self._checked(self._write(self._fit(value)))

    def payload_of_text(self, text: str) -> bytes:
        """The text is the value itself, or else spells it in JSON."""
        from gateway.schema.jsonschema.text import load

        try:
            value = load(text.encode())
        except ValueFault:
            return self.payload(text)
        if not isinstance(value, dict | list) or self._type == STRING:
            with suppress(ValueFault):
                return self.payload(text)
        elif self._key.schema.format == "JSON":
            return self._checked(text.encode())
        return self.payload(value)

    def _checked(self, payload: bytes) -> bytes:
        if fault := self._check.fault(payload, ()):
            raise fault
        return payload
