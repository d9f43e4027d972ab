//! The Postgres pool and the schema.

mod fitness;

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgPool, Postgres, Transaction,
    migrate::{MigrateError, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::time::timeout;

use super::{PING_AFTER, PING_WITHIN};

pub use fitness::check_fitness;

/// No query here runs long enough to repay being compiled. A transaction that takes a lock and then reads must see what
/// the lock's last holder wrote, whatever isolation the database has by default.
const SESSION: &str = "set jit = off; set default_transaction_isolation = 'read committed'";

const NO_SUCH_TABLE: &str = "42P01";
const NOT_PERMITTED: &str = "42501";

pub fn pool(options: PgConnectOptions) -> PgPool {
    PgPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_millis(1500))
        .idle_timeout(Duration::from_secs(60))
        .after_connect(|connection, _| Box::pin(async { sqlx::raw_sql(SESSION).execute(connection).await.map(drop) }))
        .test_before_acquire(false)
        .before_acquire(|connection, usage| {
            let is_alive = async { matches!(timeout(PING_WITHIN, connection.ping()).await, Ok(Ok(()))) };
            Box::pin(async move { Ok(usage.idle_for < PING_AFTER || is_alive.await) })
        })
        // PgBouncer refuses a client that sends `extra_float_digits`.
        .connect_lazy_with(options.application_name("notahuman").extra_float_digits(None).disable_statement_logging())
}

/// A transaction that takes locks. The timeouts keep a frozen process from holding everyone else up.
pub async fn begin(db: &PgPool) -> sqlx::Result<Transaction<'static, Postgres>> {
    db.begin_with("begin; set local lock_timeout = '2s'; set local idle_in_transaction_session_timeout = '3s'").await
}

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!("../../migrations");
    // During a rolling upgrade or a rollback, the database knows migrations that this program does not.
    migrator.set_ignore_missing(true);
    migrator
}

/// Applies what is missing, under a lock, so any number of these may run at once.
pub async fn migrate(db: &PgPool) -> Result<(), MigrateError> {
    migrator().run(db).await?;
    Ok(withhold_from_api(db).await?)
}

/// Takes all that the migrations create from the roles of Supabase's REST API, where those exist. Only the
/// tables' owner can, so for any other role this does nothing.
pub async fn withhold_from_api(db: &PgPool) -> sqlx::Result<()> {
    let is_owner = "select pg_has_role(relowner, 'usage') from pg_class where oid = '_sqlx_migrations'::regclass";
    if !sqlx::query_scalar::<_, bool>(is_owner).fetch_one(db).await? {
        return Ok(());
    }
    let migrator = migrator();
    let sources: Vec<_> = migrator.iter().map(|migration| migration.sql.as_str()).collect();
    let withhold = sqlx::query(
        r"select withhold_from_api(array_agg(found[1]) || array['_sqlx_migrations'])
          from regexp_matches($1, 'create (?:or replace )?(?:table|view|sequence|function) (\w+)', 'g') as found",
    );
    withhold.bind(sources.join("\n")).execute(db).await.map(drop)
}

/// Lets `role` do what the challenge, verify and token services need: read the registry, and activate a key.
pub async fn grant_verifier(db: &PgPool, role: &str) -> sqlx::Result<()> {
    let grants = sqlx::query_scalar("select format($1, $2::text, current_schema)");
    let grants: String = grants.bind(include_str!("verifier.sql")).bind(role).fetch_one(db).await?;
    sqlx::raw_sql(sqlx::AssertSqlSafe(grants)).execute(db).await.map(drop)
}

/// Applies `change`, an update or a delete, to the rows of `table` that meet `condition`. Each statement is short and
/// passes over locked rows, so that no request, and no other replica that does the same, waits for long.
pub async fn in_batches(db: &PgPool, change: &str, table: &str, condition: &str) -> sqlx::Result<()> {
    const BATCH: u64 = 5000;
    let rows = format!("select ctid from {table} where {condition} limit {BATCH} for update skip locked");
    let statement = format!("{change} where ctid = any(array({rows}))");
    while sqlx::query(sqlx::AssertSqlSafe(statement.as_str())).execute(db).await?.rows_affected() == BATCH {}
    Ok(())
}

pub async fn delete_in_batches(db: &PgPool, table: &str, condition: &str) -> sqlx::Result<()> {
    in_batches(db, &format!("delete from {table}"), table, condition).await
}

pub async fn is_migrated(db: &PgPool) -> sqlx::Result<bool> {
    let versions: Vec<_> = migrator().iter().map(|migration| migration.version).collect();
    let applied = sqlx::query_scalar("select $1 <@ array(select version from _sqlx_migrations where success)");
    match applied.bind(versions).fetch_one(db).await {
        Err(error) if matches!(sql_state(&error).as_deref(), Some(NO_SUCH_TABLE | NOT_PERMITTED)) => Ok(false),
        answer => answer,
    }
}

/// The five-character code of an error that the server raised.
pub fn sql_state(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}

pub fn is_duplicate(error: &sqlx::Error) -> bool {
    error.as_database_error().is_some_and(|error| error.is_unique_violation())
}

/// Whether Postgres is away, busy or short of something, so that the same statement may pass later.
pub(crate) fn is_outage(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
    /// Classes and codes from the manual's appendix "PostgreSQL Error Codes".
    const OUTAGES: [&str; 12] = [
        "08",    // The connection failed.
        "25006", // A standby, or a primary that was made read-only.
        "25P",   // A transaction ran out of time.
        "28",    // The password is being changed.
        "3D",    // No such database, as in a restore.
        "42P01", // No such table, as in a restore.
        "40",    // A deadlock.
        "53",    // No disk, memory or connections left.
        "55",    // A lock was not had in time.
        "57",    // Cancelled, starting or shutting down.
        "58",    // The server's own I/O failed.
        "XX",    // The server, or a pooler before it, is broken.
    ];
    match sql_state(error) {
        Some(state) => OUTAGES.iter().any(|outage| state.starts_with(outage)),
        None => matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed),
    }
}
