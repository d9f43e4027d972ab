//! What a break-in at challenge, verify or token could do in Postgres. The other tests show that the role is enough.

use notahuman_common::stores::postgres::sql_state;
use notahuman_tests::shared;
use sqlx::{Connection, PgConnection};

use crate::{assert_fails, cast};

async fn as_verifier() -> PgConnection {
    let url = &shared().replicas[shared().index_of("verify")].env["NOTAHUMAN_DATABASE_URL"];
    PgConnection::connect(url).await.unwrap()
}

#[tokio::test]
async fn it_reads_only_the_registry_and_writes_no_table() {
    let mut db = as_verifier().await;
    let tables_with = "select array(select relname::text from pg_class where relnamespace = 'public'::regnamespace
                       and relkind in ('r', 'p', 'v') and has_table_privilege(oid, $1) order by 1)";
    for (rights, expected) in [
        (
            "select",
            &[
                "_sqlx_migrations",
                "agent_keys",
                "agent_profiles",
                "agents",
                "registry_changes",
                "site_salts",
                "site_secrets",
                "sites",
                "workload_keys",
            ][..],
        ),
        ("insert, update, delete, truncate, references, trigger", &[]),
    ] {
        let tables: Vec<String> = sqlx::query_scalar(tables_with).bind(rights).fetch_one(&mut db).await.unwrap();
        assert_eq!(tables, expected);
    }
    for statement in ["select * from users", "select * from sessions", "update agent_keys set status = 'active'"] {
        let refusal = sqlx::raw_sql(statement).execute(&mut db).await.unwrap_err();
        assert_eq!(sql_state(&refusal).as_deref(), Some("42501"), "{statement}");
    }
}

#[tokio::test]
async fn it_cannot_bring_back_a_revoked_key() {
    let (owner, site, agent) = cast().await;
    owner.api.act(&format!("agents/{}/keys/{}/revoke", agent.id, agent.key_id)).await.ok();
    let mut db = as_verifier().await;
    sqlx::query("select activate_key($1)").bind(&agent.key_id).execute(&mut db).await.unwrap();
    let status = sqlx::query_scalar::<_, String>("select status::text from agent_keys where id = $1");
    assert_eq!(status.bind(&agent.key_id).fetch_one(&mut db).await.unwrap(), "revoked");
    assert_eq!(agent.prove(&site.challenge().await).await.status, 403);
}

#[test]
fn a_role_that_does_not_exist_is_named() {
    assert_fails(shared().run(&["migrate", "--verifier-role", "no\"body"]), "role \"no\"body\" does not exist");
}
