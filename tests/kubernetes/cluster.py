"""The cluster under test, through kubectl and helm."""

import base64
import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
IMAGE = os.environ["CLUSTER_IMAGE"]
SERVER = Path(os.environ["CARGO_TARGET_DIR"], os.environ.get("PROFILE", "debug"), "notahuman-server")
INGRESS = os.environ.get("CLUSTER_INGRESS", "http://127.0.0.1").rstrip("/")
# No DNS knows this host: we send it as a header, and a pod gets it as a host alias.
HOST = "notahuman.test"
INGRESS_IP, _, INGRESS_PORT = os.environ.get("CLUSTER_INGRESS_FROM_PODS", "").partition(":")
PUBLIC_URL = f"http://{HOST}" if INGRESS_PORT in ("", "80") else f"http://{HOST}:{INGRESS_PORT}"
SERVICES = ["challenge", "verify", "token", "management", "events"]
# Limits are there to end a hang, not to time anything.
PATIENCE = 420


def run(*command, stdin=None, check=True):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=ROOT, check=False)
    assert done.returncode == 0 or not check, f"{command}:\n{done.stdout[-6000:]}{done.stderr[-6000:]}"
    return done.stdout


def eventually(what, attempt):
    deadline = time.monotonic() + PATIENCE
    while not (answer := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(1)
    return answer


class Namespace:
    def __init__(self, name):
        self.name = name

    def create(self):
        run("kubectl", "create", "namespace", self.name)
        run("kubectl", "label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")

    def delete(self):
        run("kubectl", "delete", "namespace", self.name, "--ignore-not-found", f"--timeout={PATIENCE}s")

    def kubectl(self, *arguments, **options):
        return run("kubectl", "--namespace", self.name, *arguments, **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--ignore-not-found", "--output=json") or "null")

    def apply(self, manifest):
        self.kubectl("apply", "--filename=-", stdin=json.dumps(manifest))

    def secret(self, name):
        data = (self.get("secret", name) or {}).get("data", {})
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def put_secret(self, name, entries):
        self.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries})

    def pods(self, *components):
        pods = self.get("pods", "--selector", f"app.kubernetes.io/component in ({','.join(components)})")
        return pods["items"] if pods else []

    def helm(self, verb, *arguments, **options):
        return run("helm", verb, "notahuman", *arguments, "--namespace", self.name, f"--timeout={PATIENCE}s", **options)

    def deploy(self, values, image=IMAGE, source=ROOT):
        """Installs or upgrades, and waits until only the new pods are left."""
        repository, _, tag = image.rpartition(":")
        chart = str(source / "helm/notahuman")
        values = {"publicUrl": PUBLIC_URL, "image": {"repository": repository, "tag": tag}, **values}
        local = ["--values", os.environ["CLUSTER_VALUES"]] if os.environ.get("CLUSTER_VALUES") else []
        self.helm("upgrade", chart, "--install", "--wait", *local, "--values=-", stdin=json.dumps(values))
        self.settle()

    def settle(self):
        def is_settled(pod):
            ready = any(c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", []))
            return ready and "deletionTimestamp" not in pod["metadata"]

        eventually("the pods have settled", lambda: all(map(is_settled, self.pods(*SERVICES))))

    def helm_test(self):
        log = self.helm("test", "--logs")
        assert "the proof is on record" in log, log

    def refresh_mounts(self):
        """A change to a pod makes the kubelet update its files now, and not in a minute or two."""
        holders = "app.kubernetes.io/component in (verify,token)"
        self.kubectl("annotate", "pods", "--selector", holders, "--overwrite", f"refreshed={time.time()}")

    def describe(self):
        print(self.kubectl("get", "pods,jobs,notahuman", check=False))
        print(self.kubectl("get", "events", "--field-selector=type=Warning", check=False))
        logs = ["--selector=app.kubernetes.io/name=notahuman", "--all-containers", "--prefix", "--ignore-errors"]
        print(self.kubectl("logs", *logs, check=False))
