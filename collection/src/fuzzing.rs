//! What the targets in `fuzz/` need of this crate's private parts. Each function panics if a
//! promise is broken, and returns quietly if its input is refused.

use std::collections::BTreeMap;
use std::iter;
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use sottovec_annsearch::NodeSet;
use sottovec_disk::{MAX_LABEL_BYTES, SimDisk, Volume, VolumeKey};

use crate::budget::Booking;
use crate::contents::{Base, Contents};
use crate::engine::{Engine, new_collection_cost};
use crate::error::Cause;
use crate::filter::{Atom, atoms_at};
use crate::payload::{Attachment, PayloadClass};
use crate::plan::{Tally, peak_cost};
use crate::storage::{OWNER, Storage};
use crate::stored::{
    AnyDescriptor, Descriptor, Edit, Label, Manifest, Segment, Snapshot, Stored, Write,
};
use crate::{Document, Filter, Metric, Options, Patch, Point, PointId, Settings};

const DIMENSION: usize = 2;

/// Columns and a scan select the same points, whether the columns grew with them or came later.
pub fn filter(Filter(condition): &Filter, payloads: Vec<Document>) {
    static EMPTY: LazyLock<(Arc<Storage>, Snapshot)> = LazyLock::new(|| {
        let storage = storage();
        let snapshot = Snapshot::empty(descriptor(), &storage).unwrap();
        (storage, snapshot)
    });
    let (storage, snapshot) = &*EMPTY;
    let Ok(record) = upsert(payloads) else { return };
    let base = Base::load(snapshot.clone(), storage, &|_, _| Ok(())).unwrap();
    let mut contents = Contents::new(base, storage.budget.pool());
    let fields = condition.fields();
    contents.columns = contents.columns.afresh(fields.iter().flatten().copied());
    contents.apply(Edit::decode(&record, DIMENSION).unwrap());

    let positions = |set: NodeSet| set.iter().map(|node| node.0).collect::<Vec<_>>();
    let scanned = positions(contents.select_by_scan(condition, &|| Ok(())).unwrap());
    let Some(fields) = fields else { return };
    let by_columns = |contents: &Contents| contents.select_by_columns(condition).map(positions);
    assert_eq!(by_columns(&contents).as_ref(), Some(&scanned));
    contents.columns = contents.make_columns(fields, &|| Ok(())).unwrap();
    assert_eq!(by_columns(&contents), Some(scanned));
}

/// A patch does the same after a trip through the log, and what it makes can be stored.
pub fn patch(patch: &Patch, payload: &Document) -> Option<Document> {
    let replayed = Patch::decode(&patch.encode()).unwrap();
    assert_eq!(replayed.encode(), patch.encode());
    let patched = patch.apply(payload).ok();
    assert_eq!(replayed.apply(payload).ok(), patched);
    patched.inspect(|payload| {
        store_again(&Attachment {
            payload: payload.clone(),
            ..Attachment::default()
        });
    })
}

/// The microseconds since 1970 that filters see in a string.
pub fn instant(text: &str) -> Option<i64> {
    let payload = Value::from_iter([("at", text)]);
    match atoms_at(&"at".parse().unwrap(), &payload)[..] {
        [_, Atom::Instant(micros)] => Some(micros),
        _ => None,
    }
}

/// Reads the bytes as each kind of small record, and writes them again.
pub fn record(bytes: &[u8]) {
    if let Ok(label) = Label::decode(bytes) {
        assert_eq!(label.encode(), bytes);
        if let Label::Snapshot(AnyDescriptor::Oblivious(descriptor)) = label {
            assert!(bytes.len() <= MAX_LABEL_BYTES);
            let _ = costs(&descriptor);
        }
    }
    if let Ok(manifest) = Manifest::decode(bytes) {
        let encoded = manifest.encode();
        assert_eq!(Manifest::decode(&encoded).unwrap().encode(), encoded);
    }
    if let Ok(attachment) = Attachment::decode(bytes) {
        store_again(&attachment);
    }
    if let Ok(decoded) = Patch::decode(bytes) {
        patch(&decoded, &payload(0));
    }
}

