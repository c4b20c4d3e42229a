//! A data set on the Hugging Face Hub, over plain HTTP.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::header::{LINK, RANGE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url};
use serde::Deserialize;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::base::console;
use crate::base::error::{At, Error, Kind, Result, with_causes};
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text::pattern;
use crate::tasks::data::Origin;

const TRIES: u32 = 5;
const MAX_PAGES: usize = 1_000;
/// The Hub counts requests in windows of five minutes.
const MAX_PAUSE: Duration = Duration::from_secs(300);
const RETRY_HINT: &str = "run the same command again; it goes on where it stopped";

pattern!(NEXT_PAGE, r#"<([^>]+)>\s*;\s*rel="?next\b"#);
pattern!(WINDOW_LEFT, r"\bt=(\d+)");

pub struct Hub {
    client: Client,
    host: Url,
    repository: String,
    revision: String,
    /// The folder that keeps unfinished downloads, so that they can be resumed.
    partial: PathBuf,
}

#[derive(Deserialize)]
pub struct Entry {
    #[serde(rename = "type")]
    kind: String,
    pub path: String,
    #[serde(default)]
    pub size: u64,
    /// Git's hash of the file, or of its pointer if it is a large one.
    #[serde(default)]
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    /// The file's SHA-256.
    oid: String,
}

impl Entry {
    /// Removes a download that is damaged, so that the next try starts afresh.
    fn verify(&self, draft: &Path) -> Result<()> {
        if self.is_at(draft) {
            return Ok(());
        }
        fs::remove_file(draft).at(draft)?;
        Err(Error::transient(format!("`{}` does not match its checksum", self.path)))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        if !path.metadata().is_ok_and(|file| file.len() == self.size) {
            return false;
        }
        let git_header = Sha1::new_with_prefix(format!("blob {}\0", self.size));
        match &self.lfs {
            Some(large) => sha256(path).as_ref() == Some(&large.oid),
            None => digest(git_header, path).as_ref() == Some(&self.oid),
        }
    }
}

pub fn sha256(path: &Path) -> Option<String> {
    digest(Sha256::new(), path)
}

fn digest(mut hash: impl Digest, path: &Path) -> Option<String> {
    let mut file = BufReader::new(File::open(path).ok()?);
    while let chunk @ [_, ..] = file.fill_buf().ok()? {
        hash.update(chunk);
        let size = chunk.len();
        file.consume(size);
    }
    Some(hex::encode(hash.finalize()))
}

pub fn progress(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:20}] {bytes}/{total_bytes}, {eta} left");
    let bar =
        console::bar().with_style(style.expect("the template is valid").progress_chars("=> "));
    bar.set_length(bytes);
    bar
}

