//! Checking that a key comes from the owner, on this very connection.

use std::sync::Arc;

use axum::extract::Request;
use sottovec_attestation::Endorsements;
use sottovec_attestation::channel::OwnerProof;
use sottovec_client::wire::{self, UnlockOutcome};
use sottovec_disk::{Head, VolumeKey};

use super::{Gate, Terms, Visit, message};
use crate::routes::RequestBody;
use crate::routes::reply::Refusal;

impl Gate {
    pub(super) async fn unlock(
        &self,
        visit: &Visit,
        request: Request,
        head: Head,
    ) -> Result<UnlockOutcome, Refusal> {
        let Some(nonce) = visit.nonce.get() else {
            drop(RequestBody::of(request));
            return Err(Refusal::forbidden(
                "a key is taken only on a connection that has had a report of its own",
            ));
        };
        let Ok(_turn) = self.unlocks.try_acquire() else {
            drop(RequestBody::of(request));
            return Err(Refusal::busy("too many unlocks are under way; try again"));
        };
        let mut asked: wire::Unlock = message(request, wire::MESSAGE_BYTES_MAX).await?;
        let proof = OwnerProof {
            public_key: asked.public_key,
            signature: asked.signature,
        };
        let checked = proof.check(&self.owner, &visit.session, nonce);
        checked.map_err(|error| Refusal::forbidden(error.to_string()))?;
        let given = Endorsements::from(std::mem::take(&mut asked.certificates));
        (given.check_sizes()).map_err(|error| Refusal::invalid(error.to_string()))?;
        {
            let mut uploaded = self.uploaded();
            *uploaded = given.or(uploaded.clone());
        }

        let terms = Terms {
            may_create: asked.init,
            may_overwrite: asked.format,
            shards: asked.shards,
        };
        let (keeper, key) = (Arc::clone(&self.keeper), VolumeKey::from_bytes(asked.key));
        let opened = tokio::task::spawn_blocking(move || keeper.open(&key, &head, terms)).await;
        let opened = opened.map_err(|_| Refusal::bug())?;
        // These hold only public facts.
        opened.inspect_err(|refusal| tracing::error!("cannot unlock: {}", refusal.message))
    }
}
