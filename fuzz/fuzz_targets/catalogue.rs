//! The plaintext of a root, an index and pages. A volume that opens must take a commit, and keep it.

#![no_main]

use sottovec_disk::{Change, SimDisk, Streams, Volume, fuzzing};
use sottovec_fuzz::key;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    open(input);
});

fn open(input: &[u8]) -> Option<()> {
    let device = SimDisk::new(256 << 10, 4096, 0).device();
    fuzzing::seal_catalogue(&device, &key(), input)?;
    let volume = Volume::open(device.clone(), &key()).ok()?;
    let mut change = Change::default();
    for (place, (stream, _)) in volume.list().into_iter().enumerate() {
        let _ = stream.read_log(None);
        let mut text = vec![0; stream.text_bytes() as usize];
        let _ = stream
            .read()
            .and_then(|mut reader| reader.read_exact(&mut text));
        match place % 3 {
            0 => change.remove(&stream),
            1 => change.put(&stream, b"new".into()),
            _ => {}
        }
    }
    volume.commit(change).ok()?;
    let committed = labels(volume);
    assert_eq!(labels(Volume::open(device, &key()).unwrap()), committed);
    Some(())
}

fn labels(volume: Volume) -> Vec<Vec<u8>> {
    volume.list().into_iter().map(|(_, label)| label).collect()
}
