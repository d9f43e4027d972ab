//! Which addresses are on the internet, and so may be reached on a stranger's word.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

/// From IANA's special-purpose registries. IPv6 outside 2000::/3 is refused as a whole.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
     192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
     168.63.129.16/32
     2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .map(|range| range.parse().expect("a CIDR"))
        .collect()
});

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            // NAT64: a gateway connects to the IPv4 address inside.
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) if address.segments()[0] >> 13 != 1 => false,
        address => !SPECIAL.iter().any(|range| range.contains(&address)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass() {
        let refused =
            "0.0.0.0 10.1.2.3 100.64.0.1 100.100.100.200 127.0.0.1 169.254.169.254 168.63.129.16 172.31.255.255
            192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1
            ::ffff:0:10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::808:808 100::1 2001::1 2001:db8::1 2002:7f00:1:: fc00::1
            fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in refused.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in
            "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 ::ffff:8.8.8.8 64:ff9b::808:808 2606:4700::1".split(' ')
        {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
