//! Lets a job reach its own sockets, and the ports that are relayed to it, and no others.

use std::net::{IpAddr, Ipv4Addr};

use rustix::io::Errno;

use super::call::{Call, Place};
use super::rule::{Answer, Decision, Rule, proceed_if};
use crate::sandbox::descendants;
use crate::sandbox::linux::seccomp::When;
use crate::sandbox::servers::{self, Address};

/// The most messages that the kernel sends in one call.
const MAX_MESSAGES: u64 = 1024;

enum Destination {
    File(Place),
    /// The name of a Unix socket that has no file.
    Abstract(String),
    Internet(IpAddr, u16),
    Other,
}

pub fn unix_rules() -> Vec<Rule> {
    sending(|call| {
        each_destination(call, |destination| match destination {
            Destination::File(place) => {
                proceed_if(call.job.may_change(&call.find(&place, true)?), Errno::ACCESS)
            }
            Destination::Abstract(name) if !call.job.has_own_network => {
                proceed_if(is_own(call, &Address::Name(name)), Errno::CONNREFUSED)
            }
            _ => Ok(Answer::Proceed),
        })
    })
}

/// The errors are those that a network namespace gives, so that programs behave as they do in one.
pub fn network_rules() -> Vec<Rule> {
    let mut rules = sending(|call| {
        each_destination(call, |destination| match destination {
            Destination::Internet(address, _)
                if !address.is_loopback() && !address.is_unspecified() =>
            {
                Err(Errno::NETUNREACH)
            }
            Destination::Internet(address, port) => {
                let is_relayed = address == Ipv4Addr::LOCALHOST && call.job.ports.contains(&port);
                proceed_if(is_relayed || is_own(call, &Address::Port(port)), Errno::CONNREFUSED)
            }
            _ => Ok(Answer::Proceed),
        })
    });
    rules.push(Rule::always(libc::SYS_socket, |call| {
        let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        proceed_if(families.contains(&call.int(0)), Errno::AFNOSUPPORT)
    }));
    rules
}

fn is_own(call: &Call, address: &Address) -> bool {
    // Another program may have the same port number in the other protocol.
    let socket = call.in_proc(format!("fd/{}", call.int(0)));
    let Ok(Some(protocol)) = xattr::get_deref(socket, "system.sockprotoname") else { return false };
    // A table that changes while it is read can lack a row, so a refusal takes two looks.
    (0..2)
        .any(|_| servers::is_served_by(address, protocol.starts_with(b"UDP"), &descendants::all()))
}

fn sending(decide: fn(&Call) -> Decision) -> Vec<Rule> {
    vec![
        Rule::always(libc::SYS_connect, decide),
        Rule::when(libc::SYS_sendto, When::NotZero { arg: 5 }, decide),
        Rule::always(libc::SYS_sendmsg, decide),
        Rule::always(libc::SYS_sendmmsg, decide),
    ]
}

fn each_destination(call: &Call, decide: impl Fn(Destination) -> Decision) -> Decision {
    let in_message = |index: u64| {
        let offset = index * size_of::<libc::mmsghdr>() as u64;
        let header = call.read(call.args[1].wrapping_add(offset), 12)?;
        let address = header.first_chunk().zip(header.get(8..).and_then(<[u8]>::first_chunk));
        let (address, length) = address.ok_or(Errno::FAULT)?;
        Ok((u64::from_ne_bytes(*address), i32::from_ne_bytes(*length)))
    };
    let addresses = match call.number {
        libc::SYS_connect => vec![(call.args[1], call.int(2))],
        libc::SYS_sendto => vec![(call.args[4], call.int(5))],
        libc::SYS_sendmsg => vec![in_message(0)?],
        _ => (0..call.args[2].min(MAX_MESSAGES)).map(in_message).collect::<Result<_, Errno>>()?,
    };
    for (address, length) in addresses.into_iter().filter(|(at, length)| *at != 0 && *length > 0) {
        let length = size_of::<libc::sockaddr_storage>().min(length as usize);
        let is_sending = call.number != libc::SYS_connect;
        decide(destination(&call.read(address, length)?, is_sending).ok_or(Errno::INVAL)?)?;
    }
    Ok(Answer::Proceed)
}

/// Reads a `sockaddr`. `None` if it is cut short.
fn destination(bytes: &[u8], is_sending: bool) -> Option<Destination> {
    let (family, rest) = bytes.split_first_chunk()?;
    let internet = |address: IpAddr| {
        Some(Destination::Internet(
            address.to_canonical(),
            u16::from_be_bytes(*rest.first_chunk()?),
        ))
    };
    match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_UNIX, [0, ..]) => {
            Some(Destination::Abstract(String::from_utf8_lossy(rest).replace('\0', "@")))
        }
        (libc::AF_UNIX, path) => Some(Destination::File(Place::named(path))),
        // A datagram to an address of no family is sent over IPv4. Connecting to one disconnects.
        (libc::AF_UNSPEC, _) if !is_sending => Some(Destination::Other),
        (libc::AF_INET | libc::AF_UNSPEC, _) => {
            internet((*rest.get(2..)?.first_chunk::<4>()?).into())
        }
        (libc::AF_INET6, _) => internet((*rest.get(6..)?.first_chunk::<16>()?).into()),
        _ => Some(Destination::Other),
    }
}
