//! Giving a tenant a new API key and a new data key. Its streams are copied whole, and one commit
//! puts the copies in their place.

use sottovec_disk::{Stream, VolumeKey};

use super::seat::Seat;
use super::{ApiKey, Tenants, empty_stream, removal};
use crate::error::Cause;
use crate::lock;
use crate::storage::Storage;
use crate::stored::{AnyStored, Segment, Snapshot, Stored, TenantRecord, copy_in_pieces};

impl Tenants {
    pub(super) fn rotate(
        &self,
        seat: &Seat,
        data_key: &VolumeKey,
        new_key: &ApiKey,
    ) -> Result<(), Cause> {
        let (owner, _turn) = (&*self.storage, seat.turn()?);
        self.check_unused(new_key)?;
        let old = seat.evict(owner)?;
        let room_bytes = old.iter().map(Stored::room_bytes).sum();
        let _both_copies = owner.budget.lend_disk(room_bytes)?;

        let new_data_key = VolumeKey::generate();
        let target = owner.for_tenant(seat.record.number, &new_data_key, &owner.budget);
        let copy =
            |stored: &AnyStored| copy_collection(&stored.clone().under(data_key), owner, &target);
        let copies = old.iter().map(copy).collect::<Result<_, _>>()?;
        let record = TenantRecord {
            quota: seat.quota(),
            key_id: new_key.id,
            data_key: new_data_key.wrap(&new_key.secret),
            ..seat.record.clone()
        };
        let successor = Seat::new(owner, (record, empty_stream(owner)?), copies)?;

        let _admission = self.admission();
        self.check_unused(new_key)?;
        let mut change = removal(seat, &old);
        successor.list(&mut change);
        owner.commit(change)?;
        lock(&self.seats).insert(successor);
        seat.vacate();
        Ok(())
    }

    fn check_unused(&self, key: &ApiKey) -> Result<(), Cause> {
        let is_used = lock(&self.seats).by_key.contains_key(&key.id);
        (!is_used).then_some(()).ok_or(Cause::KeyInUse)
    }
}

fn copy_collection(old: &AnyStored, owner: &Storage, target: &Storage) -> Result<AnyStored, Cause> {
    let copy_stream = |old: &Stream| {
        let (mut reader, mut writer) = (old.read()?, target.create_stream(old.text_bytes())?);
        copy_in_pieces(owner, old.text_bytes(), |piece| {
            reader.read_exact(piece)?;
            writer.write(piece)
        })?;
        Ok::<_, Cause>(writer.finish()?)
    };
    let (mut history, mut segments) = (old.history.clone(), Vec::new());
    for segment in &old.segments {
        let records = segment.stream.read_log(segment.records)?;
        if segment.records.is_none() {
            history.add(records.len() as u32);
        }
        segments.push(Segment::of(&records.concat(), target)?);
    }
    Ok(Stored {
        manifest: copy_stream(&old.manifest)?,
        snapshot: Snapshot {
            descriptor: old.descriptor().clone(),
            stream: copy_stream(&old.snapshot.stream)?,
        },
        segments,
        history,
    })
}
