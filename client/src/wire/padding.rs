//! The sizes that messages are padded to.
//!
//! The host sees the length of every TLS record. A head is padded with a header, to a fixed size. A
//! body is padded with spaces, to a size that follows from the shape of its JSON and not from how
//! its numbers and ids happen to be spelled: rounding the length alone would leave a query near a
//! boundary on either side of it.

use bytes::Bytes;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, Response};

/// The length of a reply's body without its padding.
pub const LENGTH_HEADER: HeaderName = HeaderName::from_static("sottovec-length");
const PADDING_HEADER: HeaderName = HeaderName::from_static("sottovec-padding");

/// The first holds the longest name of a collection. The second is within the daemon's limit.
const REQUEST_HEAD_BYTES: [usize; 2] = [4 << 10, 15 << 10];
const REPLY_HEAD_BYTES: [usize; 1] = [512];

/// The largest body that the daemon holds in memory whole, which is Qdrant's limit. Padding to it
/// hides all there is to hide.
pub const BODY_BYTES_MAX: usize = 32 << 20;

/// Holds the shortest spelling of any `f64`, in any usual language.
const COMPONENT_BYTES: usize = 26;
/// Holds any id, count or score.
const VALUE_BYTES: usize = 48;
/// Holds a usual filter or payload, and any error that depends on what is stored.
const SMALLEST_CLASS: usize = 2 << 10;

pub(crate) fn pad_request_head<B>(request: &mut Request<B>) {
    let target = request.uri().path_and_query().map(|path| path.as_str());
    let line_bytes = request.method().as_str().len() + target.map_or(0, str::len);
    pad_head(request.headers_mut(), line_bytes, &REQUEST_HEAD_BYTES);
}

/// Must come after every other change to its status and headers.
pub fn pad_reply_head<B>(reply: &mut Response<B>) {
    let line_bytes = reply.status().canonical_reason().map_or(0, str::len);
    pad_head(reply.headers_mut(), line_bytes, &REPLY_HEAD_BYTES);
}

/// What HTTP adds by itself has a fixed length, or one that follows from the padded body's.
fn pad_head(headers: &mut HeaderMap, line_bytes: usize, sizes: &[usize]) {
    static FILLING: [u8; REQUEST_HEAD_BYTES[1]] = [b'-'; REQUEST_HEAD_BYTES[1]];
    let header_bytes = |(name, value): (&HeaderName, &HeaderValue)| {
        name.as_str().len() + ": \r\n".len() + value.len()
    };
    let bytes = line_bytes + headers.iter().map(header_bytes).sum::<usize>();
    if let Some(size) = sizes.iter().find(|&&size| bytes < size) {
        let filling = HeaderValue::from_maybe_shared(Bytes::from_static(&FILLING[bytes..*size]));
        headers.insert(PADDING_HEADER, filling.expect("it is ASCII"));
    }
}

/// No body stays none.
pub(crate) fn pad_request_body(body: Bytes) -> Bytes {
    if !(1..BODY_BYTES_MAX).contains(&body.len()) {
        return body;
    }
    let mut padded = vec![b' '; padded_json_bytes(&body).min(BODY_BYTES_MAX)];
    padded[..body.len()].copy_from_slice(&body);
    padded.into()
}

/// The room for the components of its dense vectors, and a power of two for all the rest. It is at
/// least the length of `json`, whatever that holds.
pub fn padded_json_bytes(json: &[u8]) -> usize {
    let (mut component_bytes, mut other_bytes) = (0, 0);
    let (mut place, mut rest) = (Place::default(), json);
    while let Some(&first) = rest.first() {
        let token;
        (token, rest) = rest.split_at(token_bytes(rest));
        match first {
            b'"' if rest.trim_ascii_start().starts_with(b":") => {
                place.name(token);
                other_bytes += token.len();
            }
            b'-' | b'0'..=b'9' if place.is_in_dense_vector() => {
                component_bytes += token.len().max(COMPONENT_BYTES);
            }
            // A payload has no public shape, and its values may be many and small.
            b'"' | b'-' | b'0'..=b'9' | b'a'..=b'z' if place.part() != Part::Payload => {
                other_bytes += token.len().max(VALUE_BYTES);
            }
            // They are as many as the components, and would use up the room that hides a filter.
            b',' | b' ' if place.is_in_dense_vector() => component_bytes += 1,
            _ => {
                place.pass(first);
                other_bytes += token.len();
            }
        }
    }
    padded_bytes(component_bytes, other_bytes)
}

