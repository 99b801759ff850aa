//! An S3-compatible store as a [`Bucket`].

use std::env;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientOptions, Error, GetOptions, ObjectStore, PutMode, PutPayload, RetryConfig, UpdateVersion,
};
use sottovec_disk::{Bucket, BucketError, Condition, Listing, Object};
use tokio::runtime::Handle;

use crate::commands::NodeArguments;
use crate::terminal::printable;

/// Of what the store says, which may be a whole page.
const CAUSE_CHARS_MAX: usize = 400;

/// No shard has so many objects, so a store that lists more must not fill the memory.
const LISTED_MAX: usize = 4_000_000;

pub(super) struct S3 {
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
}

impl S3 {
    /// Of all the ways to get keys it takes only static ones. The others would let the host make the
    /// daemon read a file or call an address of its choice.
    pub(super) fn new(arguments: &NodeArguments, runtime: Handle) -> Result<Self> {
        let place = (arguments.store.as_deref()).and_then(|url| url.strip_prefix("s3://"));
        let (bucket, prefix) = (place.map(|place| place.split_once('/').unwrap_or((place, ""))))
            .filter(|(bucket, _)| !bucket.is_empty())
            .context("--store must be written like s3://BUCKET/PREFIX")?;
        let prefix = Path::parse(prefix).context("the prefix in --store is malformed")?;
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let required =
            |name| variable(name).with_context(|| format!("the store needs its keys; set {name}"));

        let endpoint = variable("AWS_ENDPOINT_URL");
        // All that is stored is sealed, so plain HTTP shows its network no more than the store sees.
        let is_plain = endpoint
            .as_ref()
            .is_some_and(|url| url.starts_with("http://"));
        let options = ClientOptions::new().with_allow_http(is_plain);
        let mut builder = (AmazonS3Builder::new().with_bucket_name(bucket))
            .with_access_key_id(required("AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(required("AWS_SECRET_ACCESS_KEY")?)
            .with_client_options(options.with_no_system_certificates(is_plain))
            // The caller repeats requests, since it must read back a write whose outcome is unknown.
            .with_retry(RetryConfig {
                max_retries: 0,
                ..RetryConfig::default()
            });
        if let Some(endpoint) = endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        if let Some(region) = variable("AWS_REGION") {
            builder = builder.with_region(region);
        }
        if let Some(token) = variable("AWS_SESSION_TOKEN") {
            builder = builder.with_token(token);
        }
        let store = builder.build().context("cannot use the store's settings")?;
        let store = Arc::new(PrefixStore::new(store, prefix));
        Ok(Self { store, runtime })
    }

    /// A task of its own also keeps a panic in the library, as for a malformed URL, from the caller.
    fn wait_for<T: Send + 'static, Request>(
        &self,
        request: impl FnOnce(Arc<dyn ObjectStore>) -> Request,
    ) -> Result<T, BucketError>
    where
        Request: Future<Output = Result<T, BucketError>> + Send + 'static,
    {
        let ((done, outcome), request) = (mpsc::sync_channel(1), request(Arc::clone(&self.store)));
        self.runtime
            .spawn(async move { drop(done.send(request.await)) });
        let ended = || BucketError::Denied("the request could not be made".into());
        outcome.recv().map_err(|_| ended())?
    }
}

impl Bucket for S3 {
    fn put(
        &self,
        name: &str,
        bytes: &[u8],
        condition: Condition<'_>,
    ) -> Result<String, BucketError> {
        let (path, payload) = (Path::from(name), PutPayload::from(bytes.to_vec()));
        let mode = match condition {
            Condition::Absent => PutMode::Create,
            Condition::Version(tag) => PutMode::Update(UpdateVersion {
                e_tag: Some(tag.into()),
                version: None,
            }),
        };
        self.wait_for(|store| async move {
            let stored = store.put_opts(&path, payload, mode.into()).await;
            version(stored.map_err(failure)?.e_tag)
        })
    }

    fn get(&self, name: &str, bytes_max: usize) -> Result<Option<Object>, BucketError> {
        let path = Path::from(name);
        self.wait_for(|store| async move {
            let found = match store.get_opts(&path, GetOptions::default()).await {
                Err(Error::NotFound { .. }) => return Ok(None),
                found => found.map_err(failure)?,
            };
            let version = version(found.meta.e_tag.clone())?;
            let mut bytes = Vec::with_capacity(bytes_max.min(found.meta.size as usize));
            let mut pieces = found.into_stream();
            while bytes.len() <= bytes_max
                && let Some(piece) = pieces.try_next().await.map_err(failure)?
            {
                bytes.extend_from_slice(&piece);
            }
            Ok(Some(Object { bytes, version }))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Listing>, BucketError> {
        let folder = Path::from(folder);
        self.wait_for(|store| async move {
            let listed = store.list(Some(&folder)).map_ok(|object| Listing {
                name: object.location.to_string(),
                bytes: object.size,
                written: Duration::from_secs(object.last_modified.timestamp().max(0) as u64),
            });
            let listed: Vec<_> = listed
                .take(LISTED_MAX)
                .try_collect()
                .await
                .map_err(failure)?;
            let endless = || BucketError::Denied(format!("it lists {LISTED_MAX} objects or more"));
            (listed.len() < LISTED_MAX)
                .then_some(listed)
                .ok_or_else(endless)
        })
    }

    fn delete(&self, names: &[String]) -> Result<(), BucketError> {
        let paths = Vec::from_iter(names.iter().map(|name| Ok(Path::from(&name[..]))));
        self.wait_for(|store| async move {
            let mut outcomes = store.delete_stream(stream::iter(paths).boxed());
            while let Some(outcome) = outcomes.next().await {
                match outcome {
                    Ok(_) | Err(Error::NotFound { .. }) => {}
                    Err(error) => return Err(failure(error)),
                }
            }
            Ok(())
        })
    }
}

fn version(tag: Option<String>) -> Result<String, BucketError> {
    tag.ok_or_else(|| BucketError::Denied("it gives no ETag, which conditional writes need".into()))
}

fn failure(error: Error) -> BucketError {
    // The library's text leaves out why a connection failed, such as a certificate that is not trusted.
    let (mut text, root) = (error.to_string(), anyhow::Chain::new(&error).next_back());
    if let Some(root) = (root.map(ToString::to_string)).filter(|root| !text.contains(root)) {
        text = format!("{root}: {text}");
    }
    let cause = printable(&String::from_iter(text.chars().take(CAUSE_CHARS_MAX)));
    match error {
        Error::AlreadyExists { .. } | Error::Precondition { .. } => BucketError::Condition,
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
            BucketError::Denied(cause)
        }
        _ => BucketError::Unavailable(cause),
    }
}
