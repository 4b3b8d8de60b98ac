import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gateway.cli.broker import broker as broker_command
from gateway.cluster import Cluster
from gateway.local.broker import Broker, SetupError


def write_in_a_transaction(cluster, topic):
    cluster.ensure_topic(topic, partitions=1)
    producer = cluster.producer({"transactional.id": topic})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, b"value")
    producer.commit_transaction(30)


def test_transactions_work(cluster, unique):
    write_in_a_transaction(cluster, unique)

    assert cluster.end_offsets(unique, [0])[0] >= 1


def test_a_restart_keeps_the_data_and_port():
    with Broker(properties={"message.max.bytes": 123456}) as broker:
        bootstrap, log = broker.bootstrap, broker.log
        topic = Cluster(bootstrap).ensure_topic("kept", partitions=2)
        assert topic.max_record_bytes == 123456
        for end in (broker.stop, broker.kill):
            end()
            assert not broker.running
            broker.start()
            assert Cluster(bootstrap).topic("kept") == topic

    assert not log.parent.exists()


def test_the_command_keeps_its_data_folder_and_stops_on_sigterm(tmp_path):
    data = tmp_path / "dätä 🙂"
    command = [sys.executable, "-c", "from gateway.cli.broker import broker; broker()"]
    with subprocess.Popen([*command, "--port", "0", "--data", data], stdout=subprocess.PIPE) as process:
        try:
            bootstrap = process.stdout.readline().decode().split()[4].rstrip(".")
            topic = Cluster(bootstrap).ensure_topic("kept", partitions=1)
        finally:
            process.terminate()
    assert process.returncode == 0

    with Broker(data=data) as broker:
        assert Cluster(broker.bootstrap).topic("kept") == topic


def test_a_busy_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(broker_command, ["--port", str(port)])

    assert result.exit_code == 1
    assert f"cannot listen on 127.0.0.1:{port}: address already in use" in result.output


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SetupError, match="something other than Kafka's data"), Broker(data=tmp_path):
        pass

    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_bad_setting_is_named():
    with pytest.raises(SetupError, match=r"num\.partitions"), Broker(properties={"num.partitions": "many"}):
        pass
