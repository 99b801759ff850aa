//! An object store in memory, for tests. It fails as they say, and records what it is shown.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Bucket, BucketError, Condition, Listing, Object};

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BucketFault {
    /// It never arrives.
    LostRequest,
    /// It is carried out, and then seems to fail.
    LostReply,
    /// A write is taken, whatever its condition.
    IgnoredCondition,
}

type Saboteur = Arc<dyn Fn(&str, &str) -> Option<BucketFault> + Send + Sync>;

/// The store.
#[derive(Default)]
pub struct SimBucket(Mutex<State>);

#[derive(Default)]
struct State {
    objects: BTreeMap<String, (Object, Duration)>,
    writes: u64,
    now: Duration,
    saboteur: Option<Saboteur>,
    transfers: Vec<(&'static str, usize)>,
}

impl SimBucket {
    /// From now on, `saboteur` is told each request's method and name before that arrives. It may
    /// use the store itself.
    pub fn sabotage(
        &self,
        saboteur: impl Fn(&str, &str) -> Option<BucketFault> + Send + Sync + 'static,
    ) {
        self.state().saboteur = Some(Arc::new(saboteur));
    }

    /// Every object.
    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let objects = &self.state().objects;
        (objects
            .iter()
            .map(|(name, (object, _))| (name.clone(), object.bytes.clone())))
        .collect()
    }

    /// Replaces or removes an object, as a host could.
    pub fn tamper(&self, name: &str, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => drop(self.state().store(name, bytes)),
            None => drop(self.state().objects.remove(name)),
        }
    }

    /// Moves its clock on.
    pub fn pass(&self, time: Duration) {
        self.state().now += time;
    }

    /// The method and length of each read and write since the last call.
    pub fn take_transfers(&self) -> Vec<(&'static str, usize)> {
        std::mem::take(&mut self.state().transfers)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve<T>(
        &self,
        (method, name): (&str, &str),
        request: impl FnOnce(&mut State, Option<BucketFault>) -> Result<T, BucketError>,
    ) -> Result<T, BucketError> {
        let saboteur = self.state().saboteur.clone();
        let lost = || BucketError::Unavailable("the simulated network failed".into());
        match saboteur.and_then(|saboteur| saboteur(method, name)) {
            Some(BucketFault::LostRequest) => Err(lost()),
            Some(BucketFault::LostReply) => {
                let _ = request(&mut self.state(), None);
                Err(lost())
            }
            fault => request(&mut self.state(), fault),
        }
    }
}

impl State {
    fn store(&mut self, name: &str, bytes: &[u8]) -> String {
        self.writes += 1;
        let (bytes, version) = (bytes.to_vec(), self.writes.to_string());
        (self.objects).insert(name.into(), (Object { bytes, version }, self.now));
        self.writes.to_string()
    }
}

impl Bucket for SimBucket {
    fn put(
        &self,
        name: &str,
        bytes: &[u8],
        condition: Condition<'_>,
    ) -> Result<String, BucketError> {
        self.serve(("put", name), |state, fault| {
            state.transfers.push(("put", bytes.len()));
            let version = state.objects.get(name).map(|(old, _)| &old.version[..]);
            match condition.holds(version) || fault == Some(BucketFault::IgnoredCondition) {
                true => Ok(state.store(name, bytes)),
                false => Err(BucketError::Condition),
            }
        })
    }

    fn get(&self, name: &str, _: usize) -> Result<Option<Object>, BucketError> {
        self.serve(("get", name), |state, _| {
            let found = state.objects.get(name).map(|(object, _)| object.clone());
            let bytes = found.as_ref().map_or(0, |found| found.bytes.len());
            state.transfers.push(("get", bytes));
            Ok(found)
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Listing>, BucketError> {
        self.serve(("list", folder), |state, _| {
            let inside = state
                .objects
                .range(format!("{folder}/")..format!("{folder}0"));
            let listed = inside.map(|(name, (object, written))| Listing {
                name: name.clone(),
                bytes: object.bytes.len() as u64,
                written: *written,
            });
            Ok(listed.collect())
        })
    }

    fn delete(&self, names: &[String]) -> Result<(), BucketError> {
        self.serve(("delete", ""), |state, _| {
            (names.iter()).for_each(|name| drop(state.objects.remove(name)));
            Ok(())
        })
    }
}
