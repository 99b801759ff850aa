//! The plaintext of a backup, which is restored and then used. With an odd first byte, every
//! indexed snapshot is behind ORAM.

#![no_main]

use sottovec_collection::{Database, Options, Point, PointId, Query, Scroll};
use sottovec_disk::{ArchiveWriter, SimDisk, Volume};
use sottovec_fuzz::key;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    restore(input);
});

fn restore(input: &[u8]) -> Option<()> {
    let (flags, plain) = input.split_first()?;
    let mut sealed = Vec::new();
    let mut archive = ArchiveWriter::new(&mut sealed, &key()).unwrap();
    archive.write(plain).unwrap();
    archive.finish().unwrap();

    let mut options = Options::default();
    options.memory_bytes = Some(48 << 20);
    if flags & 1 == 1 {
        options.resident_limit_bytes = 0;
    }
    let volume = Volume::format(SimDisk::new(4 << 20, 512, 0).device(), &key()).unwrap();
    let database = Database::open_with(volume, &options).unwrap();
    let names = database.restore(&sealed[..], None).ok()?;
    database.wait_until_ready();
    // Any of these may fail, but none may panic.
    for collection in names.iter().flat_map(|name| database.collection(name)) {
        let vector = vec![1.0; collection.settings().dimension];
        let _ = collection.search(Query::new(vector.clone(), 3));
        let _ = collection.scroll(Scroll::new(10));
        let _ = collection.info();
        let _ = collection.upsert(&[Point::new(PointId::Integer(7), vector)]);
        let _ = collection.compact();
    }
    database.backup(std::io::sink()).ok()
}
