//! Which hosts `--network filtered` keeps from a job.

use std::net::IpAddr;

use reqwest::Url;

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

pub(super) struct HostFilter(Vec<String>);

impl HostFilter {
    pub fn new(denied: &[String]) -> Self {
        Self(ANSWER_HOSTS.map(str::to_owned).into_iter().chain(denied.iter().cloned()).collect())
    }

    pub fn allows_name(&self, host: &str) -> bool {
        match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            // A public address could be that of any denied host.
            Ok(address) => is_on_local_network(address) && self.allows_address(address),
            Err(_) => {
                let host = format!(".{}", host.trim_end_matches('.'));
                !self.0.iter().any(|denied| host.ends_with(&format!(".{denied}")))
            }
        }
    }

    pub fn allows_address(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let is_this_machine = address.is_loopback() || address.is_unspecified();
        let is_denied = |denied: &String| {
            *denied == address.to_string() || (denied == "localhost" && is_this_machine)
        };
        !is_link_local(address) && !self.0.iter().any(is_denied)
    }
}

/// Whether an address is link-local or AWS's own, where a cloud machine is given its credentials.
pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments()[..2] == [0xfd00, 0xec2]
        }
    }
}

fn is_on_local_network(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_denied_however_it_is_written() {
        let denied = ["HTTPS://Example.COM./a", " *.münchen.test", "localhost:80", "10.0.0.9"];
        let filter = HostFilter::new(&denied.map(|host| parse_host(host).unwrap()));
        let allows = |host: &str| filter.allows_name(&parse_host(host).unwrap());
        for host in [
            "example.com",
            "a.b.EXAMPLE.com.",
            "xn--mnchen-3ya.test",
            "raw.githubusercontent.com",
            "2130706433",
            "::ffff:10.0.0.9",
            "192.0.2.1",
            "169.254.0.1",
        ] {
            assert!(!allows(host), "{host}");
        }
        assert!(["notexample.com", "example.com.test", "10.0.0.8"].into_iter().all(allows));
        let malformed = ["", "a b", "a*b.com", "a.com,b.com"];
        assert!(malformed.into_iter().all(|host| parse_host(host).is_err()));
    }
}
