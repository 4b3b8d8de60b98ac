"""The string formats of Confluent's rules. Each pattern here is bounded or never backtracks."""

import re
from collections.abc import Callable
from functools import cache
from ipaddress import IPv4Address, IPv6Address
from typing import Final

_LABEL: Final = re.compile(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)")
_ATOM: Final = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]++"
_MAILBOX: Final = re.compile(rf"{_ATOM}(?:\.{_ATOM})*+")
_UUID: Final = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_BAD_ESCAPE: Final = re.compile(r"%(?![0-9A-Fa-f]{2})")


def is_hostname(text: str) -> bool:
    name = text.removesuffix(".")
    if len(name) > 253:
        return False
    labels = name.split(".")
    return all(map(_LABEL.fullmatch, labels)) and not labels[-1].isdigit()


def is_email(text: str) -> bool:
    mailbox, _, host = text.partition("@")
    fits = len(text) <= 254 and len(mailbox) <= 64
    return fits and _MAILBOX.fullmatch(mailbox) is not None and is_hostname(host)


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def is_ipv4(text: str) -> bool:
    return _parses(IPv4Address, text)


def is_ipv6(text: str) -> bool:
    return _parses(IPv6Address, text)


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


@cache
def _uri_reference() -> re.Pattern[str]:
    """RFC 3986. Without a scheme, the first segment has no colon."""
    plain = r"A-Za-z0-9._~!$&'()*+,;=%\-"
    return re.compile(
        r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*+):|(?![^/?#:]*+:))"
        rf"(?://(?:[{plain}:]*+@)?(?:\[(?P<address>[{plain}:]++)\]|[{plain}]*+)(?::[0-9]*+)?(?![^/?#])|(?!//))"
        rf"[{plain}:@/]*+(?:\?[{plain}:@/?]*+)?(?:#[{plain}:@/?]*+)?"
    )


def _parse_uri(text: str) -> re.Match[str] | None:
    match = _uri_reference().fullmatch(text)
    if match is None or _BAD_ESCAPE.search(text) or (match["address"] and not is_ipv6(match["address"])):
        return None
    return match


def is_uri(text: str) -> bool:
    match = _parse_uri(text)
    return match is not None and match["scheme"] is not None


def is_uri_ref(text: str) -> bool:
    return _parse_uri(text) is not None


VALIDATORS: Final = {
    "isEmail": is_email,
    "isHostname": is_hostname,
    "isIpv4": is_ipv4,
    "isIpv6": is_ipv6,
    "isUri": is_uri,
    "isUriRef": is_uri_ref,
    "isUuid": is_uuid,
}
