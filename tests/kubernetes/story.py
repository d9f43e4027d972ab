"""One installation's life, step by step. `scripts/test cluster` runs it; name steps to run only those."""

import json
import os
import shlex
import string
import sys
import tempfile
import time
from pathlib import Path

import organizations
import release
import resources
import workloads
import yaml
from cluster import INGRESS_IP, ROOT, SERVER, SERVICES, Namespace, eventually, run
from users import PASSWORD, Owner, Shop, Traffic, call, kid_of, published_kids

HOME, APPS, OUTSIDE, DEV = (Namespace(f"notahuman-{name}") for name in ["test", "test-apps", "test-outside", "dev"])
ACCOUNT = "operator@example.com"
# The address that the ingress sees us at. Only it gets the small limit.
CLIENT = os.environ.get("CLUSTER_CLIENT", "0.0.0.0/0")
UPGRADED = {
    "settings": {"signup": "closed", "limits": {f"registration.network@{CLIENT}": 3}},
    "account": {"existingSecret": "account"},
    "controller": {"enabled": True, "namespaces": [APPS.name]},
}


def uids(*components):
    return {pod["metadata"]["uid"] for pod in HOME.pods(*components)}


def reaches_every_service():
    """An ingress learns of each service by itself, and only a service gives its answer an id."""
    return all("x-request-id" in call("GET", path).headers for path in ["challenges", "verify", "jwks", "me", "events"])


def install():
    HOME.create()
    APPS.create()
    HOME.deploy({})
    HOME.helm_test()
    eventually("the ingress routes", reaches_every_service)
    shop = Shop(Owner("owner@example.com", "/auth/v1/signup"))
    shop.verify()
    shop.check_events()

    for path in ["/.well-known/jwks.json", "/api/v1/.well-known/jwks.json", f"/c/{shop.proved[0]}", "dashboard"]:
        assert call("GET", path, headers=shop.owner.headers).ok, path
    assert call("POST", "siteverify", {}).json()["success"] is False
    assert call("POST", "simulate", {}).status_code == 400
    assert call("GET", "/metrics").status_code == 404
    assert not HOME.kubectl("exec", "deploy/notahuman-token", "--", "/bin/sh", "-c", "echo shell", check=False)
    query = "select count(*) from pg_stat_activity where usename = 'notahuman_verifier'"
    assert int(HOME.kubectl("exec", "notahuman-postgres-0", "--", "psql", "--username=postgres", "-Atc", query)) >= 6
    return shop


def upgrade_under_traffic(shop):
    services, stores = uids(*SERVICES), uids("postgres", "redis", "nats")
    HOME.put_secret("account", {"email": ACCOUNT, "password": PASSWORD + "\n"})
    with Traffic(shop):
        HOME.deploy(UPGRADED)
    assert len(uids(*SERVICES) - services) == len(services) == 10, "each of the ten pods is replaced"
    assert uids("postgres", "redis", "nats") == stores, "an upgrade leaves the stores running"
    assert not call("POST", "/auth/v1/signup", {"email": "late@example.com", "password": PASSWORD}).ok
    HOME.helm_test()


def forge_a_forwarded_address(_shop):
    def register(number):
        return call("POST", "registration/keys", {}, {"x-forwarded-for": f"203.0.113.{number}"}).status_code

    # Where CLIENT is one address, this also shows that it is counted, and not the ingress.
    statuses = [register(number) for number in range(8)]
    assert statuses[0] != 429 and 429 in statuses, statuses


def rotate_keys_under_traffic(shop):
    (old,) = published_kids()
    with Traffic(shop) as traffic:
        earlier = shop.token()
        HOME.kubectl("create", "job", "rotate", "--from=cronjob/notahuman-rotate-keys")
        HOME.kubectl("wait", "job/rotate", "--for=condition=complete", "--timeout=300s")
        HOME.refresh_mounts()
        (new,) = eventually("the new key is published", lambda: published_kids() - {old})
        assert set(traffic.kids) == {old}, "it does not sign yet"
        # Instead of waiting for ten minutes.
        ring = json.loads(HOME.secret("notahuman-keys")["keys.json"])
        ring["keys"][1]["signs_from"] = ring["keys"][0]["signs_from"]
        patch = json.dumps({"stringData": {"keys.json": json.dumps(ring)}})
        HOME.kubectl("patch", "secret/notahuman-keys", "--patch-file=/dev/stdin", stdin=patch)
        HOME.refresh_mounts()
        eventually("every replica signs with it", lambda: set(traffic.kids[-10:]) == {new})
        assert shop.spend(earlier).ok


