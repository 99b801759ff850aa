//! Creating and dropping a sharded collection.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use bytes::Bytes;
use serde::Deserialize;
use sottovec_collection::{Settings, rules};

use super::directory::{Entry, entry_path, part_prefix};
use super::{Call, Caller, all, no_ciphertext, result};
use crate::cluster::Effect;
use crate::proxy::BackendChoice;
use crate::routes::qdrant::create_request;
use crate::routes::reply::Refusal;

/// A collection whose parts are being made. Unless it is published, dropping this removes them.
pub(super) struct Draft {
    caller: Caller,
    name: String,
    pub(super) entry: Arc<Entry>,
    /// The drops of what earlier attempts under this name have left behind.
    leftovers: Vec<(u32, Call)>,
    may_be_published: bool,
}

impl Caller {
    pub(super) async fn create(&self, name: &str, body: Bytes) -> Result<(), Refusal> {
        // A wrong key is reported before a bad body, as by a daemon.
        self.look_up_if_any(name).await?;
        if let Some(BackendChoice::Encrypted(_)) = create_request::backend(&body)? {
            return Err(no_ciphertext());
        }
        let (settings, parts) = (
            create_request::parse(&body)?,
            create_request::shard_number(&body)?,
        );
        let draft = self.draft(name, &settings, parts).await?;
        let call = Call::new(Method::PUT, draft.entry.path(""), body, Effect::Repeatable);
        let calls = draft
            .entry
            .shards
            .iter()
            .map(|&shard| (shard, call.clone()));
        let mut outcomes = self.ask_each(calls.collect()).await;
        // Only an earlier attempt of this same request can have taken a part's name.
        outcomes.retain(|outcome| {
            !outcome
                .as_ref()
                .is_err_and(|r| r.status == StatusCode::CONFLICT)
        });
        all(outcomes)?;
        draft.publish().await
    }

    pub(super) async fn draft(
        &self,
        name: &str,
        settings: &Settings,
        parts: Option<u32>,
    ) -> Result<Draft, Refusal> {
        let entry = Entry::new(name, settings, parts, self.shards().await?)?;
        let leftovers = self.drops_of_parts(name).await?;
        if self.look_up_if_any(name).await?.is_some() {
            return Err(rules::name_taken(name).into());
        }
        Ok(Draft {
            caller: self.clone(),
            name: name.into(),
            entry: Arc::new(entry),
            leftovers,
            may_be_published: false,
        })
    }

    /// The entry goes last. So a drop that fails can be repeated, and no proxy that remembers the
    /// entry can write to a collection that seems to be gone.
    pub(super) async fn drop_collection(&self, name: &str) -> Result<bool, Refusal> {
        let entry = self.look_up_if_any(name).await?;
        let mut drops = self.drops_of_parts(name).await?;
        // A collection that has been made since is a later one, and stays.
        if let Some(later) = self.look_up_if_any(name).await?
            && entry.as_ref().is_none_or(|entry| entry.part != later.part)
        {
            drops.retain(|(_, call)| call.path != later.path(""));
        }
        all(self.ask_each(drops).await)?;
        let Some(entry) = entry else {
            return Ok(false);
        };
        let body = entry.text.clone().into();
        self.ask(
            0,
            &Call {
                body,
                ..Call::delete(entry_path(name))
            },
        )
        .await?;
        Ok(true)
    }

    /// The requests that would drop all the parts that there now are under this name.
    async fn drops_of_parts(&self, name: &str) -> Result<Vec<(u32, Call)>, Refusal> {
        #[derive(Deserialize)]
        struct Listing {
            collections: Vec<Named>,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        let (prefix, mut drops) = (part_prefix(name), Vec::new());
        let is_id = |id: &str| id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let listings = all(self.ask_from(0, &Call::get("/collections")).await?)?;
        for (shard, listing) in (0..).zip(listings) {
            let names = result::<Listing>(&listing)?
                .collections
                .into_iter()
                .map(|one| one.name);
            let parts = names.filter(|name| name.strip_prefix(&prefix).is_some_and(is_id));
            drops.extend(parts.map(|part| (shard, Call::delete(format!("/collections/{part}")))));
        }
        Ok(drops)
    }
}

impl Draft {
    /// Gives the parts, which are all durable, their name.
    pub(super) async fn publish(mut self) -> Result<(), Refusal> {
        let (path, text) = (entry_path(&self.name), self.entry.text.clone());
        self.may_be_published = true;
        let call = Call::new(Method::PUT, path, text, Effect::Repeatable);
        if let Err(refusal) = self.caller.ask(0, &call).await {
            self.may_be_published = refusal.is_fault();
            return Err(refusal);
        }
        // They were listed before this entry was made, so they are no later collection's. Any that
        // stay go with the next drop.
        self.caller
            .ask_each(std::mem::take(&mut self.leftovers))
            .await;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.may_be_published {
            let (caller, call) = (self.caller.clone(), Call::delete(self.entry.path("")));
            let calls = self
                .entry
                .shards
                .iter()
                .map(|&shard| (shard, call.clone()))
                .collect();
            tokio::spawn(async move { caller.ask_each(calls).await });
        }
    }
}
