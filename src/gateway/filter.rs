//! Which hosts a job may reach through the web proxy.

use std::net::IpAddr;

use reqwest::Url;

use super::addresses::{is_loopback, is_public};
use crate::sandbox::{AllowedHost, Network, Policy};

/// The hosts of the public benchmarks' rubrics and solutions. Each covers its subdomains too.
const ANSWER_HOSTS: [&str; 5] =
    ["huggingface.co", "hf.co", "hf-mirror.com", "github.com", "githubusercontent.com"];

/// Turns a host that the user typed, or an address that holds one, into the form that requests have.
pub fn parse_host(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches(['*', '.']);
    if let Ok(address) = text.parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let host = host.trim_matches(['[', ']', '.']);
    if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
        return Err("use a host such as example.com, which covers its subdomains too");
    }
    Ok(host.to_owned())
}

/// Reads `host`, `host:port`, or a web address, which stands for its host and its port.
pub fn parse_allowed_host(text: &str) -> Result<AllowedHost, &'static str> {
    let (text, host) = (text.trim(), parse_host(text)?);
    let port = match text.split_once("://") {
        Some(_) => Url::parse(text).ok().and_then(|url| url.port_or_known_default()),
        None if text.trim_end_matches('/').contains('/') => {
            return Err("name one host, as in db.example.com or localhost:5432");
        }
        None => Url::parse(&format!("tcp://{text}")).ok().and_then(|url| url.port()),
    };
    Ok(AllowedHost { host, port })
}

/// Why a job is kept from a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Denied,
    NotPublic,
}

impl Refusal {
    pub fn words(self, host: &str, port: u16) -> String {
        let wanted = AllowedHost { host: host.to_owned(), port: Some(port) };
        match self {
            Self::Denied => format!("{host} is blocked in this run"),
            Self::NotPublic => format!(
                "{host} is blocked in this run, as it is not on the public web; --allow-host {wanted} opens it"
            ),
        }
    }
}

pub(super) struct HostFilter {
    /// Empty unless the network is `filtered`.
    denied: Vec<String>,
}

impl HostFilter {
    pub fn new(policy: &Policy) -> Self {
        let denied = ANSWER_HOSTS.map(str::to_owned).into_iter().chain(policy.deny_hosts.clone());
        Self { denied: denied.filter(|_| policy.network == Network::Filtered).collect() }
    }

    pub fn denies_name(&self, host: &str) -> bool {
        match host.parse::<IpAddr>() {
            // A public address could be that of any denied host.
            Ok(address) => is_public(address) && !self.denied.is_empty(),
            Err(_) => self.denied.iter().any(|denied| covers_name(denied, host)),
        }
    }

    /// Judges one of the addresses that `host` resolves to. `is_own` says that this machine has it.
    pub fn refusal(
        &self,
        (host, port): (&str, u16),
        (address, is_own): (IpAddr, bool),
        allowed: &[AllowedHost],
    ) -> Option<Refusal> {
        let is_allowed = |allowed: &AllowedHost| {
            let is_meant = covers_name(&allowed.host, host)
                || covers_address(&allowed.host, address)
                || allowed.is_this_machine() && is_loopback(address);
            is_meant && allowed.port.is_none_or(|only| only == port)
        };
        if self.denied.iter().any(|denied| covers_address(denied, address)) {
            return Some(Refusal::Denied);
        }
        let is_open = is_public(address) && !is_own || allowed.iter().any(is_allowed);
        (!is_open).then_some(Refusal::NotPublic)
    }
}

/// Whether `host` is the name `listed`, or a subdomain of it.
fn covers_name(listed: &str, host: &str) -> bool {
    format!(".{}", host.trim_end_matches('.')).ends_with(&format!(".{listed}"))
}

fn covers_address(listed: &str, address: IpAddr) -> bool {
    listed.parse() == Ok(address.to_canonical()) || listed == "localhost" && is_loopback(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_denied_however_it_is_written() {
        let denied = ["HTTPS://Example.COM./a", " *.münchen.test", "localhost:80", "10.0.0.9"];
        let deny_hosts = denied.map(|host| parse_host(host).unwrap()).into();
        let filter = HostFilter::new(&Policy {
            network: Network::Filtered,
            deny_hosts,
            ..Policy::default()
        });
        let denies = |host: &str| filter.denies_name(&parse_host(host).unwrap());
        for host in [
            "example.com",
            "a.b.EXAMPLE.com.",
            "xn--mnchen-3ya.test",
            "raw.githubusercontent.com",
            "192.0.2.1",
        ] {
            assert!(denies(host), "{host}");
            assert!(!HostFilter::new(&Policy::default()).denies_name(host), "{host}");
        }
        assert!(!["notexample.com", "example.com.test", "10.0.0.8"].into_iter().any(denies));
        let allowed = [parse_allowed_host("a.test").unwrap()];
        for address in ["2130706433", "::ffff:10.0.0.9"] {
            let address = parse_host(address).unwrap().parse().unwrap();
            assert_eq!(
                filter.refusal(("a.test", 80), (address, false), &allowed),
                Some(Refusal::Denied)
            );
        }
        let malformed = ["", "a b", "a*b.com", "a.com,b.com"];
        assert!(malformed.into_iter().all(|host| parse_host(host).is_err()));
    }

    #[test]
    fn a_name_is_judged_by_its_address_unless_the_user_allows_it() {
        let typed = [
            " Corp.TEST ",
            "https://me:pw@index.test/simple",
            "10.0.0.7:80",
            "127.0.0.1:5432",
            "[fd00::7]:8",
            "fd00::9",
        ];
        let allowed = typed.map(|host| parse_allowed_host(host).unwrap());
        let filter = HostFilter::new(&Policy::default());
        for (host, port, address, is_open) in [
            ("site.test", 443, "192.0.2.1", true),
            ("site.test", 443, "127.0.0.1", false),
            ("site.test", 80, "169.254.0.1", false),
            ("wiki.corp.test", 8080, "10.0.0.1", true),
            ("notcorp.test", 8080, "10.0.0.1", false),
            ("index.test", 443, "10.0.0.2", true),
            ("index.test", 22, "10.0.0.2", false),
            ("site.test", 80, "10.0.0.7", true),
            ("site.test", 81, "10.0.0.7", false),
            ("localhost", 5432, "::1", true),
            ("localhost", 5433, "::1", false),
            ("site.test", 8, "fd00::7", true),
            ("site.test", 9, "fd00::7", false),
            ("site.test", 9, "fd00::9", true),
        ] {
            let refusal = filter.refusal((host, port), (address.parse().unwrap(), false), &allowed);
            assert_eq!(refusal.is_none(), is_open, "{host}:{port} at {address}");
        }
        let own = ("192.0.2.1".parse().unwrap(), true);
        assert_eq!(filter.refusal(("me.test", 80), own, &allowed), Some(Refusal::NotPublic));
        assert!(parse_allowed_host("10.0.0.0/8").is_err());
    }
}