impl Hub {
    pub fn new(origin: &Origin, partial: PathBuf) -> Result<Self> {
        let host = Url::parse(&origin.host).ok().filter(Url::has_host);
        let host =
            host.ok_or_else(|| Error::fatal("the mirror must be an http or https address"))?;
        let client = Client::builder()
            .user_agent(concat!("harness2/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(30))
            .read_timeout(Duration::from_secs(120));
        let client = client.build().map_err(|error| Error::fatal(with_causes(&error)))?;
        let (repository, revision) = (origin.repository.clone(), origin.revision.clone());
        Ok(Self { client, host, repository, revision, partial })
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.host.clone();
        url.path_segments_mut().expect("it has a host").pop_if_empty().extend(path.split('/'));
        url
    }

    /// Every file under a folder.
    pub async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let Self { repository, revision, .. } = self;
        let path = format!("api/datasets/{repository}/tree/{revision}/{folder}");
        let mut url = self.url(path.trim_end_matches('/'));
        url.set_query(Some("recursive=true"));
        let mut files = Vec::new();
        for _ in 0..MAX_PAGES {
            let (page, next): (Vec<Entry>, _) = with_retries(async || {
                let response = self.request(&url, 0).await?;
                let mut links = response.headers().get_all(LINK).iter();
                let next = links
                    .find_map(|link| url.join(&NEXT_PAGE.captures(link.to_str().ok()?)?[1]).ok());
                Ok((response.json().await.map_err(|error| self.download_error(error))?, next))
            })
            .await?;
            for file in page.into_iter().filter(|entry| entry.kind == "file") {
                if file.path.split('/').any(|part| matches!(part, "" | "." | "..")) {
                    let why = format!("the data set lists `{}`, which is no safe path", file.path);
                    return Err(Error::fatal(why));
                }
                files.push(file);
            }
            let Some(next) = next else { return Ok(files) };
            url = next;
        }
        Err(Error::fatal(format!("the list of files has more than {MAX_PAGES} pages")))
    }

    /// Puts a verified copy at `to`.
    pub async fn get(&self, file: &Entry, to: &Path, bar: &ProgressBar) -> Result<()> {
        let Self { repository, revision, partial, .. } = self;
        let url = self.url(&format!("datasets/{repository}/resolve/{revision}/{}", file.path));
        let draft = partial.join(Key::of([revision, &file.path]).finish());
        files::create_dir(partial)?;
        with_retries(async || {
            let part = File::options().create(true).append(true).open(&draft).at(&draft)?;
            let mut counted = 0;
            let received = self.receive(&url, file.size, part, |size| {
                bar.inc(size.saturating_sub(counted));
                counted = counted.max(size);
            });
            let verified = received.await.and_then(|()| file.verify(&draft));
            verified.inspect_err(|_| bar.dec(counted))
        })
        .await?;
        files::create_parent(to)?;
        fs::rename(&draft, to).at(to)
    }

    /// Adds to `part` until it has `size` bytes, and tells `progress` how many it has.
    async fn receive(
        &self,
        url: &Url,
        size: u64,
        mut part: File,
        mut progress: impl FnMut(u64),
    ) -> Result<()> {
        let mut held = part.metadata().at("the download")?.len();
        if held < size {
            let mut response = self.request(url, held).await?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                part.set_len(0).at("the download")?;
                held = 0;
            }
            while held <= size
                && let Some(chunk) =
                    response.chunk().await.map_err(|error| self.download_error(error))?
            {
                part.write_all(&chunk).at("the download")?;
                held += chunk.len() as u64;
                progress(held);
            }
        }
        progress(held);
        Ok(())
    }

    async fn request(&self, url: &Url, from: u64) -> Result<Response> {
        let mut request = self.client.get(url.clone());
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        let response = request.send().await.map_err(|error| self.download_error(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = format!("{} answered {status} for `{}`", self.name(), url.path());
        if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
            return Err(Error::fatal(message).hint("check --revision and --mirror"));
        }
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let seconds = header(RETRY_AFTER.as_str())
            .or_else(|| Some(WINDOW_LEFT.captures(header("ratelimit")?)?.get(1)?.as_str()))
            .filter(|_| status == StatusCode::TOO_MANY_REQUESTS);
        if let Some(seconds) = seconds.and_then(|seconds| seconds.parse().ok()) {
            console::talk(format!("{} asks for a pause of {seconds} s", self.name()));
            tokio::time::sleep(Duration::from_secs(seconds).min(MAX_PAUSE)).await;
        }
        Err(Error::transient(message))
    }

    fn name(&self) -> &str {
        self.host.host_str().unwrap_or_default()
    }

    fn download_error(&self, error: reqwest::Error) -> Error {
        let causes = with_causes(&error.without_url());
        let cause = causes.rsplit(": ").next().unwrap_or_default();
        Error::transient(format!("the download from {} failed: {cause}", self.name()))
    }
}

async fn with_retries<T>(work: impl AsyncFn() -> Result<T>) -> Result<T> {
    for tries in 1..TRIES {
        match work().await {
            Err(error) if error.kind == Kind::Transient => {}
            done => return done,
        }
        tokio::time::sleep(Duration::from_millis(100 << tries)).await;
    }
    let hinted =
        |error: Error| if error.kind == Kind::Transient { error.hint(RETRY_HINT) } else { error };
    work().await.map_err(hinted)
}
