"""Decisions about deletion, config, modes and ownership. Pure."""

from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from gateway.registry.documents import Config, Mode
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.state import GLOBAL, LATEST, Change, Removal, Settings, State, Version

MAX_SUBJECT_CHARACTERS = 1000

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Decision(Generic[T]):
    """An answer that holds once its changes have won their place in the log."""

    result: T
    changes: tuple[Change, ...] = ()


def require_valid_subject(subject: str) -> None:
    if subject.startswith((":.", ":*:")):
        raise RegistryError(
            ErrorCode.INVALID_SUBJECT, "Contexts are not supported; use a plain subject name."
        )
    if not 0 < len(subject) <= MAX_SUBJECT_CHARACTERS or not subject.isprintable():
        raise RegistryError(
            ErrorCode.INVALID_SUBJECT, f"A subject is 1 to {MAX_SUBJECT_CHARACTERS} printable characters."
        )


def require_unowned(state: State, subject: str) -> None:
    if owner := state.settings(subject).owner:
        raise RegistryError(
            ErrorCode.NOT_PERMITTED,
            f"Subject '{subject}' belongs to the contract '{owner}'. Change the contract in git, "
            "and send records to its source topic.",
        )


def delete_subject(state: State, subject: str, *, permanent: bool) -> Decision[list[int]]:
    stored, live = state.existing_versions(subject, deleted=True), state.versions(subject)
    _require_writable(state, subject)
    if permanent and live:
        raise RegistryError(ErrorCode.SUBJECT_NOT_SOFT_DELETED, f"Soft-delete the subject '{subject}' first.")
    if not permanent and not live:
        raise RegistryError(ErrorCode.SUBJECT_SOFT_DELETED, f"Subject '{subject}' is already soft-deleted.")
    doomed = stored if permanent else live
    return Decision([version.number for version in doomed], _deletion(state, doomed, permanent=permanent))


def delete_version(state: State, subject: str, number: int, *, permanent: bool) -> Decision[int]:
    version = state.version(subject, number, deleted=permanent or number != LATEST)
    _require_writable(state, subject)
    if permanent and not version.deleted:
        raise RegistryError(
            ErrorCode.VERSION_NOT_SOFT_DELETED, f"Soft-delete version {version.number} first."
        )
    if not permanent and version.deleted:
        raise RegistryError(ErrorCode.VERSION_SOFT_DELETED, f"Version {number} is already soft-deleted.")
    return Decision(version.number, _deletion(state, [version], permanent=permanent))


def own_config(state: State, subject: str) -> Config:
    config = state.config(GLOBAL) if subject == GLOBAL else state.settings(subject).config
    if config is None:
        raise RegistryError(ErrorCode.NO_SUBJECT_CONFIG, f"Subject '{subject}' has no config of its own.")
    return config


def own_mode(state: State, subject: str) -> Mode:
    mode = state.mode(GLOBAL) if subject == GLOBAL else state.settings(subject).mode
    if mode is None:
        raise RegistryError(ErrorCode.NO_SUBJECT_MODE, f"Subject '{subject}' has no mode of its own.")
    return mode


def set_config(state: State, subject: str, update: Config) -> Decision[None]:
    settings = state.settings(subject)
    config = (settings.config or Config()).overlaid(update)
    if config.as_json() == (settings.config or Config()).as_json():
        return Decision(None)
    _require_writable(state, subject)
    return Decision(None, (replace(settings, config=config),))


def delete_config(state: State, subject: str) -> Decision[Config]:
    previous = own_config(state, subject)
    _require_writable(state, subject)
    return Decision(previous, (replace(state.settings(subject), config=None),))


def set_mode(state: State, subject: str, mode: Mode, *, force: bool) -> Decision[Mode]:
    settings = state.settings(subject)
    if settings.mode == mode:
        return Decision(mode)
    _require_changeable(state, subject)
    if (
        mode == "IMPORT"
        and not force
        and (state.subjects() if subject == GLOBAL else state.versions(subject))
    ):
        raise RegistryError(ErrorCode.NOT_PERMITTED, "IMPORT mode needs force=true where schemas exist.")
    return Decision(mode, (replace(settings, mode=mode),))


def delete_mode(state: State, subject: str) -> Decision[Mode]:
    previous = own_mode(state, subject)
    _require_changeable(state, subject)
    return Decision(previous, (replace(state.settings(subject), mode=None),))


def release(state: State, subject: str) -> Decision[str]:
    """End a contract's ownership of a subject, and return the contract's name."""
    settings = state.settings(subject)
    if settings.owner is None:
        raise RegistryError(ErrorCode.NO_SUBJECT, f"No contract owns a subject '{subject}'.")
    return Decision(settings.owner, (replace(settings, owner=None),))


def _require_changeable(state: State, subject: str) -> None:
    if subject != GLOBAL:
        require_valid_subject(subject)
        require_unowned(state, subject)


def _require_writable(state: State, subject: str) -> None:
    _require_changeable(state, subject)
    if state.mode(subject) == "READONLY":
        scope = f"Subject '{subject}'" if subject else "The registry"
        raise RegistryError(ErrorCode.NOT_PERMITTED, f"{scope} is in READONLY mode.")


def _deletion(state: State, doomed: list[Version], *, permanent: bool) -> tuple[Change, ...]:
    subject, going = doomed[0].subject, set(doomed)
    for version in doomed:
        # A soft-deleted schema is still served by its ID, so what it refers to must stay readable.
        for referrer in state.referrers(version, deleted=permanent):
            if referrer not in going:
                raise RegistryError(
                    ErrorCode.STILL_REFERENCED,
                    f"Version {referrer.number} of '{referrer.subject}' refers to version {version.number}.",
                )
    if not permanent:
        return tuple(replace(version, deleted=True) for version in doomed)
    removals = tuple(Removal(subject=subject, number=version.number) for version in doomed)
    emptied = len(doomed) == len(state.versions(subject, deleted=True))
    return (*removals, Settings(subject=subject)) if emptied else removals