def lose_postgres_and_nats_under_traffic(shop):
    before = uids("postgres", "nats")
    with Traffic(shop) as traffic:
        # With its checkpointer stopped, Postgres cannot shut down, so it is killed and has to recover.
        in_postgres = ["exec", "notahuman-postgres-0", "--"]
        query = "select pid from pg_stat_activity where backend_type = 'checkpointer'"
        checkpointer = int(HOME.kubectl(*in_postgres, "psql", "--username=postgres", "-Atc", query))
        HOME.kubectl(*in_postgres, "sh", "-c", f"kill -STOP {checkpointer}")
        HOME.kubectl("delete", "pods", "notahuman-postgres-0", "notahuman-nats-0", "--grace-period=1")
        eventually("Postgres has recovered", lambda: call("GET", "events", headers=shop.owner.headers).ok)
        # They come back in seconds, so they are also kept away for a while.
        stores = ["statefulset/notahuman-postgres", "statefulset/notahuman-nats"]
        HOME.kubectl("scale", *stores, "--replicas=0")
        eventually("they are gone", lambda: not uids("postgres", "nats"))
        traffic.go_on_for(40)
        HOME.kubectl("scale", *stores, "--replicas=1")
        for store in stores:
            HOME.kubectl("rollout", "status", store, "--timeout=300s")
    assert not uids("postgres", "nats") & before
    HOME.settle()
    shop.check_events()


def use_resources(shop):
    owner = Owner(ACCOUNT)
    resources.a_pod_verifies_with_the_mounted_secret(APPS, owner)
    resources.the_dashboard_names_the_resources(APPS, owner)
    resources.a_change_applies_and_a_wrong_one_is_explained(APPS)
    resources.deleting_the_secret_replaces_the_key(APPS)
    resources.a_leaked_site_secret_is_replaced(APPS, owner)
    resources.deleting_a_resource_revokes_it(APPS)
    resources.what_the_owner_ends_stays_ended(APPS, owner)
    workloads.a_pod_verifies_with_only_its_service_account(APPS, owner)
    organizations.a_resource_lives_in_the_organisation_that_it_names(APPS, owner, shop.owner)
    controller = f"--as=system:serviceaccount:{HOME.name}:notahuman-controller"
    for verb, what in [("get", "secrets"), ("list", "agents")]:
        assert HOME.kubectl("auth", "can-i", verb, what, controller, check=False).strip() == "no"


def revoke_a_leaked_key(shop):
    token = shop.token()
    run(SERVER, "keys", "revoke", kid_of(token), "--secret", f"{HOME.name}/notahuman-keys")
    HOME.refresh_mounts()
    eventually("no replica publishes it", lambda: all(kid_of(token) not in published_kids() for _ in range(4)))
    assert shop.spend(token).json()["error"]["code"] == "TOKEN_INVALID"
    eventually("no replica signs with it", lambda: all(kid_of(shop.token()) != kid_of(token) for _ in range(4)))
    shop.verify()


