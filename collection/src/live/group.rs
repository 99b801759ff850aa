//! Group commit: the writes that arrive during one sync share the next, as one log record.
//!
//! There is no thread for this. One of the writers that wait does the work for all.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::engine::Engine;
use crate::payload::PayloadClass;
use crate::stored::Write;
use crate::{Error, ErrorKind, lock};

/// A group takes no more writes once it has this size, at which a sync costs little beside them.
const GROUP_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Group {
    queue: Mutex<Queue>,
    committed: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(u64, Arc<Write>)>,
    outcomes: HashMap<u64, Result<(), Error>>,
    arrivals: u64,
    has_leader: bool,
}

impl Group {
    pub(super) fn commit(&self, engine: &Engine, write: &Arc<Write>) -> Result<(), Error> {
        let mut queue = lock(&self.queue);
        let number = queue.arrivals;
        queue.arrivals += 1;
        queue.waiting.push_back((number, Arc::clone(write)));
        loop {
            if let Some(outcome) = queue.outcomes.remove(&number) {
                return outcome;
            }
            if std::mem::replace(&mut queue.has_leader, true) {
                queue = (self.committed.wait(queue)).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            let (numbers, writes) = queue.take_group(engine.backlog().payload_class);
            drop(queue);
            let outcomes = write_together(engine, &writes);
            queue = lock(&self.queue);
            queue.outcomes.extend(numbers.into_iter().zip(outcomes));
            queue.has_leader = false;
            self.committed.notify_all();
        }
    }
}

impl Queue {
    fn take_group(&mut self, mut class: PayloadClass) -> (Vec<u64>, Vec<Arc<Write>>) {
        let mut bytes = 0;
        let members = self.waiting.iter().take_while(|(_, write)| {
            let has_room = bytes < GROUP_BYTES;
            bytes += write.measure(&mut class);
            has_room
        });
        let count = members.count();
        self.waiting.drain(..count).unzip()
    }
}

fn write_together(engine: &Engine, writes: &[Arc<Write>]) -> Vec<Result<(), Error>> {
    let writes: Vec<&Write> = writes.iter().map(Arc::as_ref).collect();
    match engine.write(&writes).map_err(Error::from) {
        // Nothing was written, and some of them may fit.
        Err(error)
            if writes.len() > 1
                && matches!(error.kind(), ErrorKind::NoRoom | ErrorKind::Invalid) =>
        {
            (writes.iter().map(|write| Ok(engine.write(&[write])?))).collect()
        }
        outcome => vec![outcome; writes.len()],
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use sottovec_disk::{IoKind, SimDisk, Volume, VolumeKey};

    use super::*;
    use crate::storage::Storage;
    use crate::stored::{Descriptor, Manifest};
    use crate::{Metric, Options, Point, PointId, Settings};

    #[test]
    fn writes_that_wait_together_share_a_sync_unless_one_does_not_fit() {
        let device = SimDisk::new(1 << 20, 512, 1).device();
        let volume = Volume::format(device.clone(), &VolumeKey::generate()).unwrap();
        let layout = Settings::new(1, Metric::Dot).layout(0).unwrap();
        let (storage, _) = Storage::open(volume, &Options::default()).unwrap();
        let descriptor = Descriptor::new(1, 0, layout, PayloadClass::default());
        let engine = Engine::create(&storage, descriptor, Manifest::new("c", "")).unwrap();
        let (group, recorder) = (Group::default(), device.record());

        // Returns the number of writes that succeeded, and of syncs.
        let commit_together = |sizes: &[u64]| {
            lock(&group.queue).has_leader = true;
            let commit = |&size: &u64| {
                let point = |id| Point::new(PointId::Integer(id), vec![1.0]);
                let write = Write::upsert(&layout, &Vec::from_iter((0..size).map(point)));
                group.commit(&engine, &Arc::new(write.unwrap()))
            };
            let succeeded = thread::scope(|scope| {
                let writers: Vec<_> = sizes
                    .iter()
                    .map(|size| scope.spawn(|| commit(size)))
                    .collect();
                while lock(&group.queue).waiting.len() < sizes.len() {
                    thread::yield_now();
                }
                lock(&group.queue).has_leader = false;
                group.committed.notify_all();
                writers
                    .into_iter()
                    .flat_map(|writer| writer.join().unwrap())
                    .count()
            });
            let syncs = recorder
                .take()
                .into_iter()
                .filter(|io| io.kind == IoKind::Sync);
            (succeeded, syncs.count())
        };
        commit_together(&[1]);
        assert_eq!(commit_together(&[1, 2, 3, 4, 5]), (5, 1));
        assert_eq!(commit_together(&[1, 50_000, 3]), (2, 2));
        assert_eq!(engine.view(|contents| contents.points).unwrap(), 5);
    }
}
