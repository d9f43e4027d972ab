//! The faults: how each begins, and how it ends.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use notahuman_common::{
    live::{SHARDS, outbox_key},
    stores::nats::{STREAM, SUBJECT},
};
use notahuman_server::dev::{child::Child, stores::Store};
use notahuman_tests::load::Process;

use crate::{
    Options,
    proxy::Link,
    topology::{Topology, ask, wait_for_replicas},
    world::{World, patiently, shell},
};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Fault {
    KillService,
    FreezeService,
    KillStore,
    FreezeStore,
    CutReplies,
    Partition,
    RestoreRedis,
    FlushRedis,
    RedisOutOfMemory,
    DeleteStream,
    FullBacklog,
    UnreadableMessage,
    RestorePostgres,
    PostgresOutOfDisk,
    RotateKeys,
    RedisFailover,
    MoveSlot,
    KillStreamLeader,
}

/// Where a fault struck.
pub struct Injected {
    index: usize,
    pub place: String,
}

impl Fault {
    pub fn deck(options: &Options) -> Vec<Self> {
        use Fault::*;
        let anywhere = [KillService, FreezeService, UnreadableMessage, RotateKeys];
        let own: &[Self] = match options.topology {
            Topology::Single => &[
                KillService,
                FreezeService,
                KillStore,
                KillStore,
                KillStore,
                FreezeStore,
                FreezeStore,
                FreezeStore,
                CutReplies,
                CutReplies,
                CutReplies,
                Partition,
                Partition,
                Partition,
                RestoreRedis,
                FlushRedis,
                RedisOutOfMemory,
                DeleteStream,
                FullBacklog,
                RestorePostgres,
            ],
            Topology::Tls => &[KillStore, KillStore, FreezeStore],
            Topology::Sentinel => &[RedisFailover, RedisFailover],
            Topology::Cluster => &[RedisFailover, RedisFailover, MoveSlot, MoveSlot, KillStreamLeader],
        };
        [&anywhere, own, Vec::from_iter(options.small_disk.then_some(PostgresOutOfDisk)).as_slice()].concat()
    }

    /// The stated edges: these lose a store's own data, and so the events that were on their way.
    pub fn loses_events(self) -> bool {
        matches!(
            self,
            Self::RestoreRedis | Self::FlushRedis | Self::DeleteStream | Self::RestorePostgres | Self::RedisFailover
        )
    }

