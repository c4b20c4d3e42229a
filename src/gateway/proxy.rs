//! The web proxy of the networks `public` and `filtered`. It decides by a host's name and address, and reads no content.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::addresses;
use super::filter::{HostFilter, Refusal};
use crate::base::settings::Settings;
use crate::sandbox::{AllowedHost, Greeting, Policy};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Behind the user's own proxy, this machine may have no name server that answers.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);

type Client = BufReader<UnixStream>;
/// Is given a host that a job was kept from, and the words that the job got.
type OnRefusal = dyn Fn(&str, &str) + Send + Sync;

pub struct Proxy {
    filter: HostFilter,
    /// The user's own proxy, where the web lies behind one.
    user_proxy: Matcher,
    on_refusal: Box<OnRefusal>,
}

/// A request's first line and headers.
struct Head {
    method: String,
    url: Url,
    /// The headers, without those that concern the connection.
    headers: Vec<u8>,
    /// The part of the body that arrived with the headers.
    rest: Vec<u8>,
}

impl Proxy {
    pub fn new(
        policy: &Policy,
        settings: &Settings,
        on_refusal: impl Fn(&str, &str) + Send + Sync + 'static,
    ) -> Self {
        let get = |name: &str| {
            settings.get(name).or(settings.get(&name.to_uppercase())).unwrap_or_default()
        };
        let builder = Matcher::builder().http(get("http_proxy")).https(get("https_proxy"));
        let user_proxy = builder.no(get("no_proxy")).build();
        Self { filter: HostFilter::new(policy), user_proxy, on_refusal: Box::new(on_refusal) }
    }

    pub async fn serve(self, mut listener: UnixListener) {
        let proxy = Arc::new(self);
        loop {
            let (client, _) = axum::serve::Listener::accept(&mut listener).await;
            let proxy = Arc::clone(&proxy);
            tokio::spawn(async move { proxy.serve_client(BufReader::new(client)).await });
        }
    }

    async fn serve_client(&self, mut client: Client) -> io::Result<()> {
        let mut greeting = String::new();
        client.read_line(&mut greeting).await?;
        let opened = match serde_json::from_str(&greeting)? {
            Greeting::LocalPort(port) => Ok(connect(("localhost", port)).await?),
            Greeting::Request(allowed) => self.open(&mut client, &allowed).await,
        };
        match opened {
            Ok(mut server) => copy_bidirectional(&mut client, &mut server).await.map(drop),
            Err(error) => {
                // Of a refused tunnel, clients show the status line alone.
                let status = match error.kind() {
                    io::ErrorKind::PermissionDenied => format!("403 Forbidden: {error}"),
                    io::ErrorKind::InvalidInput => "400 Bad Request".to_owned(),
                    _ => "502 Bad Gateway".to_owned(),
                };
                let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{error}\n");
                client.write_all(reply.as_bytes()).await
            }
        }
    }

    /// Reads a request and connects to its server. After that, bytes can be passed on unread.
    async fn open(&self, client: &mut Client, allowed: &[AllowedHost]) -> io::Result<TcpStream> {
        let invalid =
            || io::Error::new(io::ErrorKind::InvalidInput, "this is no request to a proxy");
        let head = Head::read(client).await.ok_or_else(invalid)?;
        let host = head.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let target = (host, head.url.port_or_known_default().unwrap_or_default());
        if self.filter.denies_name(host) {
            return Err(self.refuse(target, Refusal::Denied));
        }
        let origin = head.url.origin().ascii_serialization().parse().ok();
        let user_proxy = origin.and_then(|origin| self.user_proxy.intercept(&origin));
        let addresses = resolve(target, user_proxy.is_some()).await?;
        let mut ips = addresses.iter().map(SocketAddr::ip);
        let refusal = |ip| self.filter.refusal(target, (ip, addresses::is_own(ip)), allowed);
        if let Some(refusal) = ips.clone().find_map(refusal) {
            return Err(self.refuse(target, refusal));
        }
        let user_proxy = user_proxy.filter(|_| !ips.any(addresses::is_loopback));
        let (mut server, opening) = match user_proxy {
            Some(user_proxy) => {
                let uri = user_proxy.uri();
                let address = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
                let server = connect(address).await?;
                let login = user_proxy.basic_auth().and_then(|login| login.to_str().ok());
                let login = login.map(|login| format!("proxy-authorization: {login}\r\n"));
                let target = if head.is_tunnel() { head.authority() } else { head.url.to_string() };
                (server, head.to_bytes(&target, &login.unwrap_or_default()))
            }
            None => {
                // The checked addresses are the ones used, since a second lookup could give others.
                let server = connect(&addresses[..]).await?;
                if head.is_tunnel() {
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    (server, Vec::new())
                } else {
                    let query = head.url.query().map_or(String::new(), |query| format!("?{query}"));
                    (server, head.to_bytes(&format!("{}{query}", head.url.path()), ""))
                }
            }
        };
        server.write_all(&[&opening[..], &head.rest].concat()).await?;
        Ok(server)
    }

    fn refuse(&self, (host, port): (&str, u16), refusal: Refusal) -> io::Error {
        let words = refusal.words(host, port);
        (self.on_refusal)(host, &words);
        io::Error::new(io::ErrorKind::PermissionDenied, words)
    }
}

/// A name that only the user's own proxy knows has no address here, and is left to that proxy.
async fn resolve(target: (&str, u16), is_behind_proxy: bool) -> io::Result<Vec<SocketAddr>> {
    let lookup = async { tokio::net::lookup_host(target).await.map(Vec::from_iter) };
    if !is_behind_proxy {
        return lookup.await;
    }
    let found = tokio::time::timeout(LOOKUP_BEHIND_PROXY, lookup).await;
    Ok(found.ok().and_then(Result::ok).unwrap_or_default())
}

async fn connect(to: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await?
}

impl Head {
    async fn read(client: &mut Client) -> Option<Self> {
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
            let kept = request.headers.iter().filter(|header| {
                let name = header.name.to_lowercase();
                !(name.starts_with("proxy-") || name == "host" || name == "connection")
            });
            let lines = kept
                .flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            let rest = bytes[length..].to_vec();
            return Some(Self { method: method.to_owned(), url, headers: lines.collect(), rest });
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

    /// The head as it is sent on. A plain connection closes after one request, so that the next host is checked too.
    fn to_bytes(&self, target: &str, more_headers: &str) -> Vec<u8> {
        let closing = if self.is_tunnel() { "" } else { "connection: close\r\n" };
        let line = format!("{} {target} HTTP/1.1", self.method);
        let start = format!("{line}\r\nhost: {}\r\n{closing}{more_headers}", self.authority());
        [start.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}
