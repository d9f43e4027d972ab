//! The OpenAPI document, gathered from the routes that declare it.

use std::sync::LazyLock;

use axum::{http::header, routing::get};
use notahuman_common::http::ServiceRoutes;
use notahuman_protocol::{error::ErrorBody, event::BusMessage, token::Claims};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "notahuman",
        description = "A site asks which agent this is; the agent signs a one-time challenge; the site spends a token once.",
        license(name = "Apache-2.0", identifier = "Apache-2.0"),
    ),
    components(schemas(ErrorBody, Claims, BusMessage))
)]
struct Base;

pub fn document() -> Value {
    let mut api = Base::openapi();
    api.merge(notahuman_challenge_service::routes().into_openapi());
    api.merge(notahuman_verify_service::routes().into_openapi());
    api.merge(notahuman_token_service::routes().into_openapi());
    api.merge(notahuman_management_service::routes(true).into_openapi());
    api.merge(notahuman_events_service::routes().into_openapi());

    let mut api = serde_json::to_value(api).expect("the document is plain data");
    api["components"]["securitySchemes"] = json!({
        "session": { "type": "http", "scheme": "bearer", "description": "An access token, or an API key if the route is an organisation's. The header `NotAHuman-Organization` names an organisation other than the personal one." },
        "site": { "type": "http", "scheme": "basic", "description": "A site's key and its secret." },
        "registration_token": { "type": "http", "scheme": "bearer", "description": "A registration token, `reg_…`." },
    });
    api["components"]["schemas"]["AuthError"] = json!({
        "type": "object",
        "required": ["error_code", "msg"],
        "properties": { "error_code": { "type": "string" }, "msg": { "type": "string" } },
    });
    for (path, operations) in api["paths"].as_object_mut().into_iter().flatten() {
        let schema = match path.split('/').nth(1) {
            Some("auth") => "AuthError",
            Some("oauth") => "OauthError",
            _ => "ErrorBody",
        };
        for (_, operation) in operations.as_object_mut().into_iter().flatten() {
            operation["responses"]["default"] = json!({
                "description": "A refusal.",
                "content": { "application/json": { "schema": { "$ref": format!("#/components/schemas/{schema}") } } },
            });
        }
    }
    api
}

pub fn routes() -> ServiceRoutes<()> {
    static JSON: LazyLock<String> = LazyLock::new(|| document().to_string());
    let serve = async || ([(header::CONTENT_TYPE, "application/json")], JSON.as_str());
    ServiceRoutes {
        with_cors: OpenApiRouter::new(),
        without_cors: OpenApiRouter::new().route("/api/v1/openapi.json", get(serve)),
    }
}
