//! The host cannot tell what a filter matches, how long a payload is, or whether an id exists.

use sottovec_collection::{Mmr, Patch, Quota, Scroll, VectorUpdate};
use sottovec_disk::IoEvent;

use super::*;

const POINTS: usize = 6_000;

/// What is secret about a history. Its requests have the same kinds and sizes in every world.
struct World {
    field: &'static str,
    /// Whether the filter matches the `n`th point.
    matches: fn(n: usize) -> bool,
    /// The length of the text of most payloads. All are in one class.
    text_bytes: usize,
    /// The first of the ids that requests name.
    named: u64,
}

const WORLDS: [World; 2] = [
    World {
        field: "a",
        matches: |n| n % 1_000 == 999,
        text_bytes: 0,
        named: 1_000_000,
    },
    World {
        field: "a_much_longer_name",
        matches: |n| n % 1_000 != 0,
        text_bytes: 380,
        named: 0,
    },
];

impl World {
    fn points(&self, count: usize) -> Vec<Point> {
        with_payloads(&points(count, self.named), |n| {
            let text = "x".repeat(if n == 0 { 380 } else { self.text_bytes });
            let owner = if (self.matches)(n) { "me" } else { "you" };
            json!({self.field: owner, "text": text})
        })
    }

    fn filter(&self, kind: &str) -> Filter {
        filter(json!({"must": {"key": self.field, "match": {kind: "me"}}}))
    }

    fn ids(&self, count: u64) -> Vec<PointId> {
        ids(self.named..self.named + count)
    }

    fn search(&self, collection: &Collection, change: impl Fn(&mut Query)) {
        let mut search = query(&points(1, self.named)[0]);
        (search.filter, search.with_payloads) = (Some(self.filter("value")), true);
        change(&mut search);
        allow_missing(collection.search(search));
    }

    fn scroll(&self, collection: &Collection, limit: usize) {
        let mut scroll = Scroll::new(limit);
        (scroll.filter, scroll.with_vectors) = (Some(self.filter("value")), true);
        collection.scroll(scroll).unwrap();
    }

    fn patch(&self) -> Patch {
        Patch::Set(document(json!({"text": "y".repeat(self.text_bytes)})))
    }
}

fn allow_missing<T>(outcome: Result<T, Error>) {
    assert!(outcome.err().is_none_or(|error| error.depends_on_data()));
}

fn populate(world: &World, device: &Device, options: &Options) -> (Database, Collection) {
    let database = create_with(device, options);
    let mut settings = settings();
    settings.payload_bytes = 400;
    let mut import = database.import("points", &settings, POINTS).unwrap();
    (world.points(POINTS).iter()).for_each(|point| import.push_point(point).unwrap());
    let collection = import.finish().unwrap();
    (database, collection)
}

/// Everything but ORAM accesses, whose places are random.
#[test]
fn writes_scans_merges_and_loads_have_the_same_trace() {
    let trace = |world: &World, options: &Options| {
        let device = SimDisk::new(96 << 20, 512, 1).device();
        let recorder = device.record();
        let (database, collection) = populate(world, &device, options);
        collection.upsert(&world.points(50)).unwrap();
        collection.count(world.filter("value")).unwrap();
        collection.count(world.filter("text")).unwrap();
        world.scroll(&collection, 5_000);
        world.search(&collection, |search| {
            (search.exact, search.limit, search.with_vectors) = (true, 1_000, true)
        });
        collection.retrieve(world.ids(2_000)).unwrap();
        allow_missing(collection.patch(&world.ids(400), &world.patch()));
        (collection.patch_matching(&world.filter("value"), &world.patch())).unwrap();
        (collection.index_field(&world.field.parse().unwrap(), "keyword")).unwrap();
        collection.compact().unwrap();
        collection.delete_matching(&world.filter("value")).unwrap();
        drop(database);

        let database = reopen_with(&device, options);
        let collection = database.collection("points").unwrap();
        whole_contents(&collection);
        database.backup(std::io::sink()).unwrap();
        drop(database);
        // The first index is built in memory, which moves the points that are left.
        let database = reopen(&device);
        database.collection("points").unwrap().compact().unwrap();
        recorder.take()
    };
    for options in [options(), Options::default()] {
        let [few, most]: [Vec<IoEvent>; 2] = WORLDS.each_ref().map(|world| trace(world, &options));
        assert!(few.len() > 100 && few == most, "{options:?}");
    }
}

