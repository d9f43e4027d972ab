"""What the chart renders. Nothing here needs a cluster."""

import functools
import json
import re
import subprocess
import unittest
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/notahuman"
SERVICES = ["challenge", "verify", "token", "management", "events"]
PRODUCTION = yaml.safe_load((CHART / "values-production.yaml").read_text())
EVERYTHING = {
    "account": {"existingSecret": "account"},
    "controller": {"enabled": True, "namespaces": ["shop", "123"]},
    "httpRoute": {"enabled": True, "parentRefs": [{"name": "public"}]},
}


@functools.cache
def helm(values, release):
    command = ["helm", "template", release, CHART, "--namespace=home", "--values=-"]
    return subprocess.run(command, input=values, capture_output=True, text=True, check=False)


def attempt(values, release="notahuman"):
    return helm(json.dumps({"publicUrl": "https://verify.example", **values}), release)


def render(values, kind=None, release="notahuman"):
    done = attempt(values, release)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each and kind in (None, each["kind"])]


def component(each):
    return each["metadata"]["labels"]["app.kubernetes.io/component"]


def pods(values):
    """Each pod's spec, by its component."""
    found = {}
    for each in render(values):
        spec = each.get("spec", {})
        spec = spec.get("jobTemplate", {}).get("spec", spec)
        if each["kind"] == "Pod" or "template" in spec:
            found[component(each)] = spec.get("template", each)["spec"]
    return found


def env(values, name="verify"):
    variables = pods(values)[name]["containers"][0]["env"]
    by_name = {variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in variables}
    assert len(by_name) == len(variables), "a variable is set twice"
    return by_name


