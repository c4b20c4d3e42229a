//! The process that turns a web address into text.

use std::net::SocketAddr;

use futures::StreamExt;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Url, redirect};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::base::error::{At, Error, Result, with_causes};
use crate::base::store::files;
use crate::base::{console, text};
use crate::formats::document::{self, Document};
use crate::gateway::is_link_local;

pub const SUBCOMMAND: &str = "__fetch";
const MAX_BYTES: usize = 20 << 20;
const MAX_MEMORY: u64 = 1 << 30;
const MAX_REDIRECTS: usize = 10;
const WIDTH: usize = 10_000;
const DOCUMENTS: [(&str, &str); 4] = [
    ("/pdf", "pdf"),
    ("wordprocessingml", "docx"),
    ("spreadsheetml", "xlsx"),
    ("presentationml", "pptx"),
];

/// The process's arguments are the address, the first character to print, and how many to print.
pub async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(2).collect();
    let number = |index: usize| args.get(index).and_then(|arg| arg.parse().ok()).unwrap_or(0);
    setrlimit(Resource::Data, Rlimit { current: Some(MAX_MEMORY), maximum: Some(MAX_MEMORY) }).ok();
    let url = args.first().and_then(|url| Url::parse(url.trim()).ok()).filter(is_allowed);
    let url =
        url.ok_or_else(|| Error::failed("Give an http or https address that is not link-local."))?;
    let (whole, start, limit): (_, usize, usize) = (read(url).await?, number(1), number(2));
    let rest = &whole[text::head(&whole, start).len()..];
    console::piece(text::head(rest, limit));
    if text::length(rest) > limit {
        let total = text::length(&whole);
        let next = start + limit;
        console::piece(&format!("\n[There are {total} characters. Go on with start={next}.]"));
    }
    Ok(())
}

fn is_allowed(url: &Url) -> bool {
    let address = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
    matches!(url.scheme(), "http" | "https") && !address.is_some_and(is_link_local)
}

/// Resolves a host's name, and leaves out its link-local addresses.
struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<SocketAddr> =
                found.filter(|address| !is_link_local(address.ip())).collect();
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

async fn read(url: Url) -> Result<String> {
    let failed = |error: reqwest::Error| Error::failed(with_causes(&error));
    let redirects = redirect::Policy::custom(|attempt| {
        match is_allowed(attempt.url()) && attempt.previous().len() <= MAX_REDIRECTS {
            true => attempt.follow(),
            false => attempt.error("it leads to an address that is not read, or on for ever"),
        }
    });
    let client =
        reqwest::Client::builder().user_agent(concat!("harness2/", env!("CARGO_PKG_VERSION")));
    let client = client.redirect(redirects).dns_resolver(Resolver).build().map_err(failed)?;
    let response = client.get(url).send().await.map_err(failed)?;
    let response = response.error_for_status().map_err(failed)?;
    let kind = response.headers().get("content-type").and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default().to_lowercase();
    let named = document::extension(response.url().path().as_ref());
    let (mut body, mut chunks) = (Vec::new(), response.bytes_stream());
    while let Some(chunk) = chunks.next().await {
        body.extend(chunk.map_err(failed)?);
        if body.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            let why = format!("It is larger than {limit} MB. Download it with run_command.");
            return Err(Error::failed(why));
        }
    }
    if kind.contains("html") {
        let charset = kind.split_once("charset=").and_then(|(_, label)| {
            encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes())
        });
        let html = charset.unwrap_or(encoding_rs::UTF_8).decode(&body).0;
        let reader =
            html2text::config::plain().raw_mode(true).no_link_wrapping().allow_width_overflow();
        let page = reader.string_from_read(html.as_bytes(), WIDTH);
        return page.map_err(|error| Error::failed(error.to_string()));
    }
    let known = DOCUMENTS.iter().find(|(mark, _)| kind.contains(mark));
    let extension = known.map_or(named.as_str(), |(_, extension)| extension);
    let dir = tempfile::tempdir().at(std::env::temp_dir())?;
    let path = dir.path().join("page").with_extension(text::head(extension, 10));
    files::write(&path, body)?;
    Ok(Document::read(&path)?.render(usize::MAX))
}
