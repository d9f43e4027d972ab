-- A template for Postgres's format(), which quotes its two arguments: the role, and the schema.
-- The lock keeps two migrators apart, since two grants on one object at once would fail.
select pg_advisory_xact_lock(hashtext('notahuman.partitions'));
grant usage on schema %2$I to %1$I;
grant select on _sqlx_migrations, sites, site_secrets, site_salts, agents, agent_keys, registry_changes to %1$I;
grant select on agent_profiles, workload_keys to %1$I;
grant execute on function listed_keys, activate_key, activate_workload_keys, record_key_activation, record_registry_change to %1$I;