class Chart(unittest.TestCase):
    def test_a_creds_file_reaches_only_the_services_that_use_nats(self):
        values = {"nats": {"existingSecret": "stores", "credsKey": "nats.creds"}}
        found = pods(values)
        for name in SERVICES:
            path = env(values, name).get("NOTAHUMAN_NATS_CREDS_FILE")
            mounts = {mount["name"]: mount["mountPath"] for mount in found[name]["containers"][0]["volumeMounts"]}
            files = [
                (volume["secret"]["secretName"], item["key"], f"{mounts[volume['name']]}/{item['path']}")
                for volume in found[name]["volumes"]
                for item in volume["secret"].get("items", [])
            ]
            uses_nats = name in ("verify", "token", "events")
            self.assertEqual(files, [("stores", "nats.creds", path)] if uses_nats else [], name)
        self.assertIn("nats.existingSecret", attempt({"nats": {"credsKey": "nats.creds"}}).stderr)

    def test_the_services_that_face_strangers_do_not_get_the_databases_owner(self):
        for name in SERVICES:
            is_verifier = name in ("challenge", "verify", "token")
            bundled = env({}, name)
            role = "notahuman_verifier" if is_verifier else "notahuman"
            self.assertTrue(bundled["NOTAHUMAN_DATABASE_URL"].startswith(f"postgres://{role}:"), name)
            self.assertEqual("POSTGRES_PASSWORD" in bundled, not is_verifier, name)
            key = env(PRODUCTION, name)["NOTAHUMAN_DATABASE_URL"]["secretKeyRef"]["key"]
            self.assertEqual(key, "postgres-verifier" if is_verifier else "postgres")
        for values in ({}, PRODUCTION):
            migrate = pods(values)["management"]["initContainers"][0]["args"]
            self.assertEqual(migrate, ["migrate", "--verifier-role", "notahuman_verifier"])
        only_the_owner = {"postgres": {"existingSecret": "stores"}}
        self.assertEqual(env(only_the_owner)["NOTAHUMAN_DATABASE_URL"]["secretKeyRef"]["key"], "url")
        self.assertEqual(pods(only_the_owner)["management"]["initContainers"][0]["args"], ["migrate"])

    def test_every_pod_is_restricted_and_has_only_what_it_needs(self):
        found = pods(EVERYTHING)
        self.assertEqual(len(found), 12)
        for name, pod in found.items():
            with self.subTest(name):
                self.assertTrue(pod["securityContext"]["runAsNonRoot"])
                self.assertEqual(pod["securityContext"]["seccompProfile"], {"type": "RuntimeDefault"})
                self.assertEqual(pod["automountServiceAccountToken"], name in ("setup", "rotate-keys", "controller"))
                self.assertEqual("notahuman-keys" in json.dumps(pod.get("volumes")), name in ("verify", "token"))
                for container in pod["containers"] + pod.get("initContainers", []):
                    self.assertEqual(container["securityContext"]["capabilities"], {"drop": ["ALL"]})
                    self.assertIs(container["securityContext"]["allowPrivilegeEscalation"], False)
                    self.assertIn("memory", container["resources"]["limits"])

    def test_the_controller_has_rights_only_in_its_namespaces(self):
        bindings = [each for each in render(EVERYTHING) if each["kind"].endswith("RoleBinding")]
        places = {(each["kind"], each["metadata"]["namespace"]) for each in bindings if component(each) == "controller"}
        self.assertEqual(places, {("RoleBinding", "shop"), ("RoleBinding", "123")})

    def test_rendering_is_repeatable_and_holds_no_secret(self):
        values = json.dumps({"publicUrl": "https://verify.example", **EVERYTHING})
        self.assertEqual(attempt(EVERYTHING).stdout, helm.__wrapped__(values, "notahuman").stdout)
        self.assertEqual(render(EVERYTHING, "Secret"), [])
        for template in (CHART / "templates").rglob("*.*"):
            self.assertNotRegex(template.read_text(), r"\blookup\b")

    def test_both_kinds_of_route_send_each_documented_path_to_its_service(self):
        rules = render(EVERYTHING, "Ingress")[0]["spec"]["rules"][0]["http"]["paths"]
        ingress = {rule["path"]: rule["backend"]["service"]["name"] for rule in rules}
        rules = render(EVERYTHING, "HTTPRoute")[0]["spec"]["rules"]
        self.assertEqual(
            ingress, {m["path"]["value"]: r["backendRefs"][0]["name"] for r in rules for m in r["matches"]}
        )

        # A route is declared in the crate of the service that answers it.
        for service in SERVICES:
            source = "".join(file.read_text() for file in (ROOT / "services" / service / "src").rglob("*.rs"))
            paths = re.findall(r'(?:path = |\.route\(\s*)"(/[^"]*)"', source)
            self.assertTrue(paths)
            for path in paths:
                prefix = max((prefix for prefix in ingress if path.startswith(prefix)), key=len)
                self.assertEqual(ingress[prefix], f"notahuman-{service}", path)

    def test_the_ingress_records_no_url_whatever_else_it_is_annotated_with(self):
        annotations = render(PRODUCTION, "Ingress")[0]["metadata"]["annotations"]
        self.assertEqual(annotations.pop("cert-manager.io/cluster-issuer"), "letsencrypt")
        switches = {re.split("[./]", name)[-1]: value for name, value in annotations.items()}
        expected = ["enable-access-log", "enable-opentelemetry", "accesslogs", "tracing"]
        self.assertEqual(switches, dict.fromkeys(expected, "false"))
        without = render({"ingress": {"annotations": dict.fromkeys(annotations)}}, "Ingress")[0]
        self.assertNotIn("annotations", without["metadata"])

    def test_the_public_url_is_taken_as_people_type_it(self):
        for typed, host in [
            (" HTTPS://Verify.Example/ ", "verify.example"),
            ("verify.example", "verify.example"),
            ("http://localhost:8080", "localhost"),
            ("http://192.0.2.1:8080", None),
            ("http://[2001:db8::1]", None),
        ]:
            self.assertEqual(render({"publicUrl": typed}, "Ingress")[0]["spec"]["rules"][0].get("host"), host)

    def test_settings_become_the_servers_variables(self):
        settings = {"limits": {"verify.site": 6000000, "verify.agent@agent_nova_8f2a": 9}, "limitScale": 0.5}
        tracing = {"endpoint": "http://collector:4318", "sampleRatio": 0}
        extra = [{"name": "OTEL_TRACES_SAMPLER", "value": "always_on"}]
        variables = env({"settings": settings, "tracing": tracing, "extraEnv": extra})
        self.assertEqual(variables["NOTAHUMAN_LIMITS"], "verify.agent@agent_nova_8f2a=9,verify.site=6000000")
        self.assertEqual(variables["NOTAHUMAN_LIMIT_SCALE"], "0.5")
        self.assertEqual(variables["NOTAHUMAN_MAX_BACKLOG"], "2000000")
        self.assertEqual((variables["OTEL_TRACES_SAMPLER"], variables["OTEL_TRACES_SAMPLER_ARG"]), ("always_on", "0"))
        documented = (ROOT / "docs/settings.md").read_text()
        for name in variables:
            if name.startswith("NOTAHUMAN_"):
                self.assertIn(f"| `{name.removeprefix('NOTAHUMAN_')}` |", documented)

    def test_only_management_gets_the_settings_of_mail_and_company_sign_in(self):
        settings = {"passwords": False, "webhookAllow": ["http://hooks.internal"], "dnsServers": ["10.0.0.2", "::1"]}
        values = {**PRODUCTION, "settings": settings}
        expected = {
            "NOTAHUMAN_SMTP_URL": {"secretKeyRef": {"name": "notahuman-mail", "key": "url"}},
            "NOTAHUMAN_MAIL_FROM": "Example <verify@example.com>",
            "NOTAHUMAN_OIDC_ISSUER": "https://login.example",
            "NOTAHUMAN_OIDC_CLIENT_ID": "notahuman",
            "NOTAHUMAN_OIDC_CLIENT_SECRET": {"secretKeyRef": {"name": "notahuman-oidc", "key": "clientSecret"}},
            "NOTAHUMAN_OIDC_DOMAINS": "example.com",
            "NOTAHUMAN_PASSWORDS": "off",
        }
        for name in [*SERVICES, "controller"]:
            found = {variable: value for variable, value in env(values, name).items() if variable in expected}
            self.assertEqual(found, expected if name == "management" else {}, name)
        self.assertEqual(expected.keys() & env({}, "management").keys(), set())
        self.assertEqual(env(values, "events")["NOTAHUMAN_WEBHOOK_ALLOW"], "http://hooks.internal")
        self.assertEqual(env(values, "management")["NOTAHUMAN_DNS_SERVERS"], "10.0.0.2,::1")
        extra = {**values, "extraEnv": [{"name": "NOTAHUMAN_MAIL_FROM", "value": "other@example.com"}]}
        self.assertEqual(env(extra, "management")["NOTAHUMAN_MAIL_FROM"], "other@example.com")

    def test_the_production_example_runs_no_store_and_scales_itself(self):
        self.assertEqual(render(PRODUCTION, "StatefulSet"), [])
        scaled = {component(each) for each in render(PRODUCTION, "HorizontalPodAutoscaler")}
        self.assertEqual(scaled, {"challenge", "verify", "token"})
        for deployment in render(PRODUCTION, "Deployment"):
            self.assertEqual("replicas" not in deployment["spec"], component(deployment) in scaled)
        source = {"secretKeyRef": {"name": "notahuman-stores", "key": "redis"}}
        self.assertEqual(env(PRODUCTION)["NOTAHUMAN_REDIS_URL"], source)
        for rule in render(PRODUCTION, "PrometheusRule")[0]["spec"]["groups"][0]["rules"]:
            self.assertIn('namespace="home"', rule["expr"])
            self.assertIn(f"`{rule['alert']}`", (ROOT / "docs/operations.md").read_text())
        self.assertTrue(json.loads(render(PRODUCTION, "ConfigMap")[0]["data"]["notahuman.json"])["panels"])

    def test_a_new_image_gets_a_new_job_and_leaves_the_stores_alone(self):
        before, after = {}, {"image": {"tag": "next"}}
        self.assertNotEqual(*(render(values, "Job")[0]["metadata"]["name"] for values in (before, after)))
        self.assertEqual(render(before, "StatefulSet"), render(after, "StatefulSet"))

    def test_a_long_release_name_fits(self):
        for each in render(EVERYTHING, release="r" * 53):
            self.assertLessEqual(len(each["metadata"]["name"]), 52)

    def test_wrong_values_are_refused_by_name(self):
        for values, named in [
            ({"publicUrl": ""}, "publicUrl"),
            ({"publicUrl": "https://verify.example/path"}, "no path"),
            ({"replicas": 3}, "replicas"),
            ({"services": {"verify": {"replica": 3}}}, "replica"),
            ({"settings": {"signup": "no"}}, "signup"),
            ({"controller": {"enabled": True, "namespaces": ["shop"]}}, "account.existingSecret"),
            ({**EVERYTHING, "controller": {"enabled": True}}, "controller.namespaces"),
            ({"httpRoute": {"enabled": True}}, "parentRefs"),
            ({"nats": {"streamReplicas": 3}}, "nats.existingSecret"),
            ({"postgres": {"existingSecret": "stores", "verifierRole": "verifier"}}, "postgres.verifierKey"),
            ({"postgres": {"verifierRole": "verifier", "verifierKey": "verifier"}}, "postgres.existingSecret"),
            ({"supabase": {"url": "https://project.example"}}, "supabase.key"),
            ({"mail": {"existingSecret": "mail"}}, "mail.from"),
            ({"oidc": {"issuer": "https://login.example"}}, "oidc.clientId"),
            ({"oidc": {"domains": ["example.com"]}}, "need oidc.issuer"),
            ({"oidc": PRODUCTION["oidc"], "supabase": {"url": "https://a.example", "key": "k"}}, "or supabase.url"),
            ({"settings": {"passwords": "off"}}, "nobody could sign in"),
            ({"privateCa": {"secret": "a", "configMap": "b"}}, "not both"),
            ({"defaults": {"autoscaling": {"enabled": True, "minReplicas": 9}}}, "maxReplicas"),
        ]:
            with self.subTest(named):
                self.assertNotEqual(attempt(values).returncode, 0)
                self.assertIn(named, attempt(values).stderr)
