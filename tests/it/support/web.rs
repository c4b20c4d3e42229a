//! A web site on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Site {
    pub url: String,
    /// The head of each request.
    pub heard: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// Each page has the start of its path, its content type and its body.
    pub fn serve(pages: Vec<(&'static str, &'static str, Vec<u8>)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, heard) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::new(Mutex::new(Vec::new())),
        );
        let (log, pages) = (Arc::clone(&heard), Arc::new(pages));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (log, pages) = (Arc::clone(&log), Arc::clone(&pages));
                std::thread::spawn(move || {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head =
                        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                    let page =
                        pages.iter().find(|(path, ..)| head.starts_with(&format!("GET {path}")));
                    log.lock().unwrap().push(head);
                    let (status, kind, body) = page
                        .map_or((404, "text/plain", &[][..]), |(_, kind, body)| (200, kind, body));
                    let head = format!(
                        "HTTP/1.1 {status} \r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n"
                    );
                    stream.write_all(&[head.as_bytes(), body].concat()).ok();
                });
            }
        });
        Self { url, heard }
    }

    pub fn has_heard(&self, part: &str) -> bool {
        self.heard.lock().unwrap().iter().any(|head| head.contains(part))
    }
}
