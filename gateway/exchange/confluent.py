"""A Confluent subject as a contract: each breaking generation of the subject becomes a version."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

from gateway.cel import CelError
from gateway.contract.lineage import Lineage, path_and_above
from gateway.contract.load import FILE_NAMES, read_contract
from gateway.contract.places import MAP_KEY, MAX_PLACES, Place
from gateway.exchange.cel_text import Untranslatable
from gateway.exchange.confluent_rules import FieldNames, FieldRule, condition
from gateway.exchange.confluent_subject import Revision, Subject
from gateway.exchange.imported import Imported, ImportedRule, ImportedVersion
from gateway.jsonata.program import check as check_jsonata
from gateway.jsonata.syntax import JsonataError
from gateway.registry.documents import Rule
from gateway.scaffold.draft import CannotDraft, laid_out, listed, scalar
from gateway.scaffold.mappings import MappingDraft
from gateway.schema.compatibility import CONTRACT_POLICY, compare
from gateway.schema.model import Schema
from gateway.schema.types import Record, Type

_MODES = {"upgrade": ("UPGRADE", "UPDOWN"), "downgrade": ("DOWNGRADE", "UPDOWN")}
# What an expression can contain that Confluent's clients read in another way.
_CAUTIONS = {
    r"\bis(?:Email|Hostname|Uri|UriRef|Uuid)\s*\(": "format tests differ at the edges, such as non-ASCII",
    r"\bhas\s*\(": "has() is false here for a null and true for an empty value; clients vary",
    r"\.matches\s*\(\s*r?['\"](?!\^.*\$['\"])": (
        "matches() looks anywhere in the text, as in Confluent's Python client; "
        "newer Java clients match all of it, so anchor the pattern with ^ and $"
    ),
}


def import_subject(subject: Subject, contract: Imported) -> Imported:
    generations = list(_generations(subject))
    _settings(subject, contract)
    for generation in generations:
        latest = generation[-1]
        if next(islice(Place(latest.schema.type).walk(), MAX_PLACES, None), None):
            raise CannotDraft(f"the schema of version {latest.number} has over {MAX_PLACES:,} field paths")
        contract.versions.append(_Version(contract, latest).imported)
        _note_earlier(contract, generation)
    first = generations[0][0]
    for rule in first.rule_set.migration_rules or ():
        contract.note(_where(first, rule), "there is no earlier version to migrate from")
    for (older, newer), version in zip(pairwise(generations), contract.versions[1:], strict=True):
        for key in _MODES:
            _migration(contract, version, key, older[-1], newer)
    _tags_without_rules(contract, [each[-1] for each in generations])
    contract.close_if_protected()
    _list_drops(contract)
    return contract


def _where(revision: Revision, rule: Rule) -> str:
    return f"subject version {revision.number}, rule {rule.name}"


def _generations(subject: Subject) -> Iterator[list[Revision]]:
    """A generation's last schema reads the records of all its revisions, with no migration."""

    def group(revision: Revision) -> str | None:
        return (revision.metadata.properties or {}).get(subject.compatibility_group or "")

    current = subject.revisions[:1]
    for previous, revision in pairwise(subject.revisions):
        migrations = revision.rule_set.migration_rules
        # A version that states no rules inherits them, and is no new step for that.
        migrates = migrations != previous.rule_set.migration_rules and any(
            not r.disabled for r in migrations or ()
        )
        unreadable = (
            compare(
                new=revision.schema, old=each.schema, level="BACKWARD", revision=0, policy=CONTRACT_POLICY
            )
            for each in current
        )
        if migrates or group(revision) != group(previous) or any(unreadable):
            yield current
            current = []
        current.append(revision)
    yield current


def _settings(subject: Subject, contract: Imported) -> None:
    properties = dict(subject.revisions[-1].metadata.properties or {})
    hidden = subject.revisions[-1].metadata.sensitive or ()
    for key in ("owner", "description"):
        if key not in hidden:
            contract.settings[key] = properties.pop(key, "")
    if left := properties.keys() - {subject.compatibility_group, "confluent:version"}:
        contract.note("metadata", f"a contract has no place for the properties {', '.join(sorted(left))}")
    level = subject.compatibility or "BACKWARD"
    if level.startswith(("FULL", "FORWARD")):
        contract.settings["compatibility"] = level
    else:
        contract.note(
            "compatibility", f"{level} does not protect today's consumers, so outputs get FULL_TRANSITIVE"
        )


def _note_earlier(contract: Imported, generation: list[Revision]) -> None:
    *earlier, latest = generation
    if earlier:
        numbers = ", ".join(str(each.number) for each in earlier)
        text = f"read with the schema of {latest.number}, as the contract's version {len(contract.versions)}"
        contract.note(f"subject version {numbers}", text)
    kept = latest.rule_set.rules
    for revision in earlier:
        for rule in [*(revision.rule_set.domain_rules or ()), *(revision.rule_set.encoding_rules or ())]:
            if rule not in kept:
                contract.note(_where(revision, rule), f"version {latest.number} changed or removed it")
        if (revision.metadata.tags or {}).keys() - (latest.metadata.tags or {}).keys():
            contract.note(
                f"subject version {revision.number}", f"version {latest.number} removed some of its tags"
            )


