//! Second factors, erasure and the operator's commands. Mail and company sign-in are tested in a browser.

mod erasure;
mod moderation;
mod second_factor;
mod settings;

use notahuman_tests::{Account, text};
use serde_json::json;

async fn id_of(account: &Account) -> String {
    text(&account.api.get("me").await.ok()["user"]["id"])
}

async fn organization_of(owner: &Account, name: &str) -> String {
    text(&owner.api.post("organizations", json!({ "name": name })).await.expect(201)["organization"]["id"])
}

async fn join(owner: &Account, organization: &str, member: &Account, role: &str) {
    let invitation = json!({ "email": member.email, "role": role });
    let invited = owner.api.post(&format!("organizations/{organization}/invitations"), invitation).await.expect(201);
    let accepted = member.api.post("invitations/accept", json!({ "token": invited["token"] })).await;
    assert!(accepted.status < 300, "{}", accepted.body);
}

/// Moves the owner's site or agent, named by its path, to the organisation.
async fn transfer(owner: &Account, path: &str, organization: &str) {
    owner.api.post(&format!("{path}/transfer"), json!({ "organization_id": organization })).await.ok();
}