/// The size of a body with so much room for components, and so many other bytes.
pub fn padded_bytes(component_bytes: usize, other_bytes: usize) -> usize {
    component_bytes.next_multiple_of(1 << 10) + other_bytes.max(SMALLEST_CLASS).next_power_of_two()
}

/// The length of the string, number, word or other byte that `json` starts with.
fn token_bytes(json: &[u8]) -> usize {
    if json[0] != b'"' {
        let is_inner = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        return json.iter().take_while(is_inner).count().max(1);
    }
    let mut end = 1;
    while let Some(&byte) = json.get(end) {
        end += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    end.min(json.len())
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Other,
    /// One vector, or several in a list or by name.
    Vectors,
    Vector,
    Payload,
    /// Its keys and values are the user's own, and say nothing of what they hold.
    Filter,
}

/// Where in a request a scan is.
#[derive(Default)]
struct Place {
    /// What each open object and list is part of, and whether it is a list.
    open: Vec<(Part, bool)>,
    /// What the value of the last key is part of.
    named: Part,
}

impl Place {
    fn container(&self) -> (Part, bool) {
        self.open.last().copied().unwrap_or_default()
    }

    fn part(&self) -> Part {
        match self.container() {
            (part, true) => part,
            (_, false) => self.named,
        }
    }

    fn is_in_dense_vector(&self) -> bool {
        matches!(self.container(), (Part::Vectors | Part::Vector, true))
    }

    fn name(&mut self, key: &[u8]) {
        self.named = match (self.container().0, key) {
            (part @ (Part::Payload | Part::Filter), _) => part,
            // How many a sparse vector has is secret, like the size of a payload.
            (Part::Vector, br#""indices""# | br#""values""#) => Part::Payload,
            (Part::Vectors | Part::Vector, _) | (_, br#""query""#) => Part::Vector,
            (_, br#""vector""# | br#""vectors""#) => Part::Vectors,
            (_, br#""payload""# | br#""payloads""#) => Part::Payload,
            (_, br#""filter""# | br#""payload_schema""#) => Part::Filter,
            _ => Part::Other,
        };
    }

    fn pass(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => self.open.push((self.part(), byte == b'[')),
            b'}' | b']' => drop(self.open.pop()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn size(request: &Value) -> usize {
        padded_json_bytes(request.to_string().as_bytes())
    }

    #[test]
    fn the_spelling_of_components_and_ids_never_shows() {
        let ids = [json!(0), json!("ffffffff-ffff-4fff-bfff-ffffffffffff")];
        for count in 1..300 {
            let sizes = [0.0, -1.234_567_890_123_456_7e-300].map(|component| {
                let (vector, id) = (vec![component; count], &ids[usize::from(component < 0.0)]);
                let point = json!({"payload": {"n": 1}, "id": id, "vector": {"text": vector}});
                [
                    json!({"query": vector, "score_threshold": component}),
                    json!({"searches": [{"query": {"nearest": vector}}, {"query": id}]}),
                    json!({"points": vec![point; count.min(40)]}),
                    json!({"batch": {"ids": [id], "vectors": [vector]}}),
                    json!({"points": [{"vector": {"values": vector}}]}),
                    json!({"payload_schema": {"payload": {"points": id}}, "a": vec![0; count]}),
                    json!({"ids": vec![id; count]}),
                    json!({"filter": {"must": [{"has_id": vec![id; count]}]}}),
                ]
                .map(|request| size(&request))
            });
            assert_eq!(sizes[0], sizes[1], "{count}");
        }
    }

    #[test]
    fn lists_that_are_no_dense_vectors_show_only_their_class() {
        for count in (0..3_000).step_by(7) {
            let list = vec![1; count];
            for request in [
                json!({"payload": {"vector": list, "query": [list]}}),
                json!({"batch": {"payloads": [{"vector": list}]}}),
                json!({"vector": {"bm25": {"indices": list, "values": list}}}),
                json!({"query": {"indices": list, "values": list}}),
                json!({"batch": {"vectors": {"bm25": [{"indices": list, "values": list}]}}}),
                json!({"filter": {"must": {"key": "n", "match": {"any": list}}}}),
                json!({"payload": {"a\\\"}": "]}\\", "vector": list}}),
            ] {
                assert!(size(&request).is_power_of_two(), "{request}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_body_is_kept_whole(body in r#"(["\\{}\[\]:,1e\- é]|"vector":|"payload":){1,3000}"#) {
            let padded = pad_request_body(body.clone().into());
            let (kept, padding) = padded.split_at(body.len());
            prop_assert!(kept == body.as_bytes() && padding.iter().all(|&byte| byte == b' '));
        }
    }
}