/// In one world the patches change a point, and in the other they find none or are too deep for it.
#[test]
fn a_patch_books_and_logs_the_same_whether_it_hits_misses_or_fails() {
    let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    let outcome = |id: u64, path: &str| {
        let device = SimDisk::new(64 << 20, 512, 1).device();
        let database = create_with(&device, &Options::default());
        let key = database.add_tenant("t", &Quota::new(1 << 30, 1)).unwrap();
        let namespace = database.tenant(&key).unwrap().namespace().unwrap();
        let collection = namespace.create("points", &settings()).unwrap();
        collection.upsert(&numbered(0, &points(1, 1))).unwrap();
        let (recorder, mut booked) = (device.record(), Vec::new());
        let mut note = |outcome: Result<(), Error>| {
            allow_missing(outcome);
            booked.push(database.tenants()[0].used_bytes);
        };
        let sized = |bytes| document(json!({"deep": deep, "t": "x".repeat(bytes)}));
        let patch = |bytes| Patch::SetAt(path.parse().unwrap(), sized(bytes));
        note(collection.patch(&ids([id]), &patch(300)));
        note(collection.patch_matching(&filter(json!({"must": {"has_id": [id]}})), &patch(3_200)));
        note(collection.update_vectors(&[VectorUpdate::new(PointId::Integer(id), None)]));
        note(collection.compact());
        (recorder.take(), booked)
    };
    let hit = outcome(0, "a");
    assert!(hit == outcome(1, "a") && hit == outcome(0, "a.b.c.d.e.f"));
}

#[test]
fn the_order_of_loads_and_of_a_backup_does_not_follow_the_names() {
    let trace = |names: [&str; 2]| {
        let device = disk().device();
        let database = create(&device);
        for (name, count) in names.into_iter().zip([10, 1_500]) {
            import(&database, name, &settings(), &points(count, 1)).unwrap();
        }
        drop(database);
        let recorder = device.record();
        reopen(&device).backup(std::io::sink()).unwrap();
        recorder.take()
    };
    assert!(trace(["a", "b"]) == trace(["b", "a"]));
}

#[test]
fn accesses_have_traces_of_one_distribution() {
    let devices = WORLDS.each_ref().map(|world| {
        let device = SimDisk::new(64 << 20, 512, 1).device();
        let (_database, collection) = populate(world, &device, &options());
        (collection.index_field(&world.field.parse().unwrap(), "keyword")).unwrap();
        device
    });
    let requests: [fn(&World, &Collection); 5] = [
        |world, collection| {
            world.search(collection, |search| {
                (search.mmr, search.offset) = (Some(Mmr::new(0.5, 20)), 3);
                search.score_threshold = Some(if world.named == 0 { 99.0 } else { 0.0 });
            });
        },
        |world, collection| world.search(collection, |_| ()),
        |world, collection| world.search(collection, |search| search.like = world.ids(1).pop()),
        |world, collection| world.scroll(collection, 12),
        |world, collection| drop(collection.retrieve(world.ids(8)).unwrap()),
    ];
    for request in requests {
        let [few, most] = [0, 1].map(|index| {
            let ask = |collection: &Collection, world| request(world, collection);
            privacy::View::of(&devices[index], std::iter::repeat(&WORLDS[index]), ask)
        });
        few.assert_like(&most);
    }
}

#[test]
fn no_payload_field_or_note_reaches_the_disk() {
    let (disk, mut settings) = (disk(), settings());
    settings.notes = "a secret note".into();
    let database = create(&disk.device());
    let collection = database.create("points", &settings).unwrap();
    let stored = with_payloads(
        &points(50, 1),
        |_| json!({"a_secret_field": "a secret value"}),
    );
    collection.upsert(&stored).unwrap();
    collection.compact().unwrap();
    (collection.index_field(&"a_secret_field".parse().unwrap(), "keyword")).unwrap();
    let patch = Patch::Set(document(json!({"a": "secret patch"})));
    (collection.patch_matching(&Filter::default(), &patch)).unwrap();
    assert!(disk.with_contents(|bytes| !bytes.windows(6).any(|window| window == b"secret")));
}
