"""Real API servers of two versions on one etcd, behind a balancer, all on loopback."""

import json
import random
import secrets
import select
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from outside.host import Json, tool
from outside.judges import Objection

START_SECONDS_MAX = 180


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Balancer(socketserver.ThreadingTCPServer):
    """Gives each connection to a server at random, and counts them."""

    daemon_threads = True

    def __init__(self, ports: dict[str, int]) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.ports, self.connections, self._dice = ports, Counter[str](), random.Random(0)

    def finish_request(self, request: Json, client_address: Json) -> None:
        version = self._dice.choice(list(self.ports))
        self.connections[version] += 1
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.ports[version])) as server:
            others = {request: server, server: request}
            for end in others:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (ready := select.select(list(others), [], [])[0][0]).recv(65536):
                others[ready].sendall(data)


class Api:
    """An administrator's client."""

    def __init__(self, port: int, token: str, authority: Path) -> None:
        self._url, self._authority, self._session = f"https://127.0.0.1:{port}", str(authority), requests.Session()
        self._token = token
        self._session.trust_env = False
        self._session.headers["Authorization"] = f"Bearer {token}"

    def send(
        self, method: str, path: str, body: Json = None, headers: dict[str, str] | None = None
    ) -> requests.Response:
        url = self._url + path
        return self._session.request(method, url, json=body, headers=headers, verify=self._authority, timeout=60)

    def call(self, method: str, path: str, body: Json = None) -> Json:
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        reply = self.send(method, path, body, {"Content-Type": kind})
        if not reply.ok:
            raise Objection(f"{method} {path}: {reply.text}")
        return reply.json()

    def create(self, manifest: Json) -> None:
        """With its status, as its controller would write it."""
        self.call("POST", collection_of(manifest), manifest)
        if "status" in manifest:
            self.call("PATCH", f"{path_of(manifest)}/status", {"status": manifest["status"]})

    def items(self, path: str) -> list[Json]:
        return list(self.call("GET", path)["items"])

    def kubeconfig(self) -> str:
        cluster = {"server": self._url, "certificate-authority": self._authority}
        return kubeconfig(cluster, {"token": self._token})

    def is_ready(self) -> bool:
        try:
            return self.send("GET", "/readyz").ok
        except (OSError, ssl.SSLError):
            return False


def kubeconfig(cluster: Json, user: Json) -> str:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "eks", "cluster": cluster}],
        "users": [{"name": "eks", "user": user}],
        "contexts": [{"name": "eks", "context": {"cluster": "eks", "user": "eks"}}],
        "current-context": "eks",
    }
    return json.dumps(config)


def collection_of(manifest: Json) -> str:
    root = "/api" if manifest["apiVersion"] == "v1" else "/apis"
    namespace = manifest["metadata"].get("namespace")
    return (
        f"{root}/{manifest['apiVersion']}{f'/namespaces/{namespace}' if namespace else ''}/{manifest['kind'].lower()}s"
    )


def path_of(manifest: Json) -> str:
    return f"{collection_of(manifest)}/{manifest['metadata']['name']}"


@dataclass
class ControlPlane:
    api: Api
    balancer: Balancer
    authority: str
    launcher: "Launcher"

    def retire(self, version: str) -> None:
        del self.balancer.ports[version]
        self.launcher.processes[version].kill()

    def start_controllers(self, version: str) -> None:
        """The scheduler, and the controllers of workloads and budgets. No kubelet would renew a node's lease."""
        config = self.launcher.file("admin.json", self.api.kubeconfig())
        flags: dict[str, object] = {"kubeconfig": config, "leader-elect": "false", "secure-port": 0}
        flags |= {"kube-api-qps": 500, "kube-api-burst": 500}
        controllers = "deployment,replicaset,statefulset,daemonset,job,disruption,podgc"
        for name, more in [("kube-scheduler", {}), ("kube-controller-manager", {"controllers": controllers})]:
            self.launcher.start(name, tool(f"{version}/bin/{name}"), flags | more, lambda: True)


class Launcher:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self.processes = cleanup, dict[str, subprocess.Popen[bytes]]()
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

    def file(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def start(self, name: str, program: Path, flags: dict[str, object], is_ready: Callable[[], bool]) -> None:
        log = self._cleanup.enter_context((self.folder / f"{name}.log").open("wb"))
        command = [str(program), *(f"--{flag}={value}" for flag, value in flags.items())]
        process = self.processes[name] = self._cleanup.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self._cleanup.callback(process.kill)
        deadline = time.monotonic() + START_SECONDS_MAX
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise Objection(f"{name} did not start:\n{Path(log.name).read_text()[-2000:]}")
            time.sleep(0.2)


def start_etcd(launcher: Launcher) -> str:
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    flags: dict[str, object] = {"data-dir": launcher.folder / "etcd", "initial-cluster": f"default={peers}"}
    flags |= dict.fromkeys(["listen-client-urls", "advertise-client-urls"], clients)
    flags |= dict.fromkeys(["listen-peer-urls", "initial-advertise-peer-urls"], peers)
    # The API servers wait for it by themselves.
    launcher.start("etcd", tool("1.34/bin/etcd"), flags, lambda: True)
    return clients


def signing_key() -> str:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    return key.private_bytes(*form).decode()


def webhook_config(launcher: Launcher, url: str, authority: str) -> Path:
    cluster = {"server": url, "certificate-authority": str(launcher.file("webhook.pem", authority))}
    return launcher.file("webhook.json", kubeconfig(cluster, {}))


@contextmanager
def control_plane(versions: list[str], authenticator: tuple[str, str]) -> Iterator[ControlPlane]:
    """As on EKS, tokens are reviewed by a webhook, and RBAC decides the rest."""
    with ExitStack() as cleanup:
        launcher, token = Launcher(cleanup), secrets.token_hex()
        key, authority = launcher.file("accounts.key", signing_key()), launcher.folder / "apiserver.crt"
        flags = {
            "etcd-servers": start_etcd(launcher),
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "cert-dir": launcher.folder,
            "service-cluster-ip-range": "10.100.0.0/24",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "token-auth-file": launcher.file("tokens.csv", f"{token},admin,admin,system:masters"),
            "authentication-token-webhook-config-file": webhook_config(launcher, *authenticator),
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            # No controller runs that would make the accounts, or take a new node's taint away.
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
        }
        ports = {version: free_port() for version in versions}
        for version, port in ports.items():
            api = Api(port, token, authority)
            launcher.start(version, tool(f"{version}/bin/kube-apiserver"), flags | {"secure-port": port}, api.is_ready)
        balancer = cleanup.enter_context(Balancer(ports))
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        cleanup.callback(balancer.shutdown)
        yield ControlPlane(api, balancer, authority.read_text(), launcher)
