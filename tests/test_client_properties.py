import pytest

from gateway.client_properties import BadProperties, client_properties

SCRAM = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512"}
HEAD = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n"


def read(tmp_path, text, **environment):
    (tmp_path / "client.properties").write_bytes(text.encode())
    return client_properties({"GATEWAY_KAFKA_CONFIG": str(tmp_path / "client.properties"), **environment})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sasl.username=ü\nsasl.password = p=#w", {"sasl.username": "ü", "sasl.password": "p=#w"}),
        (
            'sasl.jaas.config=a.b.ScramLoginModule required \\\n  username=\'u\' password="p;\\\\"w";',
            {"sasl.username": "u", "sasl.password": 'p;"w'},
        ),
        ("acks=0\nisolation.level=read_uncommitted\nssl.protocol=TLSv1.3\n# sasl.username=old", {}),
        ("ssl.truststore.type=PEM\nssl.truststore.location=ca.pem", {"ssl.ca.location": "ca.pem"}),
        (
            "ssl.truststore.certificates=-----BEGIN X509----- \\\n AB \\\n CD -----END X509-----",
            {"ssl.ca.pem": "-----BEGIN X509-----\nAB\nCD\n-----END X509-----"},
        ),
        ("ssl.endpoint.identification.algorithm=", {"ssl.endpoint.identification.algorithm": "none"}),
    ],
)
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_either_spelling_is_read(tmp_path, text, expected, start, line_end):
    assert read(tmp_path, start + (HEAD + text).replace("\n", line_end)) == SCRAM | expected


def test_a_variable_overrides_the_file(tmp_path):
    text = HEAD + 'sasl.jaas.config=M required username="u" password="old";'

    assert read(tmp_path, text, GATEWAY_KAFKA_SASL_PASSWORD="new")["sasl.password"] == "new"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sasl.password=CANARY", "security.protocol does not use SASL"),
        ("security.protocol=SASL_PLAINTEXT\nssl.key.password=CANARY", "does not use SSL"),
        (HEAD + "ssl.truststore.location=t.jks", "keytool -list -rfc"),
        (HEAD + "ssl.keystore.location=k.jks", "PKCS12"),
        (HEAD + 'sasl.jaas.config=M required keyTab="CANARY";', "takes only username"),
        (HEAD + "sasl.password=CANARY\\u12", "not a properties file"),
    ],
)
def test_what_cannot_be_honoured_is_refused_without_its_value(tmp_path, text, cause):
    with pytest.raises(BadProperties, match=cause) as raised:
        read(tmp_path, text)

    assert "CANARY" not in str(raised.value)
