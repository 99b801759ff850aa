//! Importing into all parts at once.
//!
//! Rows wait in a queue for each part, and leave on a schedule that follows from their number alone.
//! It lags, so that no queue runs dry, and ends with padding.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use axum::body::Body;
use axum::http::header::EXPECT;
use axum::http::{HeaderValue, Method};
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::{pending, try_join, try_join_all};
use futures_util::stream;
use sottovec_client::rows::{RowLayout, payload_class};
use sottovec_collection::{Point, rules};
use tokio::sync::mpsc;

use super::directory::{Entry, NameHash};
use super::placement::Placement;
use super::{Call, Caller};
use crate::cluster::Effect;
use crate::proxy::to_the_end;
use crate::routes::RequestBody;
use crate::routes::import::Parameters;
use crate::routes::reply::Refusal;
use crate::routes::rows::{Decoder, row_of};

/// About what each part is sent at a time.
const ROUND_BYTES: usize = 256 << 10;
const ROUNDS_QUEUED_MAX: usize = 4;

/// The imports that are under way through this proxy.
#[derive(Default)]
pub(super) struct Running(Mutex<HashMap<NameHash, Weak<Entry>>>);

impl Running {
    fn lock(&self) -> MutexGuard<'_, HashMap<NameHash, Weak<Entry>>> {
        let mut running = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|_, entry| entry.strong_count() > 0);
        running
    }
}

impl Caller {
    /// Dropping the future cancels it, unless all parts are complete.
    pub(super) async fn import(
        &self,
        name: &str,
        query: &str,
        body: RequestBody,
    ) -> Result<(), Refusal> {
        let parameters = Parameters::parse(query)?;
        if let Some(declared) = body.declared_bytes() {
            parameters.check_body_bytes(declared)?;
        }
        let settings = parameters.settings()?;
        rules::check_settings(&settings)?;
        let draft = self.draft(name, &settings, parameters.shard_number).await?;
        let entry = &draft.entry;
        self.proxy
            .imports
            .lock()
            .insert(self.hash_of(name), Arc::downgrade(entry));

        let dealer = Dealer::new(&entry.placement, entry.shards.len(), &parameters);
        let path = entry.path(&format!("/import?{}", query_of_part(query, &dealer)?));
        let call = Call::new(Method::PUT, path, Bytes::new(), Effect::Once);
        let (feeds, uploads): (Vec<_>, Vec<_>) = (entry.shards.iter())
            .map(|&shard| {
                let (feed, mut rounds) = mpsc::channel(ROUNDS_QUEUED_MAX);
                let rounds = stream::poll_fn(move |context| rounds.poll_recv(context));
                let mut request = self.request(&call, Body::from_stream(rounds));
                (request.headers_mut()).insert(EXPECT, HeaderValue::from_static("100-continue"));
                (feed, self.proxy.cluster.send_once(shard, request))
            })
            .unzip();
        try_join(
            deal(body, &parameters, dealer, feeds),
            try_join_all(uploads),
        )
        .await?;
        to_the_end(draft.publish()).await
    }

    /// That of the first part, which the others keep step with.
    pub(super) async fn import_progress(&self, name: &str) -> Result<Response, Refusal> {
        let not_running = || Refusal::not_found(format!("no import into {name:?} is running"));
        let entry = self
            .proxy
            .imports
            .lock()
            .get(&self.hash_of(name))
            .and_then(Weak::upgrade);
        let entry = entry.ok_or_else(not_running)?;
        match self
            .relay(entry.shards[0], &Call::get(entry.path("/import")))
            .await
        {
            Err(refusal) if refusal.message.contains(&entry.part) => Err(not_running()),
            outcome => outcome,
        }
    }
}

/// A part's rows always have ids, which also tell padding.
fn query_of_part(query: &str, dealer: &Dealer<'_>) -> Result<String, Refusal> {
    let mut pairs: Vec<(String, String)> =
        serde_urlencoded::from_str(query).map_err(|_| Refusal::bug())?;
    pairs.retain(|(name, _)| !["points", "ids", "payload_bytes"].contains(&&name[..]));
    let others = serde_urlencoded::to_string(pairs).map_err(|_| Refusal::bug())?;
    let (rows, payload_bytes) = (dealer.rows_each, dealer.layout.payload_bytes);
    Ok(format!(
        "points={rows}&ids=true&payload_bytes={payload_bytes}&{others}"
    ))
}

type Feed = mpsc::Sender<Result<Bytes, Infallible>>;

async fn deal(
    mut body: RequestBody,
    parameters: &Parameters,
    mut dealer: Dealer<'_>,
    feeds: Vec<Feed>,
) -> Result<(), Refusal> {
    let mut decoder = Decoder::new(parameters.layout(), parameters.sparse_vectors()?, false);
    let (mut received_bytes, mut rounds) = (0, Vec::new());
    while let Some(piece) = body.next().await? {
        received_bytes += piece.len() as u64;
        if received_bytes > parameters.body_bytes() {
            break;
        }
        decoder.push(&piece, |point| {
            rounds.extend(dealer.take(&point.ok_or_else(Refusal::bug)?)?);
            Ok(())
        })?;
        for round in rounds.drain(..) {
            send(&feeds, round).await;
        }
    }
    parameters.check_body_bytes(received_bytes)?;
    while let Some(round) = dealer.round_up_to(dealer.rows_each) {
        send(&feeds, round).await;
    }
    Ok(())
}

