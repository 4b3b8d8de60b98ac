"""Reads a request's body, within limits of size and time."""

import asyncio

from aiohttp import web

# Kafka's usual limit is 1 MiB, and JSON or base64 spells a record out at some length.
MAX_BODY_BYTES = 4 * 2**20
_TIMEOUT_S = 10.0


class BadBody(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def stated_type(request: web.Request) -> str:
    """Not `content_type`: it reads a missing header, which any page can send, as bytes."""
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def read_body(request: web.Request) -> bytes:
    too_large = BadBody(413, f"The body is over {MAX_BODY_BYTES:,} bytes.")
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            return await request.clone(client_max_size=MAX_BODY_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, ConnectionError):
        raise BadBody(400, "The body is cut short, or not in the encoding that its headers state.") from None
    except TimeoutError:
        raise BadBody(408, f"The body did not arrive within {_TIMEOUT_S:.0f} s.") from None
