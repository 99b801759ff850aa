//! An index's messages over HTTP.

use std::time::{Duration, Instant};

use hyper::Method;
use sottovec_cryptoschemes::{Error, Link, Reply, Route};
use tokio::runtime::Handle;

use crate::client::collection_path;
use crate::wire::COMPUTE_HEADER;
use crate::{Client, ClientError};

/// For a blocking thread. The runtime does the I/O.
pub(super) struct HttpLink {
    client: Client,
    path: String,
    runtime: Handle,
}

impl HttpLink {
    pub(super) fn new(
        client: &Client,
        collection: &str,
        runtime: Handle,
    ) -> Result<Self, ClientError> {
        Ok(Self {
            client: client.clone(),
            path: collection_path(collection, "/ciphertext")?,
            runtime,
        })
    }
}

impl Link for HttpLink {
    fn exchange(
        &self,
        route: Route,
        message: Vec<u8>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Reply, Error> {
        let route = match route {
            Route::Query => "query",
            Route::Read => "read",
            Route::Write => "write",
        };
        let (client, path) = (self.client.clone(), format!("{}/{route}", self.path));
        let exchange = self.runtime.spawn(async move {
            let (started, mut reply) = (Instant::now(), Reply::default());
            let response = client
                .call_binary(Method::POST, &path, message.into())
                .await?;
            let micros = response.headers().get(COMPUTE_HEADER);
            let micros = micros.and_then(|micros| micros.to_str().ok()?.parse().ok());
            let elapsed = started.elapsed();
            reply.compute = Duration::from_micros(micros.unwrap_or(0)).min(elapsed);
            reply.network = elapsed - reply.compute;
            reply.body = response.into_body().into();
            Ok::<_, ClientError>(reply)
        });
        meanwhile();
        let outcome = self.runtime.block_on(exchange).map_err(Error::external)?;
        outcome.map_err(Error::external)
    }
}
