//! Threads that can be waited for, and that leave nothing behind. A `JoinHandle` would keep its
//! thread's stack, for each of thousands of idle collections.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;

use crate::error::Cause;
use crate::lock;

#[derive(Default)]
pub(crate) struct Threads(Arc<Count>);

#[derive(Default)]
struct Count {
    running: Mutex<usize>,
    fell: Condvar,
}

struct Counted(Arc<Count>);

impl Drop for Counted {
    fn drop(&mut self) {
        *lock(&self.0.running) -= 1;
        self.0.fell.notify_all();
    }
}

impl Threads {
    /// The thread counts until `work` and all that it has captured are gone.
    pub(crate) fn spawn(
        &self,
        name: String,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<(), Cause> {
        *lock(&self.0.running) += 1;
        let counted = Counted(Arc::clone(&self.0));
        let spawned = thread::Builder::new().name(name).spawn(move || {
            let _counted = counted;
            work();
        });
        spawned.map(drop).map_err(Cause::Thread)
    }

    pub(crate) fn is_idle(&self) -> bool {
        *lock(&self.0.running) == 0
    }

    pub(crate) fn wait(&self) {
        let waited = (self.0.fell).wait_while(lock(&self.0.running), |running| *running > 0);
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }
}
