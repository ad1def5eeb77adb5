//! A plain OTLP receiver, which stands for another vendor's backend or for a relay.

use std::sync::{Arc, Mutex};

use axum::http::Uri;
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::{PROTOBUF, Server, client};

pub(super) struct Receiver {
    pub(super) url: String,
    /// The path and body of each request, as text.
    received: Arc<Mutex<String>>,
    _runtime: Runtime,
}

impl Receiver {
    pub(super) fn backend() -> Self {
        Self::start(None)
    }

    /// A receiver that also passes each request on to the server.
    pub(super) fn relay_to(server: &Server) -> Self {
        Self::start(Some(server.url.clone()))
    }

    fn start(onward_url: Option<String>) -> Self {
        let received = Arc::<Mutex<String>>::default();
        let log = Arc::clone(&received);
        let handler = async move |uri: Uri, body: Bytes| {
            let entry = format!("{} {}", uri.path(), String::from_utf8_lossy(&body));
            log.lock().unwrap().push_str(&entry);
            if let Some(url) = onward_url {
                client()
                    .post(format!("{url}{uri}"))
                    .header(PROTOBUF.0, PROTOBUF.1)
                    .send(&body[..])
                    .unwrap();
            }
        };
        let router = axum::Router::new().route("/v1/{signal}", axum::routing::post(handler));

        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self {
            url,
            received,
            _runtime: runtime,
        }
    }

    pub(super) fn received(&self) -> String {
        self.received.lock().unwrap().clone()
    }
}
