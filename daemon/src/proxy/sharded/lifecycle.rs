//! Creating and dropping a sharded collection.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use sottovec_collection::{Settings, rules};

use super::directory::{Entry, entry_path, part_prefix};
use super::{Call, Caller, all, all_done, no_ciphertext, result};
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
        let outcomes = self.ask_each(draft.entry.on_every_shard(&call)).await;
        // Only an earlier attempt of this same request can have taken a part's name.
        all_done(outcomes, StatusCode::CONFLICT)?;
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
        // These include the parts of a creation that is under way, which then either fails or is
        // dropped here.
        let drops = self.drops_of_parts(name).await?;
        let dropped = Vec::from_iter(drops.iter().map(|(_, call)| call.path.clone()));
        all(self.ask_each(drops).await)?;
        let Some(entry) = self.look_up_if_any(name).await? else {
            return Ok(false);
        };
        // One that has been made whole since is a later collection, and stays.
        if !dropped.contains(&entry.path("")) && self.has_all_parts(&entry).await? {
            return Ok(false);
        }
        self.remove_entry(name, &entry).await.map(|()| true)
    }

    async fn has_all_parts(&self, entry: &Entry) -> Result<bool, Refusal> {
        let call = Call::get(entry.path("/exists"));
        let replies = all(self.ask_each(entry.on_every_shard(&call)).await)?;
        let exists = |reply| result::<Value>(reply).map(|found| found["exists"] == true);
        replies
            .iter()
            .try_fold(true, |so_far, reply| Ok(so_far && exists(reply)?))
    }

    async fn remove_entry(&self, name: &str, entry: &Entry) -> Result<(), Refusal> {
        let call = Call::new(
            Method::DELETE,
            entry_path(name),
            entry.text.clone(),
            Effect::Repeatable,
        );
        self.ask(0, &call).await.map(drop)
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
        if !self.caller.has_all_parts(&self.entry).await? {
            self.caller.remove_entry(&self.name, &self.entry).await?;
            self.may_be_published = false;
            let message = "the collection was dropped while it was being made; make it again";
            return Err(Refusal::new(StatusCode::CONFLICT, message));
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
            let calls = self
                .entry
                .on_every_shard(&Call::delete(self.entry.path("")));
            let caller = self.caller.clone();
            tokio::spawn(async move { caller.ask_each(calls).await });
        }
    }
}
