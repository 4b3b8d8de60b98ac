"""Confluent's error codes."""

from enum import IntEnum


class ErrorCode(IntEnum):
    BAD_REQUEST = 400
    INCOMPATIBLE = 409
    UNSUPPORTED_MEDIA_TYPE = 415
    NO_SUBJECT = 40401
    NO_VERSION = 40402
    NO_SCHEMA = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    NO_SUBJECT_CONFIG = 40408
    NO_SUBJECT_MODE = 40409
    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_COMPATIBILITY = 42203
    INVALID_MODE = 42204
    NOT_PERMITTED = 42205
    STILL_REFERENCED = 42206
    ID_MISMATCH = 42207
    INVALID_SUBJECT = 42208
    SCHEMA_TOO_LARGE = 42209
    INVALID_RULE_SET = 42210
    UNAVAILABLE = 50301

    @property
    def http_status(self) -> int:
        return int(str(self.value)[:3])


class RegistryError(Exception):
    """A definite refusal, or a definite "not found"."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
