//! The web proxy of `--network filtered`. It decides by the host's name, and reads no content.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::filter::Filter;
use crate::settings::Settings;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Proxy {
    filter: Filter,
    /// The user's own proxy, where the web lies behind one.
    onward: Matcher,
    on_refusal: Box<dyn Fn(&str) + Send + Sync>,
}

/// A request's first line and headers.
struct Head {
    method: String,
    url: Url,
    /// Without those that concern the connection.
    headers: Vec<u8>,
    /// What had already arrived of the body.
    rest: Vec<u8>,
}

impl Proxy {
    pub fn new(
        deny_hosts: &[String],
        settings: &Settings,
        on_refusal: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let get = |name: &str| {
            settings.get(name).or(settings.get(&name.to_uppercase())).unwrap_or_default()
        };
        let onward = Matcher::builder()
            .http(get("http_proxy"))
            .https(get("https_proxy"))
            .no(get("no_proxy"));
        Self {
            filter: Filter::new(deny_hosts),
            onward: onward.build(),
            on_refusal: Box::new(on_refusal),
        }
    }

    pub async fn serve(self, mut listener: UnixListener) {
        let proxy = Arc::new(self);
        loop {
            let (client, _) = axum::serve::Listener::accept(&mut listener).await;
            let proxy = Arc::clone(&proxy);
            tokio::spawn(async move { proxy.carry(client).await });
        }
    }

    async fn carry(&self, mut client: UnixStream) -> io::Result<()> {
        let opened = match Head::read(&mut client).await {
            Some(head) => self.open(&head, &mut client).await,
            None => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "this is no request to a proxy"))
            }
        };
        match opened {
            Ok(mut server) => {
                tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
            }
            Err(error) => {
                let status = match error.kind() {
                    io::ErrorKind::PermissionDenied => "403 Forbidden",
                    io::ErrorKind::InvalidInput => "400 Bad Request",
                    _ => "502 Bad Gateway",
                };
                client
                    .write_all(
                        format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{error}\n")
                            .as_bytes(),
                    )
                    .await
            }
        }
    }

    /// Connects to the server, and brings both sides to where bytes can be passed on unread.
    async fn open(&self, head: &Head, client: &mut UnixStream) -> io::Result<TcpStream> {
        let host = head.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = head.url.port_or_known_default().unwrap_or_default();
        self.require(host, self.filter.allows_name(host))?;
        let is_local =
            host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let origin = head.url.origin().ascii_serialization().parse().ok().filter(|_| !is_local);
        let (mut server, opening) = match origin.and_then(|origin| self.onward.intercept(&origin)) {
            Some(onward) => {
                let (uri, login) =
                    (onward.uri(), onward.basic_auth().and_then(|login| login.to_str().ok()));
                let server =
                    connect((uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))).await?;
                let login = login.map(|login| format!("proxy-authorization: {login}\r\n"));
                let target = if head.is_tunnel() { head.authority() } else { head.url.to_string() };
                (server, head.written(&target, &login.unwrap_or_default()))
            }
            None => {
                // The addresses that were vetted are the ones used, since a name may change its own.
                let addresses: Vec<SocketAddr> =
                    tokio::net::lookup_host((host, port)).await?.collect();
                self.require(
                    host,
                    addresses.iter().all(|address| self.filter.allows_address(address.ip())),
                )?;
                let server = connect(&addresses[..]).await?;
                if head.is_tunnel() {
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    (server, Vec::new())
                } else {
                    let query =
                        head.url.query().map(|query| format!("?{query}")).unwrap_or_default();
                    (server, head.written(&format!("{}{query}", head.url.path()), ""))
                }
            }
        };
        server.write_all(&[&opening[..], &head.rest].concat()).await?;
        Ok(server)
    }

    fn require(&self, host: &str, is_allowed: bool) -> io::Result<()> {
        if is_allowed {
            return Ok(());
        }
        (self.on_refusal)(host);
        Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("{host} is blocked in this run"),
        ))
    }
}

async fn connect(to: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await?
}

impl Head {
    async fn read(client: &mut UnixStream) -> Option<Self> {
        let mut bytes = Vec::with_capacity(4096);
        while bytes.len() < MAX_HEAD_BYTES && client.read_buf(&mut bytes).await.ok()? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            let httparse::Status::Complete(length) = request.parse(&bytes).ok()? else { continue };
            let (method, target) = (request.method?, request.path?);
            let url = match method {
                "CONNECT" => Url::parse(&format!("https://{target}")).ok()?,
                _ => Url::parse(target).ok().filter(|url| url.scheme() == "http")?,
            };
            let is_kept = |name: String| {
                !(name.starts_with("proxy-") || name == "host" || name == "connection")
            };
            let kept = request.headers.iter().filter(|header| is_kept(header.name.to_lowercase()));
            let headers = kept
                .flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            return Some(Self {
                method: method.to_owned(),
                url,
                headers: headers.collect(),
                rest: bytes[length..].to_vec(),
            });
        }
        None
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    fn authority(&self) -> String {
        let port =
            if self.is_tunnel() { self.url.port_or_known_default() } else { self.url.port() };
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}{port}", self.url.host_str().unwrap_or_default())
    }

    /// A plain connection closes after one request, so that the next host is vetted too.
    fn written(&self, target: &str, more_headers: &str) -> Vec<u8> {
        let closing = if self.is_tunnel() { "" } else { "connection: close\r\n" };
        let start = format!(
            "{} {target} HTTP/1.1\r\nhost: {}\r\n{closing}{more_headers}",
            self.method,
            self.authority()
        );
        [start.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}
