//! A server that lists and serves a data set as the Hugging Face Hub does.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::Digest;

const PAGE: usize = 3;

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Each download so far: its file's name, and the byte that it started from.
    pub downloads: Vec<(String, usize)>,
    /// No download gets past this byte of its file.
    pub breaks_at: Option<usize>,
    /// Files are served with their first byte changed.
    pub garbles: bool,
    /// The next request is answered with 429.
    pub is_busy: bool,
}

pub struct Hub {
    pub url: String,
    pub state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn serve(files: BTreeMap<String, Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { files, ..State::default() }));
        let (own_url, own_state) = (url.clone(), Arc::clone(&state));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                let from = head.iter().find_map(|line| {
                    line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()
                });
                let (status, body, length) =
                    own_state.lock().unwrap().answer(&own_url, target, from);
                let head = format!(
                    "HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
                );
                stream.write_all(&[head.as_bytes(), &body].concat()).ok();
            }
        });
        Self { url, state }
    }

    pub fn downloads(&self) -> Vec<(String, usize)> {
        std::mem::take(&mut self.state.lock().unwrap().downloads)
    }
}

impl State {
    /// The status with further header lines, the body, and the length that is announced for it.
    fn answer(&mut self, url: &str, target: &str, from: Option<usize>) -> (String, Vec<u8>, usize) {
        let bare = |status: String| (status, Vec::new(), 0);
        if std::mem::take(&mut self.is_busy) {
            return bare("429 \r\nratelimit: \"api\";r=0;t=1".to_owned());
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        match path.splitn(7, '/').collect::<Vec<_>>()[..] {
            ["", "api", "datasets", _, _, "tree", _] => {
                let start = query.split_once("cursor=").map_or(0, |(_, at)| at.parse().unwrap());
                let folder =
                    json!({"type": "directory", "path": "dataset/a", "oid": "0", "size": 0});
                let page: Value =
                    self.files.iter().skip(start).take(PAGE).map(entry).chain([folder]).collect();
                let next = (start + PAGE < self.files.len()).then(|| {
                    format!(
                        "\r\nlink: <{url}{path}?recursive=true&cursor={}>; rel=\"next\"",
                        start + PAGE
                    )
                });
                let body = page.to_string().into_bytes();
                (format!("200 {}", next.unwrap_or_default()), body.clone(), body.len())
            }
            ["", "datasets", _, _, "resolve", _, file] => {
                let file = file.replace("%20", " ").replace("%23", "#");
                match self.files.keys().position(|known| *known == file) {
                    Some(number) => bare(format!("302 \r\nlocation: /store/{number}")),
                    None => bare("404 ".to_owned()),
                }
            }
            ["", "store", number] => {
                let (name, bytes) = self.files.iter().nth(number.parse().unwrap()).unwrap();
                let (start, mut bytes) = (from.unwrap_or(0), bytes.clone());
                self.downloads.push((name.rsplit('/').next().unwrap().to_owned(), start));
                bytes[0] ^= u8::from(self.garbles);
                let end = self.breaks_at.unwrap_or(usize::MAX).clamp(start, bytes.len());
                let status = if from.is_some() { "206 " } else { "200 " };
                (status.to_owned(), bytes[start..end].to_vec(), bytes.len() - start)
            }
            _ => bare("404 ".to_owned()),
        }
    }
}

fn entry((path, bytes): (&String, &Vec<u8>)) -> Value {
    let blob = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
    let mut entry = json!({"type": "file", "path": path, "size": bytes.len(), "oid": hex::encode(sha1::Sha1::digest(blob))});
    if bytes.len() > 1_000 {
        entry["oid"] = json!("that of a pointer");
        entry["lfs"] =
            json!({"oid": hex::encode(sha2::Sha256::digest(bytes)), "size": bytes.len()});
    }
    entry
}