/// Replays a log record on a few points. A merge must then keep them as they are.
pub fn log_record(record: &[u8]) -> Option<()> {
    Edit::decode(record, DIMENSION).ok()?;
    let (storage, manifest) = (storage(), Manifest::new("small", ""));
    let first = upsert((0..4).map(payload).collect()).unwrap();
    let stored = Stored::new(
        manifest.store(&storage).unwrap(),
        Snapshot::empty(descriptor(), &storage).unwrap(),
        vec![Segment::of(&[&first, record].concat(), &storage).ok()?],
    );
    let booking = Booking::new(&storage.budget);
    let engine = Engine::new(&storage, stored, manifest, booking, None).ok()?;
    engine.load(&|_, _| Ok(())).ok()?;
    let points = || engine.view(live_points).unwrap().ok();
    let before = points();
    engine.merge(&|_, _| Ok(())).ok()?;
    assert_eq!(points(), before);
    Some(())
}

fn live_points(contents: &Contents) -> Result<BTreeMap<PointId, Document>, Cause> {
    let mut points = BTreeMap::new();
    contents.scan(&|| Ok(()), |position, attachment| {
        let id = || contents.id_at(position).get().unwrap();
        points.extend(attachment.map(|attachment| (id(), attachment.payload)));
    })?;
    assert_eq!(points.len(), contents.points);
    Ok(points)
}

fn costs(descriptor: &Descriptor) -> Result<(), Cause> {
    let options = options();
    assert!(descriptor.batch_slots() > 0);
    new_collection_cost(descriptor, &options)?;
    let tally = Tally::of_upserts(1, descriptor.payload_class);
    tally.delta_cost(descriptor);
    peak_cost(descriptor, iter::once(&tally), &options).map(drop)
}

fn store_again(attachment: &Attachment) {
    let Ok(class) = attachment.class() else {
        return;
    };
    let mut record = Vec::new();
    attachment.encode(class, &mut record);
    assert_eq!(record.len(), class.record_bytes());
    let decoded = Attachment::decode(&record).unwrap();
    assert_eq!(decoded.payload, attachment.payload);
    assert_eq!(decoded.sparse_vectors, attachment.sparse_vectors);
}

/// A record that stores a point for each payload. Ids repeat, so that some points are dead.
fn upsert(payloads: Vec<Document>) -> Result<Vec<u8>, Cause> {
    let point = |(payload, id)| {
        Point::new(PointId::Integer(id), vec![id as f32; DIMENSION]).with_payload(payload)
    };
    let points: Vec<_> = (payloads.into_iter().zip((0..5).cycle()).map(point)).collect();
    let mut record = Vec::new();
    let write = Write::upsert(&descriptor().layout, &points)?;
    write.encode(&mut PayloadClass::default(), &mut record)?;
    Ok(record)
}

fn payload(number: u64) -> Document {
    let text = format!(r#"{{"a": [{{"b": {number}}}, {{}}, 2], "c": {{"d": "e"}}}}"#);
    Document::from_json(&text).unwrap()
}

fn descriptor() -> Descriptor {
    let layout = Settings::new(DIMENSION, Metric::Euclid).layout(0).unwrap();
    Descriptor::new(1, OWNER, layout, PayloadClass::default())
}

fn options() -> Options {
    Options {
        memory_bytes: Some(32 << 20),
        ..Options::default()
    }
}

fn storage() -> Arc<Storage> {
    let device = SimDisk::new(1 << 20, 4096, 0).device();
    let volume = Volume::format(device, &VolumeKey::from_bytes([1; 32])).unwrap();
    Storage::open(volume, &options()).unwrap().0
}
