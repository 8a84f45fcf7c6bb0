"""deploy/compose.yaml, read by Compose itself. With no engine, its services are started by hand."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.deploy.node import translated
from tests.deployment import PATIENCE
from tests.services.install import program
from tests.services.kafka import VERSION, LocalKafka
from tests.services.process import Process, free_port, wait_until
from tests.services.web import answers, get
from tests.support import COMMAND, ROOT, run_program


def mounted(service, path):
    """The file of the checkout that a container sees at `path`."""
    [found] = [
        Path(volume["source"], Path(path).relative_to(volume["target"]))
        for volume in service["volumes"]
        if Path(path).is_relative_to(volume["target"])
    ]
    assert found.exists()
    assert not found.is_symlink(), "its target is not in the container"
    return found


def config_file(service):
    [path] = [flag.partition("=")[2] for flag in service["command"] if flag.startswith("--config.file=")]
    return Path(path)


def test_every_published_port_binds_loopback(services):
    published = {
        (port["host_ip"], port["published"]) for service in services.values() for port in service.get("ports", [])
    }
    assert published == {("127.0.0.1", port) for port in ("3000", "9090", "9092", "9093", "9847")}


def test_the_image_is_built_from_the_dockerfile(services):
    for name in "stream", "exporter", "demo":
        assert Path(services[name]["build"]["context"], services[name]["build"]["dockerfile"]).samefile(
            ROOT / "deploy/Dockerfile"
        )


def test_prometheus_and_alertmanager_accept_their_mounted_files(services):
    prometheus, alertmanager = services["prometheus"], services["alertmanager"]
    config = mounted(prometheus, config_file(prometheus))
    [rules] = yaml.safe_load(config.read_text())["rule_files"]
    assert mounted(prometheus, config_file(prometheus).parent / rules).samefile(
        ROOT / "helm/rolloutwatch/files/rules.yaml"
    )
    for tool, *args in [
        ("promtool", "check", "config", "--syntax-only", config),
        ("amtool", "check-config", mounted(alertmanager, config_file(alertmanager))),
    ]:
        result = run_program(program(tool), *args, cwd=program(tool).parents[2])
        assert result.returncode == 0, result.stdout + result.stderr


def test_grafana_is_given_prometheus_and_the_three_dashboards(services):
    grafana = services["grafana"]

    def provisioned(kind):
        [path] = mounted(grafana, f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(path.read_text())

    [source] = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    [provider] = provisioned("dashboards")["providers"]
    for name in "fleet", "run", "pipeline":
        assert json.loads(mounted(grafana, f"{provider['options']['path']}/{name}.json").read_text())["uid"]
    assert mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()


@pytest.mark.long
def test_the_services_commands_carry_the_demos_failure_to_an_alert(services, tmp_path):
    ports = {port: free_port() for port in ("9092", "19092", "19093", "9847", "9848", "9090", "9093")}
    hosts = {f"{name}:{port}": f"127.0.0.1:{ports[port]}" for name in services for port in ports}
    local = {"0.0.0.0": "127.0.0.1", **ports, **hosts, "/var/lib/kafka/data": "data", "python": sys.executable}
    store, secrets = services["exporter"]["volumes"]
    local |= {store["target"]: tmp_path / "volume", secrets["target"]: tmp_path / "secrets"}

    [volume] = services["token"]["volumes"]
    assert volume["source"] == secrets["source"]
    assert secrets in services["prometheus"]["volumes"]
    (tmp_path / "secrets").mkdir()
    words = services["token"]["entrypoint"] + services["token"]["command"]
    maker = [translated(word, local | {volume["target"]: tmp_path / "secrets"}) for word in words]
    [printed] = {run_program(*maker).stdout.split()[-1] for _ in range(2)}

    def is_healthy(name):
        _, *check = services[name]["healthcheck"]["test"]
        return run_program(*(translated(word, local) for word in check), env={"no_proxy": "*"}).returncode == 0

    def start(name):
        service = services[name]
        variables = {key: translated(value, local) for key, value in service["environment"].items()}
        command = [COMMAND, *(translated(word, local) for word in service["command"])]
        process = stack.enter_context(Process(command, tmp_path / f"{name}.log", variables | {"TMPDIR": str(tmp_path)}))
        if "healthcheck" in service:
            process.wait_until_ready(lambda: is_healthy(name), PATIENCE, name)

    assert services["kafka"]["image"] == f"apache/kafka:{VERSION}"
    settings = {
        key.removeprefix("KAFKA_").lower().replace("_", "."): translated(value, local)
        for key, value in services["kafka"]["environment"].items()
    }
    kafka = LocalKafka(tmp_path / "kafka")
    kafka._settings = settings  # These alone, as in the image.
    with ExitStack() as stack:
        assert not is_healthy("kafka")
        stack.enter_context(kafka)
        assert is_healthy("kafka")
        for name in "stream", "exporter", "demo":
            start(name)

        metrics = f"http://{hosts['exporter:9847']}/metrics"
        assert (answers(metrics), answers(metrics, {"Authorization": f"Bearer {printed}"})) == (False, True)

        for volume in [volume for volume in services["prometheus"]["volumes"] if volume != secrets]:
            copy = local[volume["target"]] = tmp_path / Path(volume["target"]).name
            if volume["type"] == "bind":
                copy.write_text(translated(Path(volume["source"]).read_text(), local))
        url = f"http://{hosts['prometheus:9090']}"
        flags = [translated(flag, local) for flag in services["prometheus"]["command"]]
        command = [program("prometheus"), *flags, f"--web.listen-address={hosts['prometheus:9090']}"]
        prometheus = stack.enter_context(Process(command, tmp_path / "prometheus.log"))
        prometheus.wait_until_ready(lambda: answers(f"{url}/-/ready"), PATIENCE, "Prometheus")

        def firing():
            alerts = json.loads(get(f"{url}/api/v1/alerts"))["data"]["alerts"]
            return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"}

        assert wait_until(firing, PATIENCE, "an alert") == {"RolloutRewardMissing"}
        assert list((tmp_path / "volume/store").iterdir())
        [target] = json.loads(get(f"{url}/api/v1/alertmanagers"))["data"]["activeAlertmanagers"]
        assert hosts[f"alertmanager:{services['alertmanager']['ports'][0]['target']}"] in target["url"]
        from_the_host = run_program(COMMAND, "doctor", "--brokers", hosts["kafka:9092"], cwd=tmp_path)
        assert from_the_host.returncode == 0, from_the_host.stdout
