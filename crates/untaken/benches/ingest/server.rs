//! Runs `untaken serve` for the benchmark.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use ureq::RequestBuilder;
use ureq::typestate::WithBody;

use crate::subject::{Post, Subject, client};

const COUNT_ROWS: &str = "SELECT name, status, count(*) FROM actions GROUP BY name, status";
const COUNT_FROM_AGGREGATES: &str =
    "SELECT action, status, sum(calls) FROM aggregates WHERE calls > 0 GROUP BY action, status";

/// The server is killed when this is dropped.
pub(crate) struct Server {
    pub(crate) subject: Subject,
    process: Child,
    url: String,
    token: String,
}

impl Server {
    pub(crate) fn start(folder: &Path) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_untaken"))
            .args(["serve", "--listen", "127.0.0.1:0"])
            .args(["--grpc-listen", "127.0.0.1:0", "--data"])
            .arg(folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // The greeting's last line has a link, which holds the server's URL and a token.
        let mut greeting = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let last_line = greeting.find(|line| line.starts_with("Then:")).unwrap();
        let link = last_line
            .split(' ')
            .find(|word| word.starts_with("http://"))
            .unwrap();
        let (url, token) = link.split_once("/findings?token=").unwrap();

        let query = |sql: &str| Post {
            url: format!("{url}/api/v1/sql"),
            body: json!({ "sql": sql }).to_string(),
        };
        let subject = Subject {
            pid: process.id(),
            folder: folder.into(),
            traces_url: format!("{url}/v1/traces"),
            run_url: Some(format!("{url}/api/v1/runs/{{id}}")),
            count_rows: Some(query(COUNT_ROWS)),
            count_fastest: Some(query(COUNT_FROM_AGGREGATES)),
        };
        Self {
            subject,
            process,
            url: url.into(),
            token: token.into(),
        }
    }

    pub(crate) fn post_as_owner(&self, route: &str) -> RequestBuilder<WithBody> {
        client()
            .post(format!("{}/api/v1/{route}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
    }

    pub(crate) fn url_of(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    pub(crate) fn pending_records(&self) -> usize {
        let response = client().get(self.url_of("metrics")).call().unwrap();
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        let mut series = lines.map(Result::unwrap);
        let line = series
            .find(|line| line.starts_with("untaken_records_pending"))
            .unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// Settles every run, and checks that no span is missing.
    pub(crate) fn settle(&self, expected_spans: usize) {
        let mut response = self.post_as_owner("maintain").send_empty().unwrap();
        let report: Value = response.body_mut().read_json().unwrap();
        assert_eq!(report["records"]["stored"], expected_spans);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