def _laid_out(schema: Schema, text: str) -> str:
    with suppress(ValueError):  # An Avro schema with comments is no JSON.
        return laid_out(replace(schema, text=text)).text
    return text


class _Version:
    def __init__(self, contract: Imported, revision: Revision) -> None:
        self._contract, self._revision, self._names = contract, revision, FieldNames(revision)
        schema, where = revision.schema, f"subject version {revision.number}"
        references = {name: _laid_out(schema, text) for name, text in schema.references.items()}
        self.imported = ImportedVersion(
            format=schema.format, text=_laid_out(schema, schema.text), references=references
        )
        if schema.format == "PROTOBUF" and isinstance(schema.type, Record):
            self.imported.settings["message"] = schema.type.name
        if others := ", ".join(revision.other_messages):
            contract.note(
                where, f"records are taken to be its first message, and not {others}: see 'message'"
            )
        unmatched = dict(self._names.globs)
        for glob, path in self._names.matches():
            unmatched.pop(glob, None)
            self.imported.tags[path] = sorted({*self.imported.tags.get(path, ()), *self._names.globs[glob]})
        for glob in unmatched:
            contract.note(where, f"the tags of {glob} match no field")
        if any(
            re.search(r"confluent:rules|_meta\)[^\]]*\brules\b", t)
            for t in [schema.text, *references.values()]
        ):
            self._unfinished(
                where, "inline-rules", "the rules inside its schema are not run: write them here"
            )
        if revision.rule_set.enable_at not in (None, "ALL"):
            contract.note(
                where, f"its rules were enabled at {revision.rule_set.enable_at}, and here always run"
            )
        for rule in [*(revision.rule_set.domain_rules or ()), *(revision.rule_set.encoding_rules or ())]:
            self._rule(rule, _where(revision, rule))

    def _unfinished(self, where: str, name: str, why: str) -> None:
        self._contract.note(where, why)
        self.imported.add_rule(name, ImportedRule())

    def _rule(self, rule: Rule, where: str) -> None:
        kind = rule.type.upper()
        if rule.disabled:
            self._contract.note(where, "it is disabled")
        elif kind in ("CEL", "CEL_FIELD") and rule.kind == "CONDITION":
            try:
                self._condition(rule, where)
            except (CelError, Untranslatable) as error:
                self._unfinished(where, rule.name, f"{rule.expr!r} cannot be translated: {error}")
        elif kind == "ENCRYPT" and rule.tags:
            self._encryption(rule, where)
        elif kind == "CEL_FIELD" and rule.tags and rule.mode != "READ":
            # Such a transform usually masks. Passing the value on could be a leak.
            self._contract.policies |= {t: self._contract.policies.get(t, "redact") for t in rule.tags}
            why = f"no policy computes {rule.expr!r}: its tags get redact. Choose one, and remove its TODO"
            self._unfinished(where, rule.name, why)
        elif rule.mode == "READ":
            self._contract.note(where, f"consumers ran this {kind} rule, and outputs' schemas carry no rules")
        else:
            what = f"a {kind} {rule.kind.lower()}" + f" ({rule.expr!r})" * bool(rule.expr)
            why = f"a contract has nothing like {what}: use a policy or a mapping, or remove its TODO"
            self._unfinished(where, rule.name, why)

    def _encryption(self, rule: Rule, where: str) -> None:
        params = {**(self._revision.metadata.properties or {}), **(rule.params or {})}
        policy = "encrypt-deterministic" if params.get("encrypt.dek.algorithm") == "AES256_SIV" else "encrypt"
        for tag in rule.tags or ():
            self._contract.policies[tag] = policy
        self._contract.note(
            where,
            f"it is the policy {policy}, with keys from GATEWAY_SECRET and not from the KMS. The gateway "
            "cannot open Confluent's ciphertext: while producers still encrypt, rules see it, and it is "
            "encrypted again",
        )

    def _condition(self, rule: Rule, where: str) -> None:
        note, action = self._contract.note, (rule.on_failure or "ERROR").split(",")[0].strip().upper()
        made = ImportedRule(doc=rule.doc or "", blocks=action != "NONE")
        if action not in ("NONE", "ERROR", "DLQ"):
            note(where, f"a record that fails it is a dead letter, in place of the action {action}")
        if set((rule.on_success or "NONE").upper().split(",")) != {"NONE"}:
            note(where, f"the action {rule.on_success} on success is not taken")
        if rule.mode == "READ":
            note(where, "it ran in consumers, and now runs before the record is written")
        if params := (rule.params or {}).keys() - {"cel.ignore.guard.separator"}:
            note(where, f"its params are not used: {', '.join(sorted(params))}")
        for pattern, caution in _CAUTIONS.items():
            if re.search(pattern, rule.expr or ""):
                note(where, caution)
        if rule.type.upper() == "CEL":
            if self._names.format != "AVRO":
                note(where, "a field that is absent is null here, and has no default")
            self.imported.add_rule(rule.name, replace(made, check=condition(rule, {})))
            return
        spelled = FieldRule(rule, self._names)
        for path, check in spelled.conditions.items():
            name = rule.name if len(spelled.conditions) == 1 else f"{rule.name}.{path}"
            self.imported.add_rule(name, replace(made, check=check))
        for path in spelled.unenforced:
            note(
                where,
                f"it is left out for the items of {path}, where Confluent's Python client ignores it",
            )
        for path, why in spelled.unreachable.items():
            self._unfinished(where, f"{rule.name}.{path}", f"{path} {why}: write {rule.expr!r} for it")
        if not (spelled.conditions or spelled.unenforced or spelled.unreachable):
            note(where, "it can fail for no field")


