use notahuman_tests::{Account, Deployment, Layout, shared, text};
use serde_json::json;

use super::{Team, entries, id_of};
use crate::{accounts::sign_in, assert_fails, cast, printed};

#[tokio::test]
async fn an_invitation_works_once_for_its_address_and_for_a_week() {
    let (team, guest, other) = (Team::new(shared()).await, shared().account().await, shared().account().await);
    let accept = async |who: &Account, token: &serde_json::Value| {
        who.api.post("invitations/accept", json!({ "token": token })).await
    };
    let replaced = team.invite(&guest.email, "owner").await;
    let made = team.invite(&format!(" {}\r\n", guest.email.to_uppercase()), " Viewer").await;
    assert_eq!(made["url"], format!("{}/invitation?token={}", shared().issuer, text(&made["token"])));
    accept(&guest, &replaced["token"]).await.refused(400, "INVITATION_INVALID");
    accept(&other, &made["token"]).await.refused(403, "FORBIDDEN");
    let (first, second) = tokio::join!(accept(&guest, &made["token"]), accept(&guest, &made["token"]));
    assert_eq!([first.status.min(second.status), first.status.max(second.status)], [200, 400]);
    let listed = guest.api.get("organizations").await.ok()["organizations"].clone();
    assert_eq!(
        (&listed[0]["personal"], &listed[1]["id"], &listed[1]["role"]),
        (&json!(true), &json!(team.id), &json!("viewer"))
    );
    let again = json!({ "email": guest.email, "role": "owner" });
    team.founder.api.post(&team.path("invitations"), again).await.refused(409, "CONFLICT");

    let late = team.invite(&other.email, "editor").await;
    let age = sqlx::query("update invitations set expires_at = expires_at - interval '7 days' where email = $1");
    age.bind(&other.email).execute(&shared().db().await).await.unwrap();
    accept(&other, &late["token"]).await.refused(400, "INVITATION_INVALID");
}

#[tokio::test]
async fn a_removal_a_lower_role_and_a_deleted_key_hold_at_once_on_every_replica() {
    let deployment = Deployment::start(Layout::Split(2), &[]);
    let team = Team::new(&deployment).await;
    let (member, guest, (key_id, key)) =
        (team.member(&deployment, "owner").await, deployment.account().await, team.key("editor").await);
    let (site, place) = (team.founder.site().await, team.path(&format!("members/{}", id_of(&member).await)));
    let invitation =
        member.api.post(&team.path("invitations"), json!({ "email": guest.email, "role": "owner" })).await.expect(201);
    let (path, replicas) = (format!("sites/{}", site.id), [3, 8]);
    for replica in replicas {
        member.api.only_to(replica).patch(&path, json!({})).await.ok();
        key.only_to(replica).get(&path).await.ok();
    }

    team.founder.api.patch(&place, json!({ "role": "viewer" })).await.ok();
    for replica in replicas {
        let refusal = member.api.only_to(replica).patch(&path, json!({})).await.refused(403, "FORBIDDEN");
        assert_eq!(refusal["details"]["required"], "editor");
    }
    guest
        .api
        .post("invitations/accept", json!({ "token": invitation["token"] }))
        .await
        .refused(400, "INVITATION_INVALID");
    team.founder.api.delete(&place).await.ok();
    team.founder.api.delete(&format!("api-keys/{key_id}")).await.ok();
    for (replica, path) in [(3, &*path), (8, &path), (4, "events"), (9, "events")] {
        member.api.only_to(replica).get(path).await.refused(404, "NOT_FOUND");
        key.only_to(replica).get(path).await.refused(401, "INVALID_SESSION");
    }
}

#[tokio::test]
async fn an_organisation_always_keeps_an_owner() {
    let team = Team::new(shared()).await;
    let founder = team.path(&format!("members/{}", id_of(&team.founder).await));
    team.founder.api.delete(&founder).await.refused(409, "CONFLICT");
    team.founder.api.patch(&founder, json!({ "role": "editor" })).await.refused(409, "CONFLICT");
    let viewer = team.member(shared(), "viewer").await;
    viewer.api.delete(&team.path(&format!("members/{}", id_of(&viewer).await))).await.ok();

    let second = team.member(shared(), "owner").await;
    let other = team.path(&format!("members/{}", id_of(&second).await));
    let (one, two) = tokio::join!(team.founder.api.delete(&other), second.api.delete(&founder));
    assert_eq!([one.status, two.status].iter().filter(|status| **status == 200).count(), 1, "{one:?} {two:?}");

    // A personal one can be shared, and stays its account's.
    let holder = shared().account().await;
    let personal = Team { id: id_of(&holder).await, founder: holder };
    let partner = personal.member(shared(), "owner").await;
    assert_eq!(partner.api.get("organizations").await.ok()["organizations"][1]["name"], personal.founder.email);
    partner.api.delete(&personal.path(&format!("members/{}", personal.id))).await.refused(409, "CONFLICT");
}

