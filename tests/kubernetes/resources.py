"""Site and Agent resources, as an application's team uses them."""

import json
import re
import time

from cluster import HOST, IMAGE, INGRESS_IP, eventually
from users import ORIGIN, call, ok


def wait_for(apps, resource, reason):
    def has_reason():
        found = apps.get(resource)
        ready = found.get("status", {}).get("conditions", [{}])[0]
        is_current = ready.get("observedGeneration") == found["metadata"]["generation"]
        return is_current and ready["reason"] == reason and found["status"]

    return eventually(f"{resource} is {reason}", has_reason)


def change(apps, resource, spec):
    apps.kubectl("patch", resource, "--type=merge", "--patch", json.dumps({"spec": spec}))


def nudge(apps, resource):
    """Makes the controller look now, and not within a minute."""
    apps.kubectl("annotate", resource, "--overwrite", f"nudged={time.time()}")


def prove_in_a_pod(apps, secret):
    return run_prover(apps, {"NOTAHUMAN_IDENTITY": "/identity/identity.json"}, {"secret": {"secretName": secret}})


def run_prover(apps, env, volume, **more):
    """Gives whether the pod succeeded, and what it printed. It has `volume` at /identity, and `more` in its spec."""
    challenge = ok("POST", "challenges", {"site_key": apps.secret("shop")["NOTAHUMAN_SITE_KEY"]})
    container = {
        "name": "agent",
        "image": IMAGE,
        "command": ["notahuman", "prove", challenge["challenge_url"], "--origin", ORIGIN],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "volumeMounts": [{"name": "identity", "mountPath": "/identity"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "restartPolicy": "Never",
        "hostAliases": [{"ip": INGRESS_IP, "hostnames": [HOST]}],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "identity", **volume}],
        **more,
    }
    apps.kubectl("delete", "pod/agent", "--ignore-not-found")
    apps.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec})
    phase = eventually("the pod has ended", lambda: {apps.get("pod/agent")["status"]["phase"]} - {"Pending", "Running"})
    return phase == {"Succeeded"}, apps.kubectl("logs", "agent").strip()


def assert_refused(apps, secret, code):
    succeeded, output = prove_in_a_pod(apps, secret)
    assert not succeeded and code in output, output


def a_pod_verifies_with_the_mounted_secret(apps, owner):
    apps.kubectl("apply", "--filename=k8s/examples/resources.yaml")
    site, agent = wait_for(apps, "site/shop", "Registered"), wait_for(apps, "agent/nova", "Registered")
    assert [made["id"] for made in owner.ok("GET", "sites")["sites"]] == [site["id"]]
    assert [made["id"] for made in owner.ok("GET", "agents")["agents"]] == [agent["id"]]
    assert apps.kubectl("get", "agent/nova", "--no-headers").split()[:4] == ["nova", agent["id"], "True", "Registered"]

    succeeded, token = prove_in_a_pod(apps, "nova")
    assert succeeded, token
    body = {"token": token, "secret": apps.secret("shop")["NOTAHUMAN_SECRET"], "consume": True}
    assert ok("POST", "tokens/verify", body)["agent"] == {"id": agent["id"], "name": "Nova", "domain": None}


def the_dashboard_names_the_resources(apps, owner):
    token = owner.headers["authorization"].removeprefix("Bearer ")
    cookie = {"cookie": f"notahuman_access={token}; __Host-notahuman_access={token}"}
    for kind, name in [("Site", "shop"), ("Agent", "nova")]:
        path = f"/{kind.lower()}s/{wait_for(apps, f'{kind}/{name}', 'Registered')['id']}"
        assert re.search(rf"resource <code>{kind} [\w-]+/{name}</code> sets", call("GET", path, headers=cookie).text)