def _tags_without_rules(contract: Imported, revisions: list[Revision]) -> None:
    used = {tag for each in revisions for place in Place(each.schema.type).walk() for tag in place.tags}
    used |= {tag for version in contract.versions for tags in version.tags.values() for tag in tags}
    for tag in contract.policies.keys() - used:
        contract.note(f"tag {tag}", "a rule names it, and no field has it")
        del contract.policies[tag]
    for tag in sorted(used - contract.policies.keys()):
        contract.policies[tag] = "keep"
        contract.note(f"tag {tag}", "no rule hid it, so its policy is keep: its values stay in the clear")


def _migration(
    contract: Imported, version: ImportedVersion, key: str, older: Revision, newer: list[Revision]
) -> None:
    first, rules = newer[0], []
    for rule in (each for each in first.rule_set.migration_rules or () if each.mode in _MODES[key]):
        if rule.disabled:
            contract.note(_where(first, rule), "it is disabled")
        else:
            rules.append(rule)
    rules = rules if key == "upgrade" else rules[::-1]
    if rules and (program := _jsonata(rules)):
        version.mappings[key] = [f"$jsonata: {scalar(program)}"]
        for rule in (each for each in rules if (each.on_failure or "ERROR").upper() not in ("ERROR", "DLQ")):
            contract.note(
                _where(first, rule),
                f"a record that fails it is a dead letter, whatever {rule.on_failure} did",
            )
        return
    for rule in rules:
        why = f"{rule.expr!r} cannot be carried over: write the {key}, and remove the rule's TODO"
        contract.note(_where(first, rule), why)
        version.add_rule(rule.name, ImportedRule())
    if key == "downgrade" and not rules:
        text = "it has no downgrade, so its records are dead letters for the topics of earlier versions"
        contract.note(f"subject version {first.number}", text)
        return
    ends = [older.schema.type, newer[-1].schema.type]
    version.mappings[key] = _drafted(*(ends if key == "upgrade" else ends[::-1]))
    if not rules:
        contract.note(
            f"subject version {first.number}", "it has no migration rule, so its upgrade is a draft: read it"
        )


def _jsonata(rules: list[Rule]) -> str | None:
    if any(rule.type.upper() != "JSONATA" or rule.kind != "TRANSFORM" or not rule.expr for rule in rules):
        return None
    programs = [rule.expr or "" for rule in rules]
    if len(programs) == 1:
        return programs[0]
    try:
        for program in programs:
            check_jsonata(program)
    except JsonataError:
        return None
    # In a path, `$$` would still be the first expression's input.
    return None if any("$$" in each for each in programs[1:]) else ".".join(f"({each})" for each in programs)


def _drafted(source: Type, target: Type) -> list[str]:
    """A draft writes names as they are, so it is only for plain ones."""
    paths = (place.path for root in (source, target) for place in Place(root).walk())
    if not all(re.fullmatch(r"[\w.\[\]]*", path.removesuffix(MAP_KEY), re.ASCII) for path in paths):
        return []
    lines = list(MappingDraft(source, target).lines())
    return lines if all(map(str.isprintable, lines)) else []


def _list_drops(contract: Imported) -> None:
    """A JSONata rule drops what it does not copy. A contract has to say so."""
    files = {Path(name): text.encode(errors="backslashreplace") for name, text in contract.files().items()}
    loaded = read_contract(Path(FILE_NAMES[0]), files.__getitem__)
    if loaded.contract is None or all(each.code != "undeclared-drop" for each in loaded.errors):
        return
    lineage = Lineage(loaded.contract)
    for (old, new), version in zip(
        pairwise(loaded.contract.versions.values()), contract.versions[1:], strict=True
    ):
        for key, route in {"upgrade": [old, new], "downgrade": [new, old]}.items():
            if "".join(version.mappings.get(key, ())).startswith("$jsonata"):
                used = (source for each in lineage.along(route).values() for source in each.sources)
                kept = {above for source in used for above in path_and_above(source)}
                gone = (
                    next((above for above in path_and_above(leaf)[1:] if above not in kept), None)
                    for leaf in lineage.along(route[:1])
                    if not leaf.endswith(MAP_KEY)
                )
                if drops := list(dict.fromkeys(filter(None, gone))):
                    version.mappings[key].append(f"$drops: {listed(drops)}")
