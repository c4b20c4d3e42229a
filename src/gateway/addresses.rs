//! Which addresses belong to the public web.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

/// Where an Azure machine is given its settings and keys.
const AZURE_PLATFORM: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);

/// Whether an address is neither this machine's loopback, nor an intranet's, nor link-local.
pub fn is_public(address: IpAddr) -> bool {
    match unwrapped(address) {
        IpAddr::V4(address) => {
            // 100.64.0.0/10 is shared by carriers, VPNs and clouds. From 224 up there is no single host.
            let is_reserved =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _]);
            let is_local = address.is_loopback() || address.is_private() || address.is_link_local();
            !is_reserved && !is_local && address != AZURE_PLATFORM
        }
        // Only 2000::/3 is routed on the internet.
        IpAddr::V6(address) => address.segments()[0] >> 13 == 1,
    }
}

/// Whether an address is link-local or AWS's own, where a cloud machine is given its credentials.
pub fn is_link_local(address: IpAddr) -> bool {
    match unwrapped(address) {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2]
        }
    }
}

pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

/// Whether this machine has the address, as a server with a public one does. Nothing is sent.
pub fn is_own(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source =
        |socket: UdpSocket| socket.connect((address, 9)).and_then(|()| socket.local_addr());
    UdpSocket::bind((any, 0)).and_then(source).is_ok_and(|source| source.ip() == address)
}

/// The IPv4 address that an IPv6 address is mapped, translated or tunnelled to, if any.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address.to_canonical(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_web_is_public() {
        let closed = "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 \
            169.254.0.1 100.64.0.1 100.127.255.255 192.0.0.9 168.63.129.16 224.0.0.1 255.255.255.255 \
            :: ::1 fe80::1 fec0::1 fd12::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:1 2002:7f00:1::";
        let public = "172.15.0.1 172.32.0.1 100.63.0.1 100.128.0.1 192.0.2.1 223.0.0.1 2001:db8::1 \
            ::ffff:192.0.2.1 64:ff9b::c000:201";
        for (addresses, expected) in [(closed, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
