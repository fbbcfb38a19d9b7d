//! The `stepup` binary, pointed at `stepup sim serve`.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use crate::harness::binary;

pub(crate) const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "anyone"), ("AWS_SECRET_ACCESS_KEY", "dummy")];

async fn spawn(arguments: &[&str], environment: &[(&str, &str)], input: &Value) -> Child {
    let mut command = Command::new(binary("stepup"));
    command.args(arguments).env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", "/nonexistent");
    command.envs(environment.iter().copied()).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that takes no input may have ended already.
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await.ok();
    child
}

pub(crate) struct Served {
    server: Child,
    pub(crate) endpoint: String,
    region: String,
    request: Value,
}

pub(crate) struct Answer {
    pub(crate) code: i32,
    pub(crate) output: String,
    pub(crate) errors: String,
}

impl Served {
    /// On a clock that stands still.
    pub(crate) async fn start(document: &Value) -> Self {
        Self::at_speed(document, "0").await
    }

    pub(crate) async fn at_speed(document: &Value, speed: &str) -> Self {
        let mut server = spawn(&["sim", "serve", "-", "--speed", speed], &[], document).await;
        let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
        let mut banner = String::new();
        while !banner.contains("AWS_SECRET_ACCESS_KEY") {
            banner += &(lines.next_line().await.unwrap().unwrap() + " ");
        }
        let variable = |name| banner.split(' ').find_map(|word| word.strip_prefix(name)).unwrap().to_owned();
        let (endpoint, region) = (variable("AWS_ENDPOINT_URL="), variable("AWS_REGION="));
        assert!(endpoint.starts_with("http://127.0.0.1:"));
        Self { server, endpoint, region, request: document.get("fleet").unwrap_or(&document["request"]).clone() }
    }

    /// Runs `command` for the scenario's own request, with no credentials but those in `environment`.
    pub(crate) async fn run_as(&self, environment: &[(&str, &str)], command: &str, flags: &[&str]) -> Answer {
        let [cluster, target] = ["cluster", "targetVersion"].map(|key| self.request[key].as_str().unwrap());
        let arguments = [&[command, cluster, "--to", target, "--request", "-"], flags].concat();
        self.stepup_as(environment, &arguments).await
    }

    pub(crate) async fn stepup(&self, line: &str) -> Answer {
        self.stepup_as(&KEYS, &Vec::from_iter(line.split(' '))).await
    }

    pub(crate) async fn stepup_as(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Answer {
        let place = [("AWS_ENDPOINT_URL", self.endpoint.as_str()), ("AWS_REGION", &self.region)];
        let output =
            spawn(arguments, &[&place, environment].concat(), &self.request).await.wait_with_output().await.unwrap();
        let [output_text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Answer { code: output.status.code().unwrap(), output: output_text, errors }
    }

    pub(crate) async fn run(&self, command: &str, flags: &[&str]) -> Answer {
        self.run_as(&KEYS, command, flags).await
    }

    /// What the server has told of changes.
    pub(crate) async fn stop(mut self) -> String {
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        self.server.start_kill().unwrap();
        String::from_utf8(self.server.wait_with_output().await.unwrap().stderr).unwrap()
    }
}
