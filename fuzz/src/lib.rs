//! What the fuzz targets share.

mod allocator;
pub mod json;

use sottovec_client::PointFile;
use sottovec_disk::VolumeKey;

/// The key of every volume and archive here.
pub fn key() -> VolumeKey {
    VolumeKey::from_bytes([1; 32])
}

/// A file that opened has been checked whole, so it must read to its end as it promised.
pub fn read_to_end(file: &PointFile) {
    file.notes();
    let mut rows = 0;
    for point in file.points() {
        let point = point.unwrap();
        let vector = point.vector();
        assert_eq!(vector.len(), file.dimension());
        assert!(vector.iter().all(|component| component.is_finite()));
        rows += 1;
    }
    assert!(rows > 0 && rows == file.rows());
}
