"""Reads the security settings of a Kafka client properties file, in librdkafka's or Java's spelling."""

import re
from collections.abc import Mapping
from pathlib import Path

import javaproperties

FILE_VARIABLE = "GATEWAY_KAFKA_CONFIG"
_PREFIX = "GATEWAY_KAFKA_"
# Such a file is shared with other clients. Its `acks` or `isolation.level` would break exactly-once here.
_TAKEN = ("security.", "sasl.", "ssl.", "enable.ssl.", "enable.sasl.", "https.", "client.id", "client.rack")
_JAVA_ONLY = (
    "sasl.login.",
    "sasl.client.callback.",
    "ssl.enabled.protocols",
    "ssl.protocol",
    "ssl.keymanager.",
    "ssl.trustmanager.",
    "ssl.truststore.password",
)
_RENAMED = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}
_JAAS_OPTIONS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
}
_JAAS_OPTION = re.compile(r"""(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))""")
_PEM_LINE = re.compile(r"-----[A-Z0-9 ]+-----|\S+?(?=-----|\s|$)")


class BadProperties(Exception):
    """Its text names a setting, and never gives a value."""


def client_properties(environment: Mapping[str, str]) -> dict[str, str]:
    """Return librdkafka's settings. `GATEWAY_KAFKA_SASL_PASSWORD` overrides the file's `sasl.password`."""
    file = environment.get(FILE_VARIABLE)
    variables = {
        name.removeprefix(_PREFIX).lower().replace("_", "."): value
        for name, value in environment.items()
        if name.startswith(_PREFIX)
    }
    settings = _translate(_read(Path(file)) if file else {}) | _translate(variables)
    if "sasl.oauthbearer.token.endpoint.url" in settings:
        settings.setdefault("sasl.oauthbearer.method", "oidc")
    protocol = settings.get("security.protocol", "plaintext").lower()
    for name in settings:
        # librdkafka would only warn, and connect without it.
        if (layer := name.partition(".")[0]) in ("sasl", "ssl") and layer not in protocol:
            raise BadProperties(f"{name} is set, and security.protocol does not use {layer.upper()}")
    return settings


def _read(path: Path) -> dict[str, str]:
    try:
        return javaproperties.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadProperties(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise BadProperties(f"{path} is not a properties file in UTF-8") from None


def _translate(stated: Mapping[str, str]) -> dict[str, str]:
    taken = {
        _RENAMED.get(name, name): value if "password" in name else value.strip()
        for name, value in stated.items()
        if name.startswith(_TAKEN) and not name.startswith(_JAVA_ONLY)
    }
    if taken.get("ssl.endpoint.identification.algorithm") == "":
        taken["ssl.endpoint.identification.algorithm"] = "none"
    # Java's files join a PEM's lines with spaces.
    taken |= {name: "\n".join(_PEM_LINE.findall(pem)) for name, pem in taken.items() if name.endswith(".pem")}
    from_java = _login(taken.pop("sasl.jaas.config", "")) | _stores(taken)
    return from_java | taken


def _login(jaas: str) -> dict[str, str]:
    settings, extensions = {}, []
    for name, *spellings in _JAAS_OPTION.findall(jaas):
        value = re.sub(r"\\(.)", r"\1", "".join(spellings))
        if name.startswith("extension_"):
            extensions.append(f"{name.removeprefix('extension_')}={value}")
        elif name in _JAAS_OPTIONS:
            settings[_JAAS_OPTIONS[name]] = value
        else:
            raise BadProperties("sasl.jaas.config takes only " + ", ".join([*_JAAS_OPTIONS, "extension_*"]))
    return settings | ({"sasl.oauthbearer.extensions": ",".join(extensions)} if extensions else {})


def _stores(taken: dict[str, str]) -> dict[str, str]:
    """Take Java's stores out of `taken`, and return what stands for them."""
    settings = {}
    trust_type, key_type = (
        taken.pop(f"ssl.{store}.type", "").upper() for store in ("truststore", "keystore")
    )
    if trusted := taken.pop("ssl.truststore.location", None):
        if trust_type != "PEM":
            raise BadProperties(
                "only Java reads this ssl.truststore.location. Save the output of `keytool -list -rfc "
                "-keystore FILE`, and name it in ssl.ca.location"
            )
        settings["ssl.ca.location"] = trusted
    if key_type == "JKS" or taken.get("ssl.keystore.location", "").lower().endswith(".jks"):
        raise BadProperties(
            "only Java reads a JKS ssl.keystore.location. Convert it with `keytool -importkeystore "
            "-deststoretype PKCS12`"
        )
    if key_type == "PEM" and (own := taken.pop("ssl.keystore.location", None)):
        settings |= {"ssl.certificate.location": own, "ssl.key.location": own}
    return settings
