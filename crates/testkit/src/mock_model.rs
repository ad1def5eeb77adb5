//! A model on loopback that speaks Chat Completions, Responses and Anthropic's Messages. A closure
//! decides each answer, and the request's path decides the answer's form.
//!
//! ```ignore
//! let model = MockModel::start(|request| {
//!     if request.contains("90 days") { Answer::call("refund", json!({})) } else { Answer::text("No.") }
//! });
//! // Give `model.url()` as `--model-url`, and look at `model.requests()` afterwards.
//! ```

mod forms;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

/// The tokens that every reply reports.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 10;

/// A request that the model received.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    /// How many requests came before it.
    pub index: usize,
    pub path: String,
    /// Under their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl ModelRequest {
    /// Whether any text in the body has `part`.
    pub fn contains(&self, part: &str) -> bool {
        let escaped = json!(part).to_string();
        self.body
            .to_string()
            .contains(&escaped[1..escaped.len() - 1])
    }

    /// The names of the tools that are offered.
    pub fn tool_names(&self) -> Vec<&str> {
        forms::tool_names(&self.body)
    }

    /// The names of the tools that the history has called, in order.
    pub fn called_tools(&self) -> Vec<&str> {
        forms::called_tools(&self.body)
    }
}

#[derive(Clone, Debug)]
pub struct MockCall {
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Debug)]
pub enum Answer {
    /// An empty `text` is left out.
    Reply {
        text: String,
        calls: Vec<MockCall>,
    },
    Refusal,
    /// A reply that reached the limit on tokens.
    CutShort,
    /// A response exactly as it is given here. Each header is a line such as `retry-after: 1`.
    Http {
        status: u16,
        headers: Vec<String>,
        body: String,
    },
    /// The connection is closed with no response.
    HangUp,
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self::Reply {
            text: text.into(),
            calls: Vec::new(),
        }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::text("").and_call(name, arguments)
    }

    /// Adds a call to a reply.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        if let Self::Reply { calls, .. } = &mut self {
            calls.push(MockCall {
                name: name.into(),
                arguments,
            });
        }
        self
    }

    /// An error in the providers' usual form. It asks for no pause before a retry.
    pub fn error(status: u16, message: &str) -> Self {
        Self::Http {
            status,
            headers: vec!["retry-after-ms: 0".into()],
            body: json!({ "error": { "message": message } }).to_string(),
        }
    }
}

type Script = dyn Fn(&ModelRequest) -> Answer + Send + Sync;

/// It stops listening when it is dropped.
pub struct MockModel {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<ModelRequest>>>,
    is_stopped: Arc<AtomicBool>,
}

impl MockModel {
    /// Each request gets a thread, so `script` may sleep without holding up the others.
    pub fn start(script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self {
            address: listener.local_addr().unwrap(),
            requests: Arc::default(),
            is_stopped: Arc::default(),
        };
        let script: Arc<Script> = Arc::new(script);
        let requests = model.requests.clone();
        let is_stopped = model.is_stopped.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if is_stopped.load(Ordering::SeqCst) {
                    break;
                }
                let script = script.clone();
                let requests = requests.clone();
                thread::spawn(move || serve(&stream, &*script, &requests));
            }
        });
        model
    }

    /// The base URL, for any of the three APIs.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The requests so far, in the order in which they arrived.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        // This wakes the thread that accepts connections.
        _ = TcpStream::connect(self.address);
    }
}

fn serve(
    mut stream: &TcpStream,
    script: &Script,
    requests: &Mutex<Vec<ModelRequest>>,
) -> io::Result<()> {
    let mut request = read_request(stream)?;
    {
        let mut requests = requests.lock().unwrap();
        request.index = requests.len();
        requests.push(request.clone());
    }
    let response = match script(&request) {
        Answer::HangUp => return Ok(()),
        Answer::Http {
            status,
            headers,
            body,
        } => http_response(status, &headers, &body),
        answer => http_response(200, &[], &forms::write_reply(&request, &answer).to_string()),
    };
    stream.write_all(response.as_bytes())
}

fn http_response(status: u16, headers: &[String], body: &str) -> String {
    let mut head = format!(
        "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-type: application/json\r\n"
    );
    for header in headers {
        head += &format!("{header}\r\n");
    }
    format!("{head}content-length: {}\r\n\r\n{body}", body.len())
}

fn read_request(stream: &TcpStream) -> io::Result<ModelRequest> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines();
    let first_line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut headers = BTreeMap::new();
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else {
            break;
        };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }

    let length = headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(ModelRequest {
        index: 0,
        path: first_line.split(' ').nth(1).unwrap_or_default().to_owned(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}
