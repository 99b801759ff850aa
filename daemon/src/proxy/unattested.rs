//! Reaching a daemon that proves nothing about itself.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Body;
use axum::http::{Request, Uri};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use sottovec_client::{Client, ClientError};
use tokio::time::timeout;

use super::local::is_loopback_host;

const HEALTH_BYTES_MAX: usize = 4 << 10;
const HEALTH_WAIT_MAX: Duration = Duration::from_secs(30);

/// A client of the ordinary daemon at this address or URL. No key has been sent to it yet.
pub(crate) async fn connect(upstream: &str) -> Result<Client> {
    let url = match upstream.contains("://") {
        true => upstream.to_owned(),
        false => format!("http://{upstream}"),
    };
    let mut client = Client::new(&url)?;
    ensure!(
        keeps_keys_private(&url.parse()?),
        "{upstream} is not on loopback, and plain HTTP would show API keys to the network; give \
         an https:// URL, or --policy if the daemon is in a TEE"
    );
    if let Some(path) = env::var_os("SOTTOVEC_CA_FILE").filter(|path| !path.is_empty()) {
        client = client.with_ca_file(path).context("SOTTOVEC_CA_FILE")?;
    }
    let silent = || format!("{upstream} gave no answer in {HEALTH_WAIT_MAX:?}; check --upstream");
    let answer = timeout(HEALTH_WAIT_MAX, health(&client)).await;
    match answer.ok().with_context(silent)?? {
        Value::Bool(true) => Ok(client),
        health if health.get("tee").is_some() => bail!(
            "the daemon at {upstream} is in a TEE, and --policy is missing; pass the file that \
             `sottovec owner init` wrote"
        ),
        _ => bail!("what answers at {upstream} is not a sottovec daemon; check --upstream"),
    }
}

fn keeps_keys_private(url: &Uri) -> bool {
    url.scheme_str() == Some("https") || url.host().is_some_and(is_loopback_host)
}

/// The result of `GET /healthz`, or null if the reply has none.
async fn health(client: &Client) -> Result<Value> {
    let request = Request::get("/healthz").body(Body::empty())?;
    let reply = match client.relay(request).await {
        Err(error @ ClientError::Tls { .. }) => {
            bail!("{error}. A daemon in a TEE takes HOST:PORT and --policy instead")
        }
        reply => reply?,
    };
    let body = Limited::new(reply.into_body(), HEALTH_BYTES_MAX)
        .collect()
        .await;
    let envelope = body
        .ok()
        .and_then(|body| serde_json::from_slice::<Value>(&body.to_bytes()).ok());
    Ok(envelope.unwrap_or_default()["result"].clone())
}

#[cfg(test)]
mod tests {
    use super::keeps_keys_private;

    #[test]
    fn plain_http_is_only_for_loopback() {
        let is_allowed = |url: &str| keeps_keys_private(&url.parse().unwrap());
        for host in ["localhost", "127.0.0.1", "127.9.9.9", "[::1]"] {
            assert!(is_allowed(&format!("http://{host}:6333")), "{host}");
        }
        for host in [
            "db.example",
            "localhost.example",
            "127.0.0.1.example",
            "192.0.2.1",
            "[::]",
        ] {
            assert!(!is_allowed(&format!("http://{host}:6333")), "{host}");
            assert!(is_allowed(&format!("https://{host}:6333")), "{host}");
        }
    }
}
