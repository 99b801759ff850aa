//! Which settings are refused, when an index is made and when it is opened.

use sottovec_cryptoschemes::{
    Backend, BntmCode, EmvpCode, ErrorKind, Index, Metric, Profile, Settings,
};

use crate::support::stored::PARAMETERS;
use crate::support::{Rig, failure, paper, points, vector};

fn changed(backend: Backend, change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::new(backend, Metric::Cosine, 8);
    change(&mut settings);
    settings
}

fn sap(beta: f64) -> Settings {
    changed(Backend::Sap, |settings| settings.beta = Some(beta))
}

fn emvp(k: u32, b: u32) -> Settings {
    changed(Backend::Emvp, |settings| {
        settings.emvp_code = Some(EmvpCode::new(k, b))
    })
}

fn bntm(rank: u32, weight: u32) -> Settings {
    changed(Backend::Bntm, |settings| {
        settings.bntm_code = Some(BntmCode::new(rank, weight))
    })
}

fn weak() -> Vec<Settings> {
    let mut weak = vec![
        sap(0.0),
        sap(-0.0),
        emvp(268, 17),
        emvp(760, 32),
        emvp(800, 64),
    ];
    // The estimate passes the first, and only the rule of EMVP's authors refuses it.
    weak.extend([emvp(792, 32), bntm(104, 104), bntm(200, 8), bntm(8, 200)]);
    for &backend in Backend::ALL {
        weak.push(changed(backend, |settings| {
            settings.profile = Profile::Paper
        }));
    }
    for backend in [Backend::Emvp, Backend::Bntm] {
        weak.push(changed(backend, |settings| settings.verify = false));
    }
    weak
}

#[test]
fn weak_settings_are_refused_unless_asked_for_as_insecure() {
    for mut settings in weak() {
        assert_eq!(
            failure(Index::create(&settings)),
            Some(ErrorKind::Insecure),
            "{settings:?}"
        );
        settings.insecure = true;
        let mut rig = Rig::with(&settings);
        rig.upsert(&points(0..3, 8));
        assert!(rig.index.settings().insecure && rig.search(&vector(1, 8), 1)[0].0 == 1);
    }
}

#[test]
fn weak_settings_are_refused_on_load_too() {
    for mut settings in weak() {
        settings.insecure = true;
        let key = Index::create(&settings).unwrap().key();
        assert_eq!(
            failure(Index::open(&key, false)),
            Some(ErrorKind::Insecure),
            "{settings:?}"
        );
        assert!(Index::open(&key, true).unwrap().settings().insecure);
    }
    let mut noiseless = Index::create(&sap(0.5)).unwrap().key();
    noiseless[PARAMETERS..][..8].fill(0);
    assert_eq!(
        failure(Index::open(&noiseless, false)),
        Some(ErrorKind::Insecure)
    );
}

#[test]
fn strong_settings_are_kept_and_never_labelled_insecure() {
    let defaults = Backend::ALL.iter().map(|&backend| changed(backend, |_| {}));
    for mut settings in defaults.chain([sap(1.0), emvp(500, 16), bntm(120, 120)]) {
        (settings.insecure, settings.notes) = (true, "für später".into());
        let index = Index::create(&settings).unwrap();
        assert!(!index.settings().insecure, "{settings:?}");
        let opened = Index::open(&index.key(), false).unwrap();
        assert_eq!(
            (opened.settings(), opened.id()),
            (index.settings(), index.id())
        );
        assert!(opened.key() == index.key() && opened.header() == index.header());
    }
}

#[test]
fn unsound_settings_are_refused_even_as_insecure() {
    let mut unsound = Vec::from([-0.1, f64::NAN, f64::INFINITY, 101.0].map(sap));
    unsound.extend([
        emvp(0, 32),
        emvp(800, 0),
        emvp(800, 1),
        emvp(u32::MAX, 32),
        emvp(800, u32::MAX),
    ]);
    unsound.extend([
        bntm(0, 8),
        bntm(8, 0),
        bntm(128, 128),
        bntm(u32::MAX, u32::MAX),
    ]);
    unsound.extend([Backend::Emvp, Backend::Bntm].map(|backend| paper(backend, Metric::Dot, 1025)));
    unsound.extend([
        changed(Backend::Emvp, |settings| settings.beta = Some(1.0)),
        changed(Backend::Bntm, |settings| {
            settings.emvp_code = Some(EmvpCode::new(800, 32))
        }),
        changed(Backend::Sap, |settings| {
            settings.bntm_code = Some(BntmCode::new(112, 112))
        }),
        changed(Backend::Sealed, |settings| settings.verify = false),
    ]);
    for &backend in Backend::ALL {
        unsound.push(Settings::new(backend, Metric::Manhattan, 8));
        let sizes = [0, 4097, 4_000_000_000, 1 << 63];
        unsound.extend(sizes.map(|dimension| Settings::new(backend, Metric::Dot, dimension)));
    }
    for mut settings in unsound {
        settings.insecure = true;
        assert_eq!(
            failure(Index::create(&settings)),
            Some(ErrorKind::Invalid),
            "{settings:?}"
        );
    }
}
