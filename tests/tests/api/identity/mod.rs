//! Published agents, domains and workloads, as their owners manage them.

mod domains;
mod published;
mod trusts;
mod workloads;
