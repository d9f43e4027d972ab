"""Resources that name their organisation."""

from resources import change, nudge, wait_for
from users import ORIGIN, call, ok


def a_resource_lives_in_the_organisation_that_it_names(apps, controller, boss):
    team = boss.ok("POST", "organizations", {"name": "Acme"})["organization"]["id"]
    headers = {**boss.headers, "notahuman-organization": team}
    spec = {"origins": [ORIGIN], "organization": "acme"}
    apps.apply({"apiVersion": "notahuman.dev/v1alpha1", "kind": "Site", "metadata": {"name": "shared"}, "spec": spec})
    wait_for(apps, "site/shared", "OrganizationUnusable")

    account = controller.ok("GET", "me")["user"]
    invitation = boss.ok("POST", f"organizations/{team}/invitations", {"email": account["email"], "role": "editor"})
    controller.ok("POST", "invitations/accept", {"token": invitation["token"]})
    nudge(apps, "site/shared")
    site = wait_for(apps, "site/shared", "Registered")["id"]
    created = ok("GET", "audit?action=site.created", headers=headers)["entries"]
    assert [(entry["target"], entry["actor"]["id"]) for entry in created] == [(site, f"Site {apps.name}/shared")]
    change(apps, "site/shared", {"organization": None})
    wait_for(apps, "site/shared", "OrganizationChanged")

    boss.ok("DELETE", f"organizations/{team}/members/{account['id']}")
    change(apps, "site/shared", {"organization": team, "displayName": "Renamed"})
    wait_for(apps, "site/shared", "OrganizationUnusable")
    apps.kubectl("delete", "site/shared")
    assert call("GET", f"sites/{site}", headers=headers).json()["site"]["name"] == "shared"