def a_change_applies_and_a_wrong_one_is_explained(apps):
    secret = apps.secret("shop")
    change(apps, "site/shop", {"policy": {"default": "deny"}})
    wait_for(apps, "site/shop", "Registered")
    assert_refused(apps, "nova", "AGENT_NOT_ALLOWED")
    rule = {"effect": "deny", "quota": {"requests": 1, "per": "day"}, "note": "Everyone"}
    change(apps, "site/shop", {"policy": {"default": "deny", "passTtl": 60, "rules": [rule]}})
    assert "only an allow rule" in wait_for(apps, "site/shop", "ValidationFailed")["conditions"][0]["message"]
    change(apps, "site/shop", {"policy": {"rules": [{**rule, "effect": "allow"}]}})
    wait_for(apps, "site/shop", "Registered")
    change(apps, "site/shop", {"origins": ["*.com"]})
    assert "public suffix" in wait_for(apps, "site/shop", "ValidationFailed")["conditions"][0]["message"]
    change(apps, "site/shop", {"origins": [" Shop.example/ "], "policy": None})
    wait_for(apps, "site/shop", "Registered")
    assert apps.secret("shop") == secret

    apps.put_secret("taken", {"mine": "yes"})
    change(apps, "site/shop", {"secretName": "taken"})
    wait_for(apps, "site/shop", "SecretTaken")
    assert apps.secret("taken") == {"mine": "yes"}
    change(apps, "site/shop", {"secretName": None})


def deleting_the_secret_replaces_the_key(apps):
    apps.put_secret("copy", apps.secret("nova"))
    apps.kubectl("delete", "secret/nova")
    eventually("the Secret is back", lambda: apps.secret("nova"))
    assert_refused(apps, "copy", "KEY_REVOKED")
    assert prove_in_a_pod(apps, "nova")[0]


def a_leaked_site_secret_is_replaced(apps, owner):
    leaked, path = apps.secret("shop"), f"sites/{wait_for(apps, 'site/shop', 'Registered')['id']}"
    owner.ok("PATCH", path, {"name": "Edited"})
    owner.ok("POST", f"{path}/secret", {"keep_old_for": 0})
    nudge(apps, "site/shop")
    eventually("the Secret has a new secret", lambda: apps.secret("shop") != leaked)
    for entries, status in [(leaked, 401), (apps.secret("shop"), 201)]:
        body = {"site_key": entries["NOTAHUMAN_SITE_KEY"], "secret": entries["NOTAHUMAN_SECRET"]}
        assert call("POST", "challenges", body).status_code == status
    assert owner.ok("GET", path)["site"]["name"] == "Example shop"


def what_the_owner_ends_stays_ended(apps, owner):
    apps.kubectl("apply", "--filename=k8s/examples/resources.yaml")
    site, agent = (wait_for(apps, resource, "Registered")["id"] for resource in ["site/shop", "agent/nova"])
    (key,) = owner.ok("GET", f"agents/{agent}")["keys"]
    for method, path, resource, reason in [
        ("POST", f"sites/{site}/disable", "site/shop", "SiteDisabled"),
        ("POST", f"sites/{site}/enable", "site/shop", "Registered"),
        ("DELETE", f"sites/{site}", "site/shop", "NotFound"),
        ("POST", f"agents/{agent}/keys/{key['id']}/revoke", "agent/nova", "KeyRevoked"),
        ("POST", f"agents/{agent}/disable", "agent/nova", "AgentDisabled"),
        ("POST", f"agents/{agent}/revoke", "agent/nova", "AgentRevoked"),
    ]:
        owner.ok(method, path)
        nudge(apps, resource)
        wait_for(apps, resource, reason)
    apps.kubectl("delete", "site/shop", "agent/nova", "--timeout=300s")
    assert (owner.ok("GET", "sites")["sites"], owner.ok("GET", "agents")["agents"]) == ([], [])


def deleting_a_resource_revokes_it(apps):
    apps.put_secret("copy", apps.secret("nova"))
    apps.kubectl("delete", "agent/nova", "--timeout=300s")
    assert_refused(apps, "copy", "AGENT_UNKNOWN")
    site_key = apps.secret("shop")["NOTAHUMAN_SITE_KEY"]
    apps.kubectl("delete", "site/shop", "--timeout=300s")
    assert call("POST", "challenges", {"site_key": site_key}).json()["error"]["code"] == "SITE_UNKNOWN"
    eventually("their Secrets are gone", lambda: not apps.secret("nova") and not apps.secret("shop"))