    /// `draw` picks the victim.
    pub async fn inject(self, world: &mut World, draw: u32) -> Result<Injected> {
        let (draw, mut at) = (draw as usize, Injected { index: 0, place: String::new() });
        let signal =
            if matches!(self, Self::FreezeService | Self::FreezeStore) { Signal::SIGSTOP } else { Signal::SIGKILL };
        let stores = &mut world.deployment.stores;
        match self {
            Self::KillService | Self::FreezeService => {
                let replica = &world.deployment.replicas[draw % 10];
                at = Injected { index: draw % 10, place: format!("{} {}", replica.service, draw % 10 / 5) };
                send(&replica.process, signal);
            }
            Self::KillStore | Self::FreezeStore => {
                at = Injected { index: draw % 3, place: ["Redis", "Postgres", "NATS"][draw % 3].into() };
                send(&store(world, at.index).process, signal);
            }
            Self::CutReplies | Self::Partition => {
                let (place, proxy) = &world.proxies[draw % world.proxies.len()];
                at = Injected { index: draw % world.proxies.len(), place: place.clone() };
                proxy.link.send_replace(if self == Self::Partition { Link::Partitioned } else { Link::CutsReplies });
            }
            Self::RestoreRedis => back_up(&stores.redis)?,
            Self::RestorePostgres => back_up(&stores.postgres)?,
            Self::FlushRedis => ask(&stores.redis, "FLUSHALL ASYNC").await?,
            Self::RedisOutOfMemory => ask(&stores.redis, "CONFIG SET maxmemory 1").await?,
            Self::DeleteStream => ensure!(world.bus.jetstream.delete_stream(STREAM).await?.success),
            Self::FullBacklog => fill_backlog(world).await?,
            Self::UnreadableMessage => {
                let publish =
                    async || Ok(world.bus.jetstream.publish(SUBJECT, vec![0, 159, 146].into()).await?.await?);
                patiently("the message is published", publish).await?;
            }
            Self::PostgresOutOfDisk => shell(r#"! cat /dev/zero > "$1/../ballast""#, &stores.postgres.folder)?,
            Self::RotateKeys => ensure!(world.deployment.run(&["keys", "rotate"]).status.success()),
            Self::RedisFailover => {
                let master = pick_master(&world.redis_nodes, draw).await?;
                let is_frozen = draw / 3 % 2 == 0;
                at = Injected { index: master, place: if is_frozen { "frozen" } else { "killed" }.into() };
                fail_over(&world.redis_nodes, master, if is_frozen { Signal::SIGSTOP } else { Signal::SIGKILL })
                    .await?;
            }
            Self::MoveSlot => move_slot(&world.redis_nodes, &outbox_key(draw % SHARDS)).await?,
            Self::KillStreamLeader => {
                let leader = async || {
                    world
                        .bus
                        .stream()
                        .await?
                        .cached_info()
                        .cluster
                        .clone()
                        .and_then(|group| group.leader)
                        .context("no leader")
                };
                at.index = patiently("the stream has a leader", leader).await?.parse()?;
                send(&world.nats_nodes[at.index].process, signal);
                patiently("the stream has a new leader", async || {
                    leader().await?.parse::<usize>().ok().filter(|new| *new != at.index).context("not yet")
                })
                .await?;
            }
        }
        Ok(at)
    }

    /// Ends the fault, and waits until whatever it struck answers again.
    pub async fn heal(self, world: &mut World, at: &Injected) -> Result<()> {
        let stores = &mut world.deployment.stores;
        match self {
            Self::KillService => {
                world.deployment.spawn(at.index);
                world.deployment.wait_until_ready(at.index);
            }
            Self::FreezeService => send(&world.deployment.replicas[at.index].process, Signal::SIGCONT),
            Self::KillStore => store(world, at.index).restart()?,
            Self::FreezeStore => send(&store(world, at.index).process, Signal::SIGCONT),
            Self::CutReplies | Self::Partition => _ = world.proxies[at.index].1.link.send_replace(Link::Open),
            Self::RestoreRedis => restore(&mut stores.redis)?,
            Self::RestorePostgres => restore(&mut stores.postgres)?,
            Self::RedisOutOfMemory => ask(&stores.redis, "CONFIG SET maxmemory 4gb").await?,
            Self::FullBacklog => stores.nats.restart()?,
            Self::PostgresOutOfDisk => {
                // It may have stopped by itself, as it does when it cannot write its log.
                shell(r#"rm "$1/../ballast""#, &stores.postgres.folder)?;
                stores.postgres.restart()?;
            }
            Self::RedisFailover if at.place == "frozen" => send(&world.redis_nodes[at.index].process, Signal::SIGCONT),
            Self::RedisFailover => world.redis_nodes[at.index].restart()?,
            Self::KillStreamLeader => world.nats_nodes[at.index].restart()?,
            Self::FlushRedis | Self::DeleteStream | Self::UnreadableMessage | Self::RotateKeys | Self::MoveSlot => {}
        }
        world.wait_for_stores().await
    }
}

fn store(world: &mut World, index: usize) -> &mut Store {
    let stores = &mut world.deployment.stores;
    [&mut stores.redis, &mut stores.postgres, &mut stores.nats].into_iter().nth(index).expect("there are three")
}

/// Signals a process and its descendants. The parent is stopped first, so that it makes no more of them.
fn send(child: &Option<Child>, signal: Signal) {
    let parent = Process::of(child);
    let _ = kill(Pid::from_raw(parent.0), Signal::SIGSTOP);
    for process in parent.family() {
        let _ = kill(Pid::from_raw(process.0), signal);
    }
}

/// Copies a store's files while it is frozen, as a disk snapshot does.
fn back_up(store: &Store) -> Result<()> {
    send(&store.process, Signal::SIGSTOP);
    std::thread::sleep(Duration::from_millis(50));
    let copied = shell(r#"cp -a "$1" "$1.backup""#, &store.folder);
    send(&store.process, Signal::SIGCONT);
    copied
}

fn restore(store: &mut Store) -> Result<()> {
    send(&store.process, Signal::SIGKILL);
    store.process = None;
    shell(r#"rm -rf "$1"; mv "$1.backup" "$1""#, &store.folder)?;
    store.restart()
}

async fn fill_backlog(world: &mut World) -> Result<()> {
    world.deployment.stores.nats.process = None;
    patiently("the backlog is full", async || {
        ensure!(world.redis.command::<u32>(redis::cmd("HLEN").arg(outbox_key(0))).await? >= 250);
        Ok(())
    })
    .await
}

/// Nodes that do not answer are passed over.
async fn masters(nodes: &[Store], except: Option<usize>) -> Vec<usize> {
    let mut masters = Vec::new();
    for (index, node) in nodes.iter().enumerate().filter(|(index, _)| Some(*index) != except) {
        if matches!(ask(node, "ROLE").await, Ok(redis::Role::Primary { .. })) {
            masters.push(index);
        }
    }
    masters
}

async fn pick_master(nodes: &[Store], draw: usize) -> Result<usize> {
    wait_for_replicas(nodes).await?;
    let masters = masters(nodes, None).await;
    Ok(masters[draw % masters.len()])
}

async fn fail_over(nodes: &[Store], master: usize, signal: Signal) -> Result<()> {
    // Sentinels need a moment to learn of a replica, and of each other.
    tokio::time::sleep(Duration::from_secs(3)).await;
    send(&nodes[master].process, signal);
    patiently("a replica has taken over", async || {
        ensure!(masters(nodes, Some(master)).await.len() == nodes.len() / 2);
        Ok(())
    })
    .await
}

/// Moves the slot of `key` to another master, a few keys at a time, under traffic.
async fn move_slot(nodes: &[Store], key: &str) -> Result<()> {
    wait_for_replicas(nodes).await?;
    let (slot, mut masters) =
        (ask::<u16>(&nodes[0], &format!("CLUSTER KEYSLOT {key}")).await?, masters(nodes, None).await);
    for _ in 0..masters.len() {
        if ask::<bool>(&nodes[masters[0]], &format!("EXISTS {key}")).await.is_err() {
            masters.rotate_left(1);
        }
    }
    let (from, to) = (&nodes[masters[0]], &nodes[masters[1]]);
    let (from_id, to_id): (String, String) = (ask(from, "CLUSTER MYID").await?, ask(to, "CLUSTER MYID").await?);
    ask::<()>(to, &format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")).await?;
    ask::<()>(from, &format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")).await?;
    let password = to.url.split([':', '@']).nth(2).context("no password")?;
    while let keys @ [_, ..] = &ask::<Vec<String>>(from, &format!("CLUSTER GETKEYSINSLOT {slot} 100")).await?[..] {
        ask::<()>(from, &format!("MIGRATE 127.0.0.1 {}  0 5000 AUTH {password} KEYS {}", to.port, keys.join(" ")))
            .await?;
    }
    for node in [to, from] {
        ask::<()>(node, &format!("CLUSTER SETSLOT {slot} NODE {to_id}")).await?;
    }
    Ok(())
}
