use lambda_runtime::{Error, LambdaEvent, service_fn};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let endpoints = std::env::var(relay::ENDPOINTS)?;
    let answer = async |event: LambdaEvent<_>| Ok::<_, Error>(relay::handle(&endpoints, event.payload).await);
    lambda_runtime::run(service_fn(answer)).await
}
