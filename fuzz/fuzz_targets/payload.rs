//! Selectors and patches. An input that starts with `{` is a payload, a patch's document and then
//! paths, a line each. Any other steers a grammar.

#![no_main]

use libfuzzer_sys::arbitrary::Unstructured;
use sottovec_collection::{Document, FieldPath, Patch, Selector, fuzzing};
use sottovec_fuzz::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let case = match input {
        [b'{', ..] => spelled(input),
        _ => generated(&mut Unstructured::new(input)),
    };
    if let Some(case) = case {
        check(case);
    }
});

type Case = (Document, Document, Vec<FieldPath>);

fn check((payload, new, paths): Case) {
    assert_valid(&payload);
    for selector in [Selector::include(&paths), Selector::exclude(&paths)] {
        let kept = selector.apply(&payload);
        assert_valid(&kept);
        assert!(kept.bytes() <= payload.bytes());
        assert_eq!(selector.apply(&kept), kept);
    }
    let mut patches = vec![Patch::Set(new.clone()), Patch::Replace(new.clone())];
    patches.extend((paths.iter()).map(|path| Patch::SetAt(path.clone(), new.clone())));
    patches.push(Patch::Remove(paths));
    for patch in patches {
        if let Some(patched) = fuzzing::patch(&patch, &payload) {
            assert_valid(&patched);
            // A client may retry one whose answer it missed.
            assert_eq!(fuzzing::patch(&patch, &patched), Some(patched));
        }
    }
}

fn assert_valid(document: &Document) {
    assert_eq!(&Document::from_json(document.as_json()).unwrap(), document);
}

fn spelled(input: &[u8]) -> Option<Case> {
    let mut lines = str::from_utf8(input).ok()?.lines();
    let mut document = || Document::from_json(lines.next()?).ok();
    let (payload, new) = (document()?, document()?);
    Some((payload, new, lines.flat_map(str::parse).collect()))
}

fn generated(input: &mut Unstructured) -> Option<Case> {
    let paths = json::few(input, json::path).ok()?;
    let paths = paths.iter().map(|path| path.parse().unwrap()).collect();
    let mut document = || Document::from_map(&json::object(input, 3).ok()?).ok();
    Some((document()?, document()?, paths))
}
