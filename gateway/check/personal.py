"""Warns of untagged fields whose names suggest personal data."""

import re
from collections.abc import Iterator

from gateway.check.locate import SchemaSites
from gateway.contract.diagnostics import Diagnostic, suggest
from gateway.contract.load import Reading
from gateway.contract.places import MAP_KEY, Place
from gateway.contract.tags import places_at
from gateway.schema.types import BOOLEAN, Enum, Type

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_PERSON = "customer|user|person|buyer|employee|patient|contact|member|recipient|holder|passenger|guest"
# Matched against the end of a path's words: `email_verified` and `phone_model` are not personal.
_PERSONAL = re.compile(
    rf"""(?:^|_)(?:
        e_?mails? | phones? | telephone | mobile | msisdn | ssn | social_?security | passport | iban
        | national_id | tax_id | drivers?_licen[cs]e | credit_?card | card_?number | cvv | password
        | dob | birth_?(?:date|day) | date_?of_?birth | street | post(?:al)?_?code | zip_?code
        | ip | (?:ip|home|billing|shipping|postal|delivery)_?addr(?:ess)? | ^address | address_line
        | surname | (?:first|last|middle|full|given|family|maiden|{_PERSON})_?name
    )(?:_?(?:address|addr|number|num|no))?$""",
    re.VERBOSE,
)


def words_of(path: str) -> list[str]:
    """`customer.homeAddress_2` is customer, home and address."""
    return [word.lower() for word in _WORD.findall(path)]


def looks_personal(root: Type) -> Iterator[str]:
    """Yield the path of each untagged field that may hold personal data."""
    paths = (
        leaf.path
        for leaf in Place(root).leaves()
        if not (leaf.tags or leaf.protected_by or leaf.path.endswith(MAP_KEY))
        and not (leaf.type == BOOLEAN or isinstance(leaf.type, Enum))
    )
    return (path for path in dict.fromkeys(paths) if _PERSONAL.search("_".join(words_of(path)[-5:])))


def check_personal_data(reading: Reading) -> Iterator[Diagnostic]:
    assert reading.contract and reading.document
    for number, version in reading.contract.versions.items():
        root, sites = Place(version.type), SchemaSites(reading, version)
        cleared: set[str] = set()
        for index, path in enumerate(reading.document.versions[number].not_personal):
            places = places_at(root, path)
            cleared.update(leaf.path for place in places for leaf in place.leaves())
            if path == "$key":
                cleared.add(path)
            elif not places:
                fix = suggest(path, (each.path for each in root.walk()), "remove it")
                spot = version.spot / "not_personal" / index
                yield spot.diagnostic("unmatched-tag-path", f"the path {path!r} matches no field", fix)
        for path in looks_personal(version.type) if version.state != "retired" else ():
            if path not in cleared:
                message = f"{reading.contract.name} v{number}: {path} looks personal, and has no tag"
                fix = f"add '{path}: [PII]' to the version's 'tags', or list it under 'not_personal'"
                yield sites.diagnostic(path, "untagged-personal-data", message, fix, severity="warning")
        key, is_settled = reading.contract.key, version.envelope_tags.key or "$key" in cleared
        for path in (
            looks_personal(key.schema.type) if key and not is_settled and version.state != "retired" else ()
        ):
            message = f"{reading.contract.name} v{number}: the key's {path} looks personal, and has no tag"
            fix = "add '$key: [PII]' to the version's 'tags', or list $key under 'not_personal'"
            spot = reading.contract.spot / "key"
            yield spot.diagnostic("untagged-personal-data", message, fix, severity="warning")