#[tokio::test]
async fn a_key_ends_at_its_time_and_an_account_makes_only_ten_organisations() {
    let team = Team::new(shared()).await;
    let past = json!({ "name": "CI", "role": "viewer", "expires_at": "2020-01-01T00:00:00Z" });
    team.founder.api.post("api-keys", past).await.refused(400, "VALIDATION_FAILED");
    let (id, key) = team.key("viewer").await;
    key.with_bearer(&format!("{}  ", key.bearer.as_ref().unwrap().to_uppercase())).get("sites").await.ok();
    assert!(team.founder.api.get("api-keys").await.ok()["api_keys"][0]["last_used_at"].is_string());
    sqlx::query("update api_keys set expires_at = now() where id = $1::uuid")
        .bind(id)
        .execute(&shared().db().await)
        .await
        .unwrap();
    key.get("sites").await.refused(401, "INVALID_SESSION");

    let create = || team.founder.api.post("organizations", json!({ "name": "More" }));
    let made = futures_util::future::join_all((0..12).map(|_| create())).await;
    assert_eq!(made.iter().filter(|reply| reply.status == 201).count(), 9);
    team.founder.api.in_organization("acme").get("sites").await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_transfer_moves_history_and_credentials_and_ends_registration_tokens() {
    let (mut owner, site, agent) = cast().await;
    let (team, token) = (Team::new(shared()).await, owner.registration_token(&agent.id).await);
    agent.token(&site).await;
    let (to, transfer) = (json!({ "organization_id": team.id }), format!("sites/{}/transfer", site.id));
    owner.api.post(&transfer, to.clone()).await.refused(404, "NOT_FOUND");
    owner
        .api
        .post("invitations/accept", json!({ "token": team.invite(&owner.email, "editor").await["token"] }))
        .await
        .ok();
    owner.api.post(&transfer, to.clone()).await.refused(403, "FORBIDDEN");
    team.founder
        .api
        .patch(&team.path(&format!("members/{}", id_of(&owner).await)), json!({ "role": "owner" }))
        .await
        .ok();

    let moved = owner.api.post(&transfer, to.clone()).await.ok();
    assert_eq!(
        moved["secrets"],
        json!([{ "mode": "live", "expires_at": null }, { "mode": "test", "expires_at": null }])
    );
    assert_eq!(owner.api.post(&format!("agents/{}/transfer", agent.id), to).await.ok()["keys"][0]["id"], agent.key_id);
    let key = json!({ "public_key": agent.impostor().key.public().encode() });
    shared()
        .client()
        .with_bearer(&token)
        .post("registration/keys", key)
        .await
        .refused(401, "REGISTRATION_TOKEN_INVALID");
    site.client.post("tokens/verify", json!({ "token": agent.token(&site).await, "secret": site.secret })).await.ok();
    team.founder.events(&format!("site_id={}", site.id), 2).await;
    owner.api.get(&format!("sites/{}", site.id)).await.refused(404, "NOT_FOUND");
    assert_eq!(entries(&owner.api, "action=site.transferred").await[0]["after"]["organization_id"], team.id);
    owner.api = owner.api.in_organization(&team.id);
    assert_eq!(entries(&owner.api, &format!("target={}", site.id)).await.len(), 1, "earlier entries stay behind");
}

#[tokio::test]
async fn the_operator_decides_whose_invitations_admit_newcomers_and_a_disabled_owner_takes_theirs_along() {
    let deployment = Deployment::start(Layout::Split(1), &[("SIGNUP", "closed")]);
    let (client, added) = (deployment.client(), printed(deployment.run(&["users", "add", "boss@example.com"])));
    let session = sign_in(&client, "boss@example.com", added.rsplit(' ').next().unwrap()).await.ok();
    let boss = client.with_bearer(&text(&session["access_token"]));
    let id = text(&boss.post("organizations", json!({ "name": "Acme" })).await.expect(201)["organization"]["id"]);
    let team = Team {
        founder: Account { api: boss.in_organization(&id), email: String::new(), refresh_token: String::new() },
        id,
    };
    let token = team.invite("new@example.com", "editor").await["token"].clone();
    let sign_up = async |email| {
        client
            .post("/auth/v1/signup", json!({ "email": email, "password": Account::PASSWORD, "invitation": token }))
            .await
    };
    assert_eq!(sign_up("new@example.com").await.expect(422)["error_code"], "signup_disabled");

    assert_fails(
        deployment.run(&["organizations", "allow-invitations", "00000000-0000-4000-8000-000000000000"]),
        "no organisation",
    );
    printed(deployment.run(&["organizations", "allow-invitations", &team.id]));
    assert!(
        printed(deployment.run(&["organizations", "list"]))
            .lines()
            .any(|line| line.contains("admits-newcomers") && line.contains("Acme"))
    );
    assert_eq!(entries(&team.founder.api, "").await[0]["actor"]["type"], "operator");
    assert_eq!(sign_up("other@example.com").await.expect(422)["error_code"], "signup_disabled");
    let newcomer = client.with_bearer(&text(&sign_up(" New@example.com").await.ok()["access_token"]));
    newcomer.post("invitations/accept", json!({ "token": token })).await.ok();

    let (site, (_, key)) = (team.founder.site().await, team.key("owner").await);
    assert!(printed(deployment.run(&["users", "disable", "boss@example.com"])).contains(&team.id));
    key.get("sites").await.refused(401, "INVALID_SESSION");
    newcomer.in_organization(&team.id).get("sites").await.refused(404, "NOT_FOUND");
    site.create(notahuman_tests::ORIGIN, json!({ "site_key": site.key })).await.refused(403, "SITE_DISABLED");
    printed(deployment.run(&["users", "enable", "boss@example.com"]));
    assert_eq!(entries(&key, "").await[0]["action"], "account.disabled");
}
