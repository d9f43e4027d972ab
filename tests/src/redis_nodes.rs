//! Redis as several nodes: under Sentinel, or as a cluster.

use std::path::Path;

use anyhow::{Result, ensure};
use notahuman_common::stores::Redis;
use notahuman_dev_stores::{CONFIG, Store, configured, free_port};
use redis::FromRedisValue;

use crate::steps::{patiently, shell};

pub const PASSWORD: &str = "fault-suite";

/// The nodes' addresses, as a URL lists them.
pub fn hosts(nodes: &[Store]) -> String {
    nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect::<Vec<_>>().join(",")
}

/// Sends a command, given as words, to one node.
pub async fn ask<T: FromRedisValue>(node: &Store, command: &str) -> Result<T> {
    let words: Vec<_> = command.split(' ').collect();
    Ok(Redis::new(node.url.parse()?).command(redis::cmd(words[0]).arg(&words[1..])).await?)
}

fn redis_node(folder: &Path, arguments: &[&str], settings: &str) -> Result<Store> {
    let port = free_port();
    let config = format!("bind 127.0.0.1\nport {port}\nrequirepass {PASSWORD}\n{settings}\n");
    let url = format!("redis://:{PASSWORD}@127.0.0.1:{port}");
    configured(&["redis-server", "valkey-server"], arguments, folder.join(format!("redis-{port}")), &config, url, port)
}

fn data_node(folder: &Path, settings: &str) -> Result<Store> {
    redis_node(
        folder,
        &[CONFIG],
        &format!(
            "masterauth {PASSWORD}\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0\nshutdown-on-sigterm now nosave force\n{settings}"
        ),
    )
}

/// The data nodes, and the sentinels.
pub async fn sentinel(folder: &Path) -> Result<(Vec<Store>, Vec<Store>)> {
    let master = data_node(folder, "")?;
    let watch = format!(
        "sentinel monitor main 127.0.0.1 {} 2\nsentinel auth-pass main {PASSWORD}\n\
         sentinel down-after-milliseconds main 700\nsentinel failover-timeout main 2000",
        master.port
    );
    let nodes = vec![data_node(folder, &format!("replicaof 127.0.0.1 {}", master.port))?, master];
    wait_for_replicas(&nodes).await?;
    let sentinels = (0..3).map(|_| redis_node(folder, &[CONFIG, "--sentinel"], &watch)).collect::<Result<_>>()?;
    Ok((nodes, sentinels))
}

/// Two masters that know nothing of each other, and a sentinel that watches neither yet.
pub fn rival_masters(folder: &Path) -> Result<([Store; 2], Store)> {
    Ok(([data_node(folder, "")?, data_node(folder, "")?], redis_node(folder, &[CONFIG, "--sentinel"], "")?))
}

/// Three masters, with a replica each.
pub async fn cluster(folder: &Path) -> Result<Vec<Store>> {
    let settings = || {
        format!(
            "cluster-enabled yes\ncluster-port {}\ncluster-node-timeout 1000\ncluster-replica-validity-factor 0",
            free_port()
        )
    };
    let nodes = (0..6).map(|_| data_node(folder, &settings())).collect::<Result<Vec<_>>>()?;
    for node in &nodes {
        patiently("the node is up", async || ask::<()>(node, "PING").await).await?;
    }
    let hosts: String = nodes.iter().map(|node| format!(" 127.0.0.1:{}", node.port)).collect();
    shell(&format!("redis-cli -a {PASSWORD} --cluster create{hosts} --cluster-replicas 1 --cluster-yes >&2"), folder)?;
    wait_for_replicas(&nodes).await?;
    Ok(nodes)
}

/// Until half of the nodes are replicas that are in step with a master.
pub async fn wait_for_replicas(nodes: &[Store]) -> Result<()> {
    patiently("every master has its replica", async || {
        let mut linked = 0;
        for node in nodes {
            linked += usize::from(ask::<String>(node, "INFO replication").await?.contains("master_link_status:up"));
        }
        ensure!(linked == nodes.len() / 2, "{linked} replicas are linked");
        Ok(())
    })
    .await
}