def back_up_and_restore(shop):
    shop.check_events()
    postgres = ["exec", "--stdin", "notahuman-postgres-0", "--"]
    dump = HOME.kubectl(*postgres, "pg_dump", "--username=notahuman", stdin="")
    shop.owner.ok("DELETE", f"sites/{shop.site['id']}")
    empty = ["-c", "drop database notahuman with (force)", "-c", "create database notahuman owner notahuman"]
    HOME.kubectl(*postgres, "psql", "--username=postgres", *empty, stdin="")
    restore = ["psql", "--username=notahuman", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-"]
    HOME.kubectl(*postgres, *restore, stdin=dump)
    body = {"site_key": shop.site["site_key"], "secret": shop.secret}
    eventually("the site is back", lambda: all(call("POST", "challenges", body).ok for _ in range(4)))


def uninstall_and_reinstall(shop):
    kids, token = published_kids(), shop.token()
    owner = Owner(ACCOUNT)
    HOME.helm("uninstall", "--wait")
    eventually("the pods are gone", lambda: not uids(*SERVICES, "postgres", "redis", "nats"))
    HOME.deploy(UPGRADED)
    eventually("the ingress routes", reaches_every_service)
    assert published_kids() == kids
    assert shop.spend(token).json()["error"]["code"] == "TOKEN_EXPIRED", "a restarted Redis is another history"
    assert owner.ok("GET", "me"), "a session outlives the check of the first account's password"
    shop.verify()
    shop.check_events()


def roll_from_the_last_release():
    HOME.create()
    HOME.deploy({}, *release.build())
    eventually("the ingress routes", reaches_every_service)
    shop = Shop(Owner("owner@example.com", "/auth/v1/signup"))
    old = uids(*SERVICES)
    with Traffic(shop):
        HOME.deploy({})
    assert not uids(*SERVICES) & old
    HOME.helm_test()
    shop.check_events()
    assert [each["personal"] for each in shop.owner.ok("GET", "organizations")["organizations"]] == [True]
    shop.owner.ok("POST", f"sites/{shop.site['id']}/disable")
    assert shop.owner.ok("GET", "audit")["entries"][0]["action"] == "site.disabled"
    HOME.delete()


def use_outside_stores_with_a_private_ca():
    OUTSIDE.create()
    with tempfile.TemporaryDirectory() as folder:
        ca, ca_key, crt, key = (f"{folder}/{name}" for name in ["ca.crt", "ca.key", "tls.crt", "tls.key"])
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048"]
        run(*new, "-subj", "/CN=Test CA", "-out", ca, "-keyout", ca_key)
        leaf = ["-addext", "subjectAltName=DNS:stores", "-addext", "basicConstraints=CA:FALSE"]
        run(*new, "-subj", "/CN=stores", "-out", crt, "-keyout", key, "-CA", ca, "-CAkey", ca_key, *leaf)
        OUTSIDE.kubectl("create", "secret", "tls", "tls", "--cert", crt, "--key", key)
        OUTSIDE.kubectl("create", "configmap", "ca", "--from-file", ca)
    urls = {
        "postgres": "postgres://outside@stores/postgres?sslmode=verify-full",
        "redis": "rediss://:outside@stores:6379",
        "nats": "tls://outside:outside@stores:4222",
    }
    values = {}
    for file in filter(None, ["helm/notahuman/values.yaml", os.environ.get("CLUSTER_VALUES")]):
        values |= {store: v["image"] for store, v in yaml.safe_load((ROOT / file).read_text()).items() if store in urls}
    stores = string.Template(Path(__file__).with_name("outside-stores.yaml").read_text()).substitute(values)
    OUTSIDE.put_secret("urls", urls)
    eventually("pods can be made", lambda: OUTSIDE.get("serviceaccount/default"))
    OUTSIDE.kubectl("apply", "--filename=-", stdin=stores)
    outside = {store: {"existingSecret": "urls", "existingSecretKey": store} for store in urls}
    small = {"defaults": {"replicas": 1, "drainSeconds": 1}, "ingress": {"enabled": False}}
    OUTSIDE.deploy({**outside, **small, "privateCa": {"configMap": "ca"}})
    OUTSIDE.helm_test()
    assert not OUTSIDE.pods("postgres", "redis", "nats") and not OUTSIDE.secret("notahuman-passwords")
    OUTSIDE.delete()


def validate_the_plain_manifests():
    DEV.create()
    manifests = [each for each in yaml.safe_load_all(run("kubectl", "kustomize", "k8s")) if each["kind"] != "Namespace"]
    moved = yaml.safe_dump_all(manifests).replace("namespace: notahuman\n", f"namespace: {DEV.name}\n")
    run("kubectl", "apply", "--dry-run=server", "--filename=-", stdin=moved)
    DEV.delete()


def tilt_ci():
    run(*shlex.split(os.environ.get("TILT_RUNNER", "")), "tilt", "ci", "--port=0", "--timeout=15m")
    DEV.delete()


def step(function, *arguments):
    print(f"--> {function.__name__.replace('_', ' ')}")
    began = time.monotonic()
    answer = function(*arguments)
    print(f"    passed in {time.monotonic() - began:.0f} s")
    return answer


def clean_up():
    # With no controller, a finalizer would keep its namespace for ever.
    for resource in APPS.kubectl("get", "notahuman", "--output=name", check=False).split():
        APPS.kubectl("patch", resource, "--type=merge", '--patch={"metadata":{"finalizers":null}}')
    for namespace in [APPS, HOME, OUTSIDE]:
        namespace.delete()


def main(names):
    life = [
        upgrade_under_traffic,
        forge_a_forwarded_address,
        rotate_keys_under_traffic,
        lose_postgres_and_nats_under_traffic,
        use_resources,
        revoke_a_leaked_key,
        back_up_and_restore,
        uninstall_and_reinstall,
    ]
    alone = [roll_from_the_last_release, use_outside_stores_with_a_private_ca, validate_the_plain_manifests, tilt_ci]
    known = [each.__name__ for each in life + alone]
    assert set(names) <= set(known), f"the steps are {known}"
    assert INGRESS_IP, "set CLUSTER_INGRESS_FROM_PODS to the address:port at which a pod reaches the ingress"
    assert not DEV.get("namespace", DEV.name), f"{DEV.name} exists, and would be deleted: run `tilt down` and delete it"
    life, alone = ([each for each in steps if not names or each.__name__ in names] for steps in (life, alone))
    clean_up()
    try:
        if life:
            shop = step(install)
            for each in dict.fromkeys([upgrade_under_traffic, *life]):
                step(each, shop)
            clean_up()
        for each in alone:
            step(each)
    except AssertionError:
        # What failed is left in place, to be looked at.
        for namespace in [HOME, APPS, OUTSIDE, DEV]:
            namespace.describe()
        raise


if __name__ == "__main__":
    main(sys.argv[1:])
