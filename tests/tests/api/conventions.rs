//! What holds for every route.

use notahuman_tests::{Reply, generated, shared};
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::cast;

#[tokio::test]
async fn a_bad_body_names_the_field_and_changes_nothing() {
    let owner = shared().account().await;
    for (body, path) in [
        ("{", ""),
        (r#"["Shop",["a.example"],null]"#, ""),
        (r#"{"name":"a","origins":["a.example"]} x"#, ""),
        (r#"{"origins":["a.example"]}"#, "name"),
        (r#"{"name":1,"origins":["a.example"]}"#, "name"),
        (r#"{"name":"  ","origins":["a.example"]}"#, "name"),
        (r#"{"name":"a","name":"b","origins":["a.example"]}"#, "name"),
        (r#"{"name":"a","origins":["a.example"],"colour":1}"#, "colour"),
        (r#"{"name":"a","origins":["a.example","b\u0000"]}"#, "origins[1]"),
        (r#"{"name":"a","origins":["a.example"],"policy":["allow"]}"#, "policy"),
        (r#"{"name":"a","origins":["a.example"],"policy":{"default":"allow","rules":[{}]}}"#, "policy.rules[0].effect"),
    ] {
        let request = owner.api.request(Method::POST, "sites").header("content-type", "application/json").body(body);
        assert_eq!(Reply::to(request).await.refused(400, "VALIDATION_FAILED")["details"][0]["path"], path, "{body}");
    }
    assert_eq!(owner.api.get("sites").await.ok(), json!({ "sites": [] }));
}

#[tokio::test]
async fn a_body_is_json_of_at_most_32000_bytes() {
    let owner = shared().account().await;
    let send = |content_type, length: usize| {
        let body = format!("{:length$}", r#"{"name":"Nova","website":null}"#);
        Reply::to(owner.api.request(Method::POST, "agents").header("content-type", content_type).body(body))
    };
    send("Application/JSON; charset=utf-8", 32_000).await.expect(201);
    send("text/plain", 40).await.refused(415, "UNSUPPORTED_MEDIA_TYPE");
    send("application/json", 32_001).await.refused(413, "PAYLOAD_TOO_LARGE");
    send("application/json", 60_000).await.refused(413, "PAYLOAD_TOO_LARGE");

    let chunk = format!("3e80\r\n{}\r\n", " ".repeat(16_000));
    let head = "POST /api/v1/verify HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\n\r\n";
    assert!(exchange(&format!("{head}{}0\r\n\r\n", chunk.repeat(3))).await.starts_with("HTTP/1.1 413"));
}

/// Sends bytes, and gives all that comes back before the server closes the connection.
async fn exchange(request: &str) -> String {
    exchange_in_parts(&[request]).await
}

/// Each part after the first is sent once an answer has begun to arrive.
async fn exchange_in_parts(parts: &[&str]) -> String {
    let mut stream =
        TcpStream::connect(("127.0.0.1", shared().replicas[shared().index_of("verify")].port)).await.unwrap();
    stream.write_all(parts[0].as_bytes()).await.unwrap();
    for part in &parts[1..] {
        stream.peek(&mut [0]).await.unwrap();
        stream.write_all(part.as_bytes()).await.unwrap();
    }
    let mut answer = String::new();
    let closed = tokio::time::timeout(std::time::Duration::from_secs(60), stream.read_to_string(&mut answer));
    closed.await.expect("the server closes the connection").unwrap();
    answer
}

#[tokio::test]
async fn a_half_sent_request_is_cut_off() {
    let half_head = exchange("POST /api/v1/verify HTTP/1.1\r\nhost: a\r\n");
    let half_body = exchange("POST /api/v1/verify HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{");
    let half_second =
        exchange_in_parts(&["GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n", "POST /api/v1/verify HTTP/1.1\r\n"]);
    let answers = tokio::join!(half_head, half_body, half_second, exchange(""));
    assert_eq!((&*answers.0, &*answers.1, &*answers.3), ("", "", ""));
    assert!(answers.2.ends_with("ok\n"));
}

#[tokio::test]
async fn unknown_routes_and_methods_have_the_envelope() {
    let client = shared().client();
    client.get("nothing").await.refused(404, "NOT_FOUND");
    let wrong_method = client.get("tokens/verify").await;
    assert_eq!(wrong_method.header("allow"), "POST");
    wrong_method.refused(405, "METHOD_NOT_ALLOWED");
    assert_eq!(client.get("/auth/v1/nothing").await.expect(404)["error_code"], "not_found");
    client.get("challenges/%ff").await.refused(404, "NOT_FOUND");
    client.get("jwks/").await.ok();
    client.get("/healthz").await.ok();
    client.get("/readyz").await.ok();
}

#[tokio::test]
async fn a_request_id_is_echoed_only_if_it_is_fit() {
    let client = shared().client();
    for (sent, is_echoed) in [("abc-123", true), (&"x".repeat(128), true), (&"x".repeat(129), false), ("a b", false)] {
        let reply = Reply::to(client.request(Method::GET, "nothing").header("x-request-id", sent)).await;
        assert_eq!(reply.header("x-request-id") == sent, is_echoed);
        assert!(!reply.header("x-request-id").is_empty());
        assert_eq!(reply.header("cache-control"), "no-store");
    }
}

#[tokio::test]
async fn web_pages_may_call_the_challenge_routes_and_no_others() {
    let client = shared().client();
    for (path, is_open) in [
        ("challenges", true),
        ("challenges/x", true),
        ("simulate", true),
        ("jwks", true),
        ("tokens/verify", false),
        ("sites", false),
    ] {
        let preflight = Reply::to(client.request(Method::OPTIONS, path).header("origin", "https://a.example")).await;
        assert_eq!(
            preflight.status == 204 && preflight.header("access-control-allow-headers").contains("content-type"),
            is_open
        );
        let error = client.delete(path).await;
        assert_eq!(error.header("access-control-allow-origin") == "*", is_open, "{path}");
        assert_eq!(error.header("access-control-allow-credentials"), "");
    }
}

#[tokio::test]
async fn every_route_that_takes_a_session_refuses_a_stranger() {
    let (_, site, agent) = cast().await;
    let (client, other) = (shared().client(), shared().account().await);
    let api = client.get("openapi.json").await.ok();
    let mut checked = 0;
    for (path, operations) in api["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/api")) {
        let url =
            path.replace("{site_id}", &site.id).replace("{agent_id}", &agent.id).replace("{key_id}", &agent.key_id);
        for (method, operation) in
            operations.as_object().unwrap().iter().filter(|(_, o)| o["security"][0]["session"].is_array())
        {
            let method: Method = method.to_uppercase().parse().unwrap();
            Reply::to(client.request(method.clone(), &url)).await.refused(401, "AUTHENTICATION_REQUIRED");
            Reply::to(client.with_bearer("nope").request(method.clone(), &url)).await.refused(401, "INVALID_SESSION");
            if url != *path {
                let key = json!({ "public_key": agent.impostor().key.public().encode() });
                let body = match operation["operationId"].as_str().unwrap() {
                    "addKey" => key,
                    "createTrust" => json!({ "issuer": "https://ci.example", "subject": "job" }),
                    "transferSite" | "transferAgent" => json!({ "organization_id": crate::teams::id_of(&other).await }),
                    _ => json!({}),
                };
                Reply::to(other.api.request(method, &url).json(&body)).await.refused(404, "NOT_FOUND");
            }
            checked += 1;
        }
    }
    assert!(checked >= 25, "{checked}");
    site.spend(&agent.token(&site).await).await.ok();
}

#[test]
fn the_generated_files_are_current() {
    for (path, expected) in generated::files() {
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|text| text == expected),
            "{} is stale: run scripts/generate",
            path.display()
        );
    }
}

#[test]
fn the_schemas_list_the_words_that_are_sent() {
    let schemas = &notahuman_server::openapi::document()["components"]["schemas"];
    assert_eq!(schemas["Code"]["enum"], json!(notahuman_protocol::Code::ALL));
    assert_eq!(schemas["Mode"]["enum"], json!(["live", "test"]));
}
