//! A volume's history, by which it tells whether it descends from a state that someone has seen.
//!
//! Each opening that commits starts an *epoch*, with a random id. So an older copy cannot pass for
//! a newer one by making as many commits of its own.

use std::collections::VecDeque;

use super::codec::Fields;
use crate::key::random_secret;

/// The latest so many are kept. The index that holds them is rewritten at every commit.
const MAX_EPOCHS: usize = 256;
pub(super) const MAX_ENCODED_BYTES: u64 = 8 + 24 * MAX_EPOCHS as u64;

/// Names one state of a volume's catalogue. It holds only public facts. The default is the state
/// of every new volume.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Head {
    /// How many openings had committed, counting the one that made this state.
    pub epoch: u32,
    /// Drawn at random by that opening.
    pub epoch_id: [u8; 16],
    /// How many commits there had been.
    pub generation: u64,
}

/// Why a volume cannot vouch that it holds all that a [`Head`] stood for.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum HistoryError {
    #[error(
        "the volume was rolled back: it had made {seen} commits by start {epoch}, and this copy \
         had made {found}"
    )]
    Behind { epoch: u32, seen: u64, found: u64 },
    #[error(
        "the volume was rolled back or replaced: its start {epoch} is not the one that was seen"
    )]
    Forked { epoch: u32 },
    #[error(
        "a rollback cannot be ruled out: the volume was last seen at start {epoch}, and remembers \
         only its last {MAX_EPOCHS}"
    )]
    Forgotten { epoch: u32 },
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Epochs {
    /// How many came before those that are kept.
    forgotten: u32,
    /// The id and the last generation of each, oldest first.
    kept: VecDeque<([u8; 16], u64)>,
}

impl Epochs {
    /// For a new opening.
    pub(crate) fn random_id() -> [u8; 16] {
        *random_secret()
            .first_chunk()
            .expect("a secret has 32 bytes")
    }

    pub(crate) fn head(&self) -> Head {
        let (epoch_id, generation) = self.kept.back().copied().unwrap_or_default();
        Head {
            epoch: self.forgotten + self.kept.len() as u32,
            epoch_id,
            generation,
        }
    }

    /// The history after the opening with this id has committed this generation.
    pub(crate) fn after(&self, id: [u8; 16], generation: u64) -> Self {
        let mut next = self.clone();
        if next.head().epoch_id == id {
            next.kept.pop_back();
        } else if next.kept.len() == MAX_EPOCHS {
            next.kept.pop_front();
            next.forgotten += 1;
        }
        next.kept.push_back((id, generation));
        next
    }

    pub(crate) fn check(&self, head: &Head) -> Result<(), HistoryError> {
        let (epoch, seen) = (head.epoch, head.generation);
        if *head == Head::default() {
            return Ok(());
        }
        if epoch <= self.forgotten {
            return Err(HistoryError::Forgotten { epoch });
        }
        let found = match self.kept.get((epoch - self.forgotten - 1) as usize) {
            Some(&(id, _)) if id != head.epoch_id => return Err(HistoryError::Forked { epoch }),
            Some(&(_, last)) if last >= seen => return Ok(()),
            Some(&(_, last)) => last,
            None if self.head().generation >= seen => return Err(HistoryError::Forked { epoch }),
            None => self.head().generation,
        };
        Err(HistoryError::Behind { epoch, seen, found })
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.forgotten.to_le_bytes());
        out.extend((self.kept.len() as u32).to_le_bytes());
        for (id, last) in &self.kept {
            out.extend(id);
            out.extend(last.to_le_bytes());
        }
    }

    /// The empty index of a new volume has no epochs.
    pub(crate) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        if fields.0.is_empty() {
            return Some(Self::default());
        }
        let (forgotten, count) = (fields.u32()?, fields.u32()?);
        // No volume lives to count this far, and the next epoch must have a number.
        if count as usize > MAX_EPOCHS || forgotten > u32::MAX / 2 {
            return None;
        }
        let kept = (0..count).map(|_| Some((fields.array()?, fields.u64()?)));
        let kept = kept.collect::<Option<_>>()?;
        Some(Self { forgotten, kept })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_older_than_the_history_is_not_vouched_for() {
        let (mut epochs, mut heads) = (Epochs::default(), Vec::new());
        for start in 1..=MAX_EPOCHS as u64 + 1 {
            epochs = epochs.after(u128::from(start).to_le_bytes(), start);
            heads.push(epochs.head());
        }
        let mut bytes = Vec::new();
        epochs.encode(&mut bytes);
        assert_eq!(bytes.len() as u64, MAX_ENCODED_BYTES);

        let epochs = Epochs::decode(&mut Fields(&bytes)).unwrap();
        let forgotten = HistoryError::Forgotten { epoch: 1 };
        assert_eq!(epochs.check(&heads[0]), Err(forgotten));
        assert!(heads[1..].iter().all(|head| epochs.check(head).is_ok()));
    }
}
