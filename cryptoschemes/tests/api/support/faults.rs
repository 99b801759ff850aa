//! A network and a disk that fail.

use std::sync::Mutex;

use sottovec_cryptoschemes::{Error, Journal, Route};

use super::Server;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NetworkFault {
    DropRequest,
    DropReply,
    Repeat,
    /// The client gives up, and the message arrives when it is [released](Network::release).
    Delay,
    /// It is answered, and a copy arrives when it is released.
    Echo,
}

impl NetworkFault {
    pub(crate) const ALL: [Self; 5] = [
        Self::DropRequest,
        Self::DropReply,
        Self::Repeat,
        Self::Delay,
        Self::Echo,
    ];
}

#[derive(Default)]
pub(crate) struct Network {
    held: Mutex<Vec<(Route, Vec<u8>)>>,
}

impl Network {
    pub(crate) fn carry(
        &self,
        server: &Server,
        route: Route,
        message: Vec<u8>,
        fault: Option<NetworkFault>,
    ) -> Result<Vec<u8>, Error> {
        use NetworkFault::*;
        match fault {
            Some(DropReply | Repeat) => _ = server.serve(route, message.clone()),
            Some(Delay | Echo) => self.held.lock().unwrap().push((route, message.clone())),
            Some(DropRequest) | None => {}
        }
        match fault {
            Some(DropRequest | DropReply | Delay) => Err(Error::external("the network failed")),
            Some(Repeat | Echo) | None => server.serve(route, message),
        }
    }

    /// Delivers what it has held back. Nobody waits for the replies.
    pub(crate) fn release(&self, server: &Server) {
        for (route, message) in self.held.lock().unwrap().drain(..) {
            _ = server.serve(route, message);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DiskFault {
    BeforeDurable,
    AfterDurable,
}

impl DiskFault {
    pub(crate) const ALL: [Self; 2] = [Self::BeforeDurable, Self::AfterDurable];
}

/// A journal that asks `fault` what becomes of each record.
pub(crate) struct Disk<'a, F> {
    pub(crate) records: &'a mut Vec<Vec<u8>>,
    pub(crate) fault: F,
}

impl<F: FnMut() -> Option<DiskFault>> Journal for Disk<'_, F> {
    fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        let fault = (self.fault)();
        if fault != Some(DiskFault::BeforeDurable) {
            self.records.push(record.into());
        }
        fault.map_or(Ok(()), |_| Err(Error::external("the disk failed")))
    }
}
