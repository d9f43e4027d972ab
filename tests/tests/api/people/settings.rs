//! The settings of mail and company sign-in, and what happens without them.

use notahuman_tests::{Reply, shared};
use reqwest::Method;
use serde_json::json;

use crate::assert_fails;

#[test]
fn a_wrong_or_lonely_setting_is_named_and_a_password_never_shown() {
    let (smtp, from) = (("SMTP_URL", "smtp://me:hunter2@127.0.0.1:1"), ("MAIL_FROM", "verify@example.com"));
    let (issuer, client) = (("OIDC_ISSUER", "http://127.0.0.1:1"), ("OIDC_CLIENT_ID", "notahuman"));
    for (settings, named) in [
        (&[smtp][..], "MAIL_FROM"),
        (&[smtp, ("MAIL_FROM", "nobody")], "MAIL_FROM"),
        (&[from, ("SMTP_URL", "http://me:hunter2@127.0.0.1:1")], "SMTP_URL"),
        (&[from, ("SMTP_URL", "smtp://me:hunter2@127.0.0.1:1?tls=maybe")], "SMTP_URL"),
        (&[issuer], "OIDC_CLIENT_ID"),
        (&[client], "OIDC_ISSUER"),
        (&[client, ("OIDC_ISSUER", "http://login.example")], "OIDC_ISSUER"),
        (&[issuer, client, ("OIDC_DOMAINS", "*.example.com")], "OIDC_DOMAINS"),
        (&[issuer, client, ("SUPABASE_URL", "http://127.0.0.1:1"), ("SUPABASE_KEY", "key")], "SUPABASE_URL"),
        (&[("PASSWORDS", "off")], "OIDC_ISSUER"),
        (&[("PASSWORDS", "never")], "PASSWORDS"),
    ] {
        let settings = settings.iter().map(|(name, value)| (format!("NOTAHUMAN_{name}"), value));
        let output = shared().command().envs(settings).args(["serve", "management"]).output().unwrap();
        assert!(!String::from_utf8_lossy(&output.stderr).contains("hunter2"), "{named}");
        assert_fails(output, &format!("NOTAHUMAN_{named}"));
    }
}

#[tokio::test]
async fn with_no_mail_server_a_link_is_refused_and_nothing_is_queued() {
    let owner = shared().account().await;
    let refusal = owner.api.post("/auth/v1/recover", json!({ "email": owner.email })).await.expect(422);
    assert_eq!(refusal["error_code"], "email_provider_disabled");
    let change = |body| Reply::to(owner.api.request(Method::PUT, "/auth/v1/user").json(&body));
    assert_eq!(change(json!({ "email": "new@example.com" })).await.expect(400)["details"][0]["path"], "email");
    change(json!({ "password": "a new password" })).await.ok();
    let queued = sqlx::query_scalar::<_, i64>("select count(*) from mail_queue");
    assert_eq!(queued.fetch_one(&shared().db().await).await.unwrap(), 0);
}