async fn send(feeds: &[Feed], round: Vec<Bytes>) {
    for (feed, rows) in feeds.iter().zip(round) {
        if feed.send(Ok(rows)).await.is_err() {
            // That part's upload has ended, and is about to say why.
            pending::<()>().await;
        }
    }
}

struct Dealer<'a> {
    placement: &'a Placement,
    layout: RowLayout,
    queues: Vec<VecDeque<u8>>,
    /// What each part gets in all, and in one round at most.
    rows_each: usize,
    round_rows: usize,
    received: usize,
    /// To each part.
    sent: usize,
}

impl<'a> Dealer<'a> {
    fn new(placement: &'a Placement, parts: usize, parameters: &Parameters) -> Self {
        let layout = RowLayout {
            has_ids: true,
            // A payload may be longer as it is stored than as it came.
            payload_bytes: payload_class(parameters.payload_bytes),
            ..parameters.layout()
        };
        Self {
            placement,
            layout,
            queues: vec![VecDeque::new(); parts],
            rows_each: placement.most_of(parameters.points),
            round_rows: ROUND_BYTES.div_ceil(layout.row_bytes()),
            received: 0,
            sent: 0,
        }
    }

    /// Returns each part's rows if a round is due.
    fn take(&mut self, point: &Point) -> Result<Option<Vec<Bytes>>, Refusal> {
        let (number, mut row) = (self.received, Vec::new());
        rules::check_point(point, self.layout.dimension, number)?;
        let encoded = (self.layout).encode(
            Some(row_of(point, true).ok_or_else(Refusal::bug)?),
            &mut row,
        );
        encoded.map_err(|error| Refusal::invalid(format!("row {number}: {error}")))?;
        let queue = &mut self.queues[self.placement.part_of(point.id)];
        queue.extend(&row);
        if self.sent + queue.len() / row.len() > self.rows_each {
            return Err(Refusal::invalid(
                "so many rows repeat an id that one shard would get more than its share; remove the \
                 repeats, and import again",
            ));
        }
        self.received += 1;
        let is_due = self
            .received
            .is_multiple_of(self.round_rows * self.queues.len());
        Ok(is_due
            .then(|| self.round_up_to(self.placement.least_of(self.received)))
            .flatten())
    }

    /// The next rows of each part, unless each has had so many. Zeros are padding.
    fn round_up_to(&mut self, total: usize) -> Option<Vec<Bytes>> {
        let rows = total.saturating_sub(self.sent).min(self.round_rows);
        self.sent += rows;
        let bytes = rows * self.layout.row_bytes();
        let rows_of = |queue: &mut VecDeque<u8>| {
            let (mut out, real) = (vec![0; bytes], bytes.min(queue.len()));
            queue.read_exact(&mut out[..real]).expect("it has so many");
            out.into()
        };
        (rows > 0).then(|| self.queues.iter_mut().map(rows_of).collect())
    }
}

#[cfg(test)]
mod tests {
    use sottovec_client::rows::RowDecoder;
    use sottovec_collection::PointId;

    use super::*;

    const ROWS: u64 = 6_000;

    /// Each round's sizes with the row that it followed, and each part's ids.
    type Dealt = (Vec<(usize, Vec<usize>)>, Vec<Vec<String>>);

    fn dealt(placement: &Placement, id_of: fn(u64) -> u64) -> Result<Dealt, Refusal> {
        let parameters = Parameters::parse(&format!("points={ROWS}&dimension=256")).unwrap();
        let (mut dealer, mut rounds) = (Dealer::new(placement, 3, &parameters), Vec::new());
        for row in 0..ROWS {
            let round = dealer.take(&Point::new(PointId::Integer(id_of(row)), vec![1.0; 256]))?;
            rounds.extend(round.map(|round| (dealer.received, round)));
        }
        while let Some(round) = dealer.round_up_to(dealer.rows_each) {
            rounds.push((usize::MAX, round));
        }
        let ids_of = |part: usize| {
            let (mut decoder, mut ids) = (RowDecoder::new(dealer.layout), Vec::new());
            rounds
                .iter()
                .for_each(|(_, round)| decoder.push(&round[part]));
            while let Some(row) = decoder.next_row() {
                ids.extend(row.unwrap().map(|row| row.id.to_string()));
            }
            ids
        };
        let sizes =
            |(row, round): &(usize, Vec<Bytes>)| (*row, round.iter().map(Bytes::len).collect());
        Ok((
            rounds.iter().map(sizes).collect(),
            (0..3).map(ids_of).collect(),
        ))
    }

    #[test]
    fn every_row_reaches_its_part_on_a_schedule_that_no_id_changes() {
        let placement = Placement::new(&[1; 32], 3);
        let (schedule, ids) = dealt(&placement, |row| row).unwrap();
        assert!(
            schedule
                .iter()
                .filter(|(row, _)| *row < ROWS as usize)
                .count()
                > 3
        );
        assert_eq!(schedule, dealt(&placement, |row| row * row + 7).unwrap().0);
        for (part, ids) in ids.into_iter().enumerate() {
            let own = (0..ROWS).filter(|&id| placement.part_of(PointId::Integer(id)) == part);
            assert_eq!(ids, Vec::from_iter(own.map(|id| id.to_string())));
        }
    }

    #[test]
    fn rows_that_would_overflow_a_part_are_refused_and_not_dropped() {
        let refusal = dealt(&Placement::new(&[1; 32], 3), |_| 5).unwrap_err();
        assert!(refusal.message.contains("repeat an id"));
    }
}
