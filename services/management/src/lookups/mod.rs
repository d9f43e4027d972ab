use std::net::SocketAddr;

use notahuman_common::outbound::Outbound;

pub struct Lookups;

impl Lookups {
    pub fn new(_: Outbound, _: Vec<SocketAddr>) -> Self {
        Self
    }
}
