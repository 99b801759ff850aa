//! An ORAM on a real file, used by threads that come and go.

use sottovec_disk::{Device, DeviceOptions, Volume, VolumeKey};
use sottovec_oram::{Access, BlockId, Loader, Shape};

const BLOCKS: u32 = 20_000;
const BLOCK_BYTES: usize = 256;

#[test]
fn an_oram_outlives_the_threads_that_used_it() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let device = Device::open(&folder.path().join("volume"), &DeviceOptions::default()).unwrap();
    let volume = Volume::format(device, &VolumeKey::generate()).unwrap();
    let block = |id: u32| id.to_le_bytes().repeat(BLOCK_BYTES / 4);
    let load = || {
        let shape = Shape::plan(BLOCKS, BLOCK_BYTES, None).unwrap();
        let mut loader = Loader::new(shape, &volume).unwrap();
        (0..BLOCKS).for_each(|id| loader.push(&block(id)).unwrap());
        loader.finish(|_| {}).unwrap()
    };
    let mut oram = on_a_new_thread(load);
    for first in (0..BLOCKS).step_by(50) {
        on_a_new_thread(|| {
            let ids = first..first + 50;
            let reads: Vec<_> = ids.clone().map(|id| Access::Read(BlockId(id))).collect();
            let mut found = vec![0; reads.len() * BLOCK_BYTES];
            oram.access(&reads, &mut found).unwrap();
            oram.settle();
            assert!(found.into_iter().eq(ids.flat_map(block)));
        });
    }
}

fn on_a_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}
