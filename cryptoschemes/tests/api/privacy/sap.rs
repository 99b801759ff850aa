//! SAP's noise and rotation.

use std::collections::HashSet;

use sottovec_cryptoschemes::{Backend, Metric, Settings};

use crate::support::stored::{floats, sap_secret};
use crate::support::wire::Segment;
use crate::support::{Rig, distance, points, vector};

const DIMENSION: usize = 64;
const COUNT: usize = 1000;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn length(vector: &[f32]) -> f32 {
    dot(vector, vector).sqrt()
}

#[test]
fn the_noise_of_rows_and_queries_is_fresh_and_fills_its_ball() {
    for metric in [Metric::Cosine, Metric::Dot, Metric::Euclid] {
        let mut rig = Rig::with(&Settings::new(Backend::Sap, metric, DIMENSION));
        let (x, (sigma, rotation)) = (vector(1, DIMENSION), sap_secret(&rig.index.key()));
        // The first rows set the scale, so under every metric x counts as having length 1.
        let image = rotation
            .chunks(DIMENSION)
            .map(|row| sigma * dot(row, &x) / length(&x));
        let image = Vec::from_iter(image);
        let radius = sigma * 0.5 * (DIMENSION as f32 / 768.0).sqrt() / 4.0;
        assert_fill_ball(&rig.encryptions(&x, COUNT as u64), &image, radius);
        assert_fill_ball(&rig.encodings(&x, COUNT), &image, radius);
    }
}

/// Each bound is more than six standard deviations out.
fn assert_fill_ball(sent: &[Vec<u8>], centre: &[f32], radius: f32) {
    let sent = Vec::from_iter(sent.iter().map(|bytes| floats(&bytes[..4 * DIMENSION])));
    let reaches = Vec::from_iter(sent.iter().map(|y| distance(y, centre) / radius));
    assert!(reaches.iter().all(|&reach| reach < 1.001));
    let (mean, d) = (reaches.iter().sum::<f32>() / COUNT as f32, DIMENSION as f32);
    assert!((mean - d / (d + 1.0)).abs() < 0.004, "{mean}");

    let average = |at: usize| sent.iter().map(|y| y[at]).sum::<f32>() / COUNT as f32;
    let average = Vec::from_iter((0..DIMENSION).map(average));
    let drift = distance(&average, centre) / radius * (COUNT as f32).sqrt();
    assert!((0.45..1.6).contains(&drift), "{drift}");
}

#[test]
fn ciphertexts_do_not_point_where_their_vectors_do() {
    let mut rig = Rig::with(&Settings::new(Backend::Sap, Metric::Cosine, DIMENSION));
    let points = points(0..200, DIMENSION);
    rig.upsert(&points);
    let rows = rig.server.take_segments().remove(0).rows();
    let queries = Vec::from_iter(points.iter().flat_map(|x| rig.encodings(&x.vector, 1)));
    for sent in [rows, queries] {
        let cosines = sent.iter().zip(&points).map(|(sent, x)| {
            let y = floats(&sent[..4 * DIMENSION]);
            dot(&y, &x.vector) / length(&y) / length(&x.vector)
        });
        let mean = cosines.sum::<f32>() / 200.0;
        assert!(mean.abs() < 0.15, "{mean}");
    }
}

#[test]
fn each_key_has_its_own_scale_and_rotation() {
    let secrets = [(); 3].map(|()| sap_secret(&Rig::new(Backend::Sap, DIMENSION).index.key()));
    assert!(secrets.iter().all(|(sigma, _)| (1.0..=2.0).contains(sigma)));
    assert!(secrets.iter().any(|(sigma, _)| *sigma != secrets[0].0));
    assert!(dot(&secrets[0].1, &secrets[1].1).abs() < 8.0);
}

/// Two draws of noise on one vector could be averaged.
#[test]
fn a_row_keeps_its_noise_for_as_long_as_it_keeps_its_vector() {
    let mut rig = Rig::new(Backend::Sap, 8);
    let uploaded = |rig: &Rig| -> HashSet<_> {
        rig.server
            .take_segments()
            .iter()
            .flat_map(Segment::rows)
            .collect()
    };
    rig.upsert(&points(0..1100, 8));
    let first = uploaded(&rig);
    let steps: [fn(&mut Rig); 3] = [
        |rig| rig.attach(7, b"a new payload"),
        |rig| assert_eq!(rig.tidy(), 1, "it trains centroids"),
        |rig| {
            rig.delete(0..100);
            rig.writer().compact().unwrap();
        },
    ];
    for step in steps {
        step(&mut rig);
        let again = uploaded(&rig);
        assert!(!again.is_empty() && again.is_subset(&first));
    }
}
