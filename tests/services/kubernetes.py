"""A Kubernetes API server, which validates and stores objects. There are no controllers, so no pod runs."""

import contextlib
import os
import secrets
import ssl
import subprocess
from pathlib import Path

import yaml

from tests.services.certificates import issue_certificates
from tests.services.install import program
from tests.services.process import Process, free_port
from tests.services.web import answers

START_TIMEOUT = 90


class ApiServer:
    def __init__(self, directory: Path):
        self.directory = directory.absolute()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.kubeconfig = self.directory / "kubeconfig"
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._token = secrets.token_hex(16)
        self._certificates = issue_certificates(self.directory)

    def __enter__(self) -> "ApiServer":
        self._write_kubeconfig()
        with contextlib.ExitStack() as processes:
            etcd = processes.enter_context(self._start_etcd())
            etcd.wait_until_ready(lambda: answers(f"{self._etcd_url}/health"), START_TIMEOUT, "etcd")
            server = processes.enter_context(self._start_api_server())
            server.wait_until_ready(self._ready, START_TIMEOUT, "kube-apiserver")
            self._processes = processes.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._processes.close()

    def kubectl(self, *args: str | Path, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess:
        return self._run("kubectl", args, input, check)

    def helm(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess:
        return self._run("helm", args, None, check)

    def _run(self, name: str, args: tuple, input: str | None, check: bool) -> subprocess.CompletedProcess:
        # Variables such as HELM_KUBEAPISERVER would send the command to the developer's own cluster.
        env = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBE"))}
        env["KUBECONFIG"] = str(self.kubeconfig)
        for variable in "KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME":
            env[variable] = str(self.directory / variable.lower())
        result = subprocess.run(
            [program(name), *args], input=input or "", env=env, capture_output=True, text=True, timeout=120
        )
        if check and result.returncode:
            raise RuntimeError(f"`{name} {' '.join(map(str, args))}` failed:\n{result.stdout}{result.stderr}")
        return result

    def _start_etcd(self) -> Process:
        peer_url = f"http://127.0.0.1:{free_port()}"
        command = [
            program("etcd"),
            f"--data-dir={self.directory / 'etcd-data'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        ]
        return Process(command, self.directory / "etcd.log")

    def _start_api_server(self) -> Process:
        tokens = self.directory / "tokens.csv"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        key_and_cert = self._certificates.server_key_and_cert
        command = [
            program("kube-apiserver"),
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            # The reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            f"--tls-cert-file={key_and_cert}",
            f"--tls-private-key-file={key_and_cert}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={key_and_cert}",
            f"--service-account-signing-key-file={key_and_cert}",
            "--service-cluster-ip-range=10.96.0.0/16",
            # No controller creates the default service account that this plugin wants for every pod.
            "--disable-admission-plugins=ServiceAccount",
        ]
        return Process(command, self.directory / "kube-apiserver.log")

    def _ready(self) -> bool:
        headers = {"Authorization": f"Bearer {self._token}"}
        tls = ssl.create_default_context(cafile=self._certificates.ca)
        return all(answers(self.url + path, headers, tls) for path in ("/readyz", "/api/v1/namespaces/default"))

    def _write_kubeconfig(self) -> None:
        cluster = {"server": self.url, "certificate-authority": str(self._certificates.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "default"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(yaml.safe_dump(config))
