"""An Agent that pods become by their service account, with no Secret."""

from cluster import PUBLIC_URL, eventually
from resources import change, prove_in_a_pod, run_prover, wait_for
from users import ok


def prove_as(apps, account, agent_id, audience=PUBLIC_URL):
    """Gives whether a pod that has only a projected token succeeded, and what it printed."""
    env = {"NOTAHUMAN_ISSUER": PUBLIC_URL, "NOTAHUMAN_AGENT_ID": agent_id}
    env["NOTAHUMAN_WORKLOAD_TOKEN_FILE"] = "/identity/token"
    volume = {"projected": {"sources": [{"serviceAccountToken": {"path": "token", "audience": audience}}]}}
    return run_prover(apps, env, volume, serviceAccountName=account, automountServiceAccountToken=False)


def assert_refused(outcome, cause):
    succeeded, output = outcome
    assert not succeeded and "WORKLOAD_TOKEN_INVALID" in output and cause in output, output


def a_pod_verifies_with_only_its_service_account(apps, owner):
    apps.kubectl("apply", "--filename=k8s/examples/resources.yaml", "--filename=k8s/examples/workload.yaml")
    apps.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "other"}})
    wait_for(apps, "site/shop", "Registered")
    agent = wait_for(apps, "agent/crawler", "Registered")["id"]
    assert apps.get("secret", "crawler") is None

    succeeded, token = prove_as(apps, "crawler", agent)
    assert succeeded, token
    body = {"token": token, "secret": apps.secret("shop")["NOTAHUMAN_SECRET"]}
    assert ok("POST", "tokens/verify", body)["agent"]["id"] == agent
    assert_refused(prove_as(apps, "other", agent), f"system:serviceaccount:{apps.name}:other")
    assert_refused(prove_as(apps, "crawler", agent, audience="https://other.example"), "audience")
    (key,) = owner.ok("GET", f"agents/{agent}")["keys"]
    assert key["expires_at"] and key["subject"] == f"system:serviceaccount:{apps.name}:crawler", key

    change(apps, "agent/crawler", {"serviceAccountName": "other", "published": True})
    wait_for(apps, "agent/crawler", "Registered")
    details = owner.ok("GET", f"agents/{agent}")
    assert details["agent"]["published"] and [key["status"] for key in details["keys"]] == ["revoked"], details
    assert_refused(prove_as(apps, "crawler", agent), "subject")
    change(apps, "agent/crawler", {"domain": "unproven.example"})
    wait_for(apps, "agent/crawler", "DomainNotProven")

    # An agent that had a Secret gives up its key, and can go back.
    wait_for(apps, "agent/nova", "Registered")
    apps.put_secret("copy", apps.secret("nova"))
    change(apps, "agent/nova", {"serviceAccountName": "crawler"})
    nova = wait_for(apps, "agent/nova", "Registered")["id"]
    assert apps.secret("nova") == {}
    assert "KEY_REVOKED" in prove_in_a_pod(apps, "copy")[1]
    change(apps, "agent/nova", {"serviceAccountName": None})
    wait_for(apps, "agent/nova", "Registered")
    assert apps.secret("nova") and owner.ok("GET", f"agents/{nova}/trusts")["trusts"] == []

    apps.kubectl("delete", "site/shop", "agent/nova", "agent/crawler", "--timeout=300s")
    eventually("their Secrets are gone", lambda: not apps.secret("nova") and not apps.secret("shop"))
