//! A model server whose replies come from a script. It keeps every request.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::wire::Wire;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Solver,
    General,
    Domain,
    Composer,
    Selector,
    Reflector,
    Distiller,
    Judge,
    BriefWriter,
    BriefReviewer,
    Diagnoser,
    Shortener,
    Other,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Counts from 1.
    pub number: usize,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub role: Role,
    pub system: String,
    /// The first message from the user.
    pub prompt: String,
    /// The tool results so far.
    pub results: Vec<String>,
    pub tools: Vec<String>,
}

impl Request {
    pub fn is_first(&self) -> bool {
        self.results.is_empty()
    }

    pub fn is_editor(&self) -> bool {
        matches!(self.role, Role::General | Role::Domain | Role::Composer)
    }

    pub fn starts(&self, role: Role) -> bool {
        self.role == role && self.is_first()
    }

    /// The last message, of whichever role. For chat completions only.
    pub fn latest(&self) -> String {
        let content = &self.body["messages"].as_array().unwrap().last().unwrap()["content"];
        content.as_str().map_or_else(|| content.to_string(), str::to_owned)
    }

    /// The name and arguments of a call to whichever shell tool the agent offers.
    pub fn shell_call(&self, command: &str) -> (String, String) {
        let is_shell = |name: &&String| {
            ["run_command", "bash", "Bash", "exec_command"].contains(&name.as_str())
        };
        let name = self.tools.iter().find(is_shell).expect("a shell tool").clone();
        let arguments = match name.as_str() {
            "run_command" => json!({"command": command}),
            "exec_command" => json!({"cmd": command}),
            _ => json!({"command": command, "description": "A step"}),
        };
        (name, arguments.to_string())
    }

    pub fn last_result(&self) -> &str {
        self.results.last().map_or("", String::as_str)
    }
}

#[derive(Clone)]
pub enum Reply {
    Say(String),
    /// A tool's name, and its arguments as the model wrote them.
    Call(&'static str, String),
    /// A call to whichever shell tool the agent offers.
    Shell(String),
    /// The reply ends at the output limit.
    AtLimit(Box<Reply>),
    /// The reply is billed with this many tokens of output. For chat completions only.
    Costing(u64, Box<Reply>),
    /// The connection closes before the reply's end.
    Cut(Box<Reply>),
    /// A status, further header lines, and the error's message.
    Error(u16, &'static str, String),
    /// A whole body with the status 200.
    Raw(String),
    /// No answer for as long as the caller waits.
    Silence,
    /// A stream that has this start, and then repeats this filler for as long as the caller waits.
    Stall(&'static str, &'static str),
}

impl Reply {
    /// A stream of these events.
    pub fn events(events: &[Value]) -> Self {
        Self::Raw(events.iter().map(|event| format!("data: {event}\n\n")).collect())
    }

    pub fn say(text: impl Into<String>) -> Self {
        Self::Say(text.into())
    }

    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell(command.into())
    }

    pub fn call(tool: &'static str, arguments: Value) -> Self {
        Self::Call(tool, arguments.to_string())
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::Error(status, "", message.to_owned())
    }
}

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<Request>>,
    /// What a GET of each path gives.
    pages: Mutex<BTreeMap<String, Value>>,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
}

impl Model {
    pub fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            script: Mutex::new(Arc::new(script)),
            requests: Mutex::default(),
            pages: Mutex::default(),
        });
        let for_server = Arc::clone(&shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&for_server);
                thread::spawn(move || answer(stream, &shared));
            }
        });
        Self { url, shared }
    }

    /// Goes on with another script, and forgets the requests so far.
    pub fn switch_to(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.script.lock().unwrap() = Arc::new(script);
        self.take();
    }

    pub fn serve_page(&self, path: &str, page: Value) {
        self.shared.pages.lock().unwrap().insert(path.to_owned(), page);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The requests since they were last taken.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }

    pub fn of(&self, role: Role) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.role == role).collect()
    }

    /// The number of conversations that were begun in a role.
    pub fn begun(&self, role: Role) -> usize {
        self.requests().iter().filter(|request| request.starts(role)).count()
    }
}

fn answer(mut stream: TcpStream, shared: &Shared) -> io::Result<()> {
    let mut request = match read_request(&stream) {
        Ok(request) => request,
        Err(path) => {
            let page = shared.pages.lock().unwrap().get(&path).map(Value::to_string);
            let (status, page) = page.map_or((404, String::new()), |page| (200, page));
            return write!(
                stream,
                "HTTP/1.1 {status} \r\ncontent-length: {}\r\nconnection: close\r\n\r\n{page}",
                page.len()
            );
        }
    };
    {
        let mut requests = shared.requests.lock().unwrap();
        request.number = requests.len() + 1;
        requests.push(request.clone());
    }
    let script = Arc::clone(&shared.script.lock().unwrap());
    let (status, headers, body) = match script(&request) {
        Reply::Silence => return stream.read(&mut [0]).map(drop),
        Reply::Stall(start, filler) => {
            write!(stream, "HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\n\r\n{start}")?;
            stream.set_read_timeout(Some(Duration::from_millis(50)))?;
            while stream.read(&mut [0]).is_err() {
                stream.write_all(filler.as_bytes())?;
            }
            return Ok(());
        }
        Reply::Error(status, headers, message) => {
            (status, headers, json!({"error": {"message": message}}).to_string())
        }
        Reply::Raw(body) => (200, "", body),
        reply => (200, "", Wire::of(&request.path).encode(&request, reply)),
    };
    let kind = if body.starts_with('{') { "application/json" } else { "text/event-stream" };
    let head = format!("HTTP/1.1 {status} \r\ncontent-type: {kind}\r\nconnection: close\r\n");
    stream.write_all(format!("{head}{headers}\r\n{body}").as_bytes())
}

/// The error is the path of a request that has no JSON body.
fn read_request(stream: &TcpStream) -> Result<Request, String> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let path = lines.next().unwrap_or_default().split(' ').nth(1).unwrap_or_default().to_owned();
    let headers: BTreeMap<_, _> = lines
        .map_while(|line| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.to_owned())))
        .collect();
    let length = headers.get("content-length").ok_or(&path)?;
    let body: Value =
        serde_json::from_reader(reader.take(length.parse().unwrap())).map_err(|_| &path)?;
    let (system, prompt, results, tools) = Wire::of(&path).decode(&body);
    let role = role_of(&prompt);
    Ok(Request { number: 0, path, headers, body, role, system, prompt, results, tools })
}

fn role_of(prompt: &str) -> Role {
    let openings = [
        ("Do the task in", Role::Solver),
        ("# Role: general", Role::General),
        ("# Role: proposer", Role::General),
        ("# Role: domain", Role::Domain),
        ("# Role: composer", Role::Composer),
        ("# Role: selector", Role::Selector),
        ("# Role: distiller", Role::Distiller),
        ("# Role: reflector", Role::Reflector),
        ("# Role: brief writer", Role::BriefWriter),
        ("# Role: brief reviewer", Role::BriefReviewer),
        ("# Role: diagnoser", Role::Diagnoser),
        ("# Role: shortener", Role::Shortener),
        ("# Role: cost cutter", Role::Shortener),
        ("Rate a piece of work", Role::Judge),
        ("Judge the ", Role::Judge),
    ];
    let found = openings.into_iter().find(|(opening, _)| prompt.starts_with(opening));
    found.map_or(Role::Other, |(_, role)| role)
}
