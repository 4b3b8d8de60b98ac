"""TLS, SASL and ACLs, on a broker that demands them."""

import json
import threading
import time
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from gateway.client_properties import client_properties
from gateway.cluster import Cluster, describe_error
from gateway.local.broker import Broker
from gateway.local.process import free_port
from tests.support.certificates import write_certificate
from tests.support.rig import Rig, order, wait_for

pytestmark = pytest.mark.xdist_group("security")

PASSWORD = "CANARY-password"
MODULES = "org.apache.kafka.common.security"


class TokenEndpoint(BaseHTTPRequestHandler):
    """Gives the unsigned tokens that Kafka's default validator takes."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        parts = {"alg": "none"}, {"sub": "admin", "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
        token = "".join(
            urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    server, client = write_certificate(folder, "server"), write_certificate(folder, "admin")
    sasl, mutual = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    listener = "listener.name.sasl_ssl"
    properties = {
        "listeners": f"SASL_SSL://{sasl},SSL://{mutual}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "SASL_SSL:SASL_SSL,SSL:SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": client,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        f"{listener}.plain.sasl.jaas.config": f"{MODULES}.plain.PlainLoginModule required "
        f'user_admin="{PASSWORD}";',
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        f"{listener}.oauthbearer.sasl.jaas.config": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:CN=admin",
    }
    with Broker(properties=properties) as broker, HTTPServer(("127.0.0.1", 0), TokenEndpoint) as tokens:
        threading.Thread(target=tokens.serve_forever, daemon=True).start()
        cluster = Cluster(broker.bootstrap)
        credential = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("gateway", credential, PASSWORD.encode())
        cluster.admin.alter_user_scram_credentials([user])["gateway"].result()
        cluster.ensure_topic("probe", partitions=1)
        trust = f"ssl.truststore.type=PEM\nssl.truststore.location={server}\n"
        yield SimpleNamespace(
            cluster=cluster, sasl=sasl, mutual=mutual, trust=trust, client=client, tokens=tokens
        )
        tokens.shutdown()


def login(secured, mechanism, options):
    jaas = f"sasl.jaas.config=Module required {options};\n"
    return f"{secured.trust}security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\n{jaas}"


def connect(tmp_path, bootstrap, text):
    (tmp_path / "client.properties").write_text(text)
    return Cluster(
        bootstrap, client_properties({"GATEWAY_KAFKA_CONFIG": str(tmp_path / "client.properties")})
    )


def test_plain_oauth_and_mutual_tls_log_in(secured, tmp_path):
    plain = login(secured, "PLAIN", f'username="admin" password="{PASSWORD}"')
    oauth = login(secured, "OAUTHBEARER", 'clientId="admin" clientSecret="s"')
    oauth += f"sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:{secured.tokens.server_port}/"
    mutual = (
        f"{secured.trust}security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location={secured.client}"
    )

    for bootstrap, text in ((secured.sasl, plain), (secured.sasl, oauth), (secured.mutual, mutual)):
        assert connect(tmp_path, bootstrap, text).topic("probe").partitions == 1


def test_a_refused_connection_names_its_cause(secured, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.cluster.REQUEST_TIMEOUT_S", 3.0)
    wrong = login(secured, "PLAIN", 'username="admin" password="CANARY-wrong"')
    untrusted = wrong.replace(secured.trust, f"ssl.ca.location={secured.client}\n")

    for text, cause in ((wrong, "Invalid username or password"), (untrusted, "certificate verify failed")):
        with pytest.raises(KafkaException) as raised:
            connect(tmp_path, secured.sasl, text).topic("probe")
        assert cause in describe_error(raised.value)
        assert "CANARY" not in describe_error(raised.value)


def documented_acls(rig):
    """The rows of the manual's table, with this contract's names."""
    page = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
    for row in page.partition("## ACLs")[2].partition("\n## ")[0].splitlines():
        if row.startswith(("| Topic", "| Group", "| Transactional")):
            kind, names, operations, _ = (cell.strip() for cell in row.strip("|").split("|"))
            kind = kind.replace(" ", "_")
            for name in names.replace("`", "").replace("orders", rig.name).split(", "):
                pattern = "prefixed" if name.endswith("*") and name != "*" else "literal"
                for operation in operations.replace("Configs", "_configs").split(", "):
                    resource = name.removesuffix("*") or "*"
                    yield AclBinding(kind, resource, pattern, "User:gateway", "*", operation, "allow")


def test_the_documented_acls_are_enough_over_scram_and_tls(secured, unique, tmp_path):
    rig, admin = Rig(secured.cluster, unique, tmp_path), secured.cluster.admin
    (tmp_path / "client.properties").write_text(login(secured, "SCRAM-SHA-512", 'username="gateway"'))
    rig.environment |= {"GATEWAY_BOOTSTRAP": secured.sasl, "GATEWAY_KAFKA_SASL_PASSWORD": PASSWORD}
    flag = "--kafka-config", tmp_path / "client.properties"
    acls = list(documented_acls(rig))
    withheld = [
        acl for acl in acls if (acl.name, acl.operation.name) in ((rig.v2, "CREATE"), ("*", "DESCRIBE"))
    ]

    def grant(granted):
        for future in admin.create_acls(granted).values():
            future.result()

    with rig.resources:
        grant([acl for acl in acls if acl not in withheld])
        rig.create_source()
        rig.start(*flag)
        rig.send(order(1), order(2, total_cents=0))
        rig.wait_for_records(rig.v1, 1)
        command = (
            f"kafka-topics.sh --bootstrap-server {secured.sasl} --create --topic {rig.v2} --partitions 2"
        )
        assert command in rig.wait_for_hold(rig.v2, "unwritable")["message"]
        blind = rig.command("migrate", "retire", rig.folder, "--version", 1, *flag)
        assert (blind.returncode, "Describe on every group" in blind.stderr) == (3, True), blind.stdout

        grant(withheld)
        rig.assert_exactly_once()
        for arguments in (("dlq", "redrive"), ("migrate", "verify"), ("migrate", "status")):
            result = rig.command(*arguments, rig.folder, *flag)
            assert result.returncode != 3 and "Traceback" not in result.stderr, result
        wait_for(lambda: rig.status()["problem"] is None)
        assert "CANARY" not in rig.log()
