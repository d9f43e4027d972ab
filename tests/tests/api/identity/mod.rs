//! Published agents, domains and workloads, as their owners manage them.
