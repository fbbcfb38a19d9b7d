//! One function's process, and Lambda's side of its Runtime API.

use std::{
    io,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde_json::Value;
use stepup_sim::FunctionError;
use tokio::{
    net::TcpListener,
    process::{Child, Command},
    sync::{Mutex, mpsc},
    task::{JoinHandle, JoinSet},
};

use super::Outcome;
use crate::AnyError;

/// The longest that the template gives a function.
const TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Sandbox {
    pub(super) last_payload: Value,
    events: mpsc::Sender<Value>,
    outcomes: mpsc::Receiver<Outcome>,
    process: Child,
    log: JoinHandle<io::Result<String>>,
    longest: Duration,
    busiest: Duration,
    _server: JoinSet<()>,
}

/// The most that any one invocation took.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Usage {
    peak_kib: u64,
    seconds: f64,
    cpu_seconds: f64,
}

impl Sandbox {
    pub(super) async fn start(mut command: Command) -> Result<Self, AnyError> {
        let ((events, queued), (finished, outcomes)) = (mpsc::channel(1), mpsc::channel(1));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        command.env("AWS_LAMBDA_RUNTIME_API", listener.local_addr()?.to_string());
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let stdout = std::fs::File::from(process.stdout.take().ok_or("there is no pipe")?.into_owned_fd()?);
        let mut server = JoinSet::new();
        server.spawn(Arc::new(RuntimeApi { events: queued.into(), outcomes: finished }).serve(listener));
        let log = tokio::task::spawn_blocking(|| io::read_to_string(stdout));
        let (longest, busiest) = Default::default();
        Ok(Self { last_payload: Value::Null, events, outcomes, process, log, longest, busiest, _server: server })
    }

    pub(crate) async fn invoke(&mut self, payload: Value) -> Result<Outcome, AnyError> {
        let (began, cpu_before) = (Instant::now(), self.cpu_time());
        self.last_payload = payload.clone();
        self.events.send(payload).await?;
        let outcome = tokio::select! {
            outcome = tokio::time::timeout(TIMEOUT, self.outcomes.recv()) => outcome?.ok_or("the Runtime API is gone")?,
            status = self.process.wait() => return Err(format!("the function ended with {}", status?).into()),
        };
        self.longest = self.longest.max(began.elapsed());
        if let (Ok(before), Ok(after)) = (cpu_before, self.cpu_time()) {
            self.busiest = self.busiest.max(after.saturating_sub(before));
        }
        Ok(outcome)
    }

    /// Linux only.
    pub(super) fn usage(&self) -> Result<Usage, AnyError> {
        let peak_kib = self.statistic("status", "VmHWM:")?;
        Ok(Usage { peak_kib, seconds: self.longest.as_secs_f64(), cpu_seconds: self.busiest.as_secs_f64() })
    }

    /// Of the main thread, on which a function does all its work.
    fn cpu_time(&self) -> Result<Duration, AnyError> {
        self.statistic("schedstat", "").map(Duration::from_nanos)
    }

    fn statistic(&self, file: &str, label: &str) -> Result<u64, AnyError> {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", self.process.id().ok_or("it has ended")?))?;
        let figure = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(figure.ok_or_else(|| format!("{file} has no {label}"))?.parse()?)
    }

    pub(crate) async fn into_log(mut self) -> Result<String, AnyError> {
        self.process.kill().await?;
        Ok(self.log.await??)
    }
}

struct RuntimeApi {
    events: Mutex<mpsc::Receiver<Value>>,
    outcomes: mpsc::Sender<Outcome>,
}

impl RuntimeApi {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((tcp, _)) = listener.accept().await {
            let api = Arc::clone(&self);
            let service = service_fn(move |request| Arc::clone(&api).answer(request));
            if tcp.set_nodelay(true).is_ok() {
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(tcp), service));
            }
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, AnyError> {
        let (head, body) = request.into_parts();
        let (body, reply) = (body.collect().await?.to_bytes(), Response::builder());
        let outcome = match head.uri.path().strip_prefix("/2018-06-01/runtime/invocation/") {
            Some("next") => {
                let event = self.events.lock().await.recv().await.ok_or("the sandbox is gone")?;
                let reply = reply.header("lambda-runtime-aws-request-id", "id");
                return Ok(reply.header("lambda-runtime-deadline-ms", u64::MAX).body(event.to_string().into())?);
            }
            Some("id/response") => Ok(serde_json::from_slice(&body)?),
            Some("id/error") => {
                let body: Value = serde_json::from_slice(&body)?;
                let error = body["errorType"].as_str().ok_or("the error has no type")?.to_owned();
                Err(FunctionError { error, cause: body.to_string() })
            }
            _ => return Err(format!("the Runtime API has no {}", head.uri).into()),
        };
        self.outcomes.send(outcome).await?;
        Ok(reply.status(202).body(Full::default())?)
    }
}
