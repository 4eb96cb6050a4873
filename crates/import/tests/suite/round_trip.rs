//! Whatever can be saved can be printed and imported again, to the same bits.
//!
//! Records are made as bytes, so they have what no JSON would give them: any NaN, times out of range,
//! fields that come twice. prost-reflect is the model of what those bytes and the JSON mean.

use fastrand::Rng;
use lodger::unstable::import::record_type;
use lodger::{AnyRecord, Query, RecordStore};
use lodger_import::{CsvWriter, Import};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{Cardinality, DynamicMessage, Kind, MessageDescriptor};
use quickcheck::{Arbitrary, Gen, QuickCheck};

use crate::{every, source, store};

const TEXTS: [&str; 30] = [
    "",
    " ",
    "'",
    "''",
    "=1+1",
    "'=x",
    "-5",
    "+",
    "@protobuf",
    "@type",
    "a,b",
    "a;b",
    "\"",
    "\r\n",
    "\t",
    "\0",
    "null",
    "[1]",
    "{}",
    "1,234",
    "007",
    " x ",
    "Total",
    "string",
    "é🙂",
    "\u{feff}",
    "\u{fffd}",
    "a_b.c",
    "aB",
    "NaN",
];

const BITS: [u64; 18] = [
    0,
    1,
    2,
    7,
    999_999_999,
    1 << 31,
    1 << 63,
    u64::MAX,
    0x7f7f_ffff,
    0x15ae_43fd,
    0x7fc0_0000,
    0x7f80_0000,
    0x7ff8 << 48,
    0xfff0 << 48,
    0x7fef_ffff_ffff_ffff,
    (1 << 53) + 1,
    253_402_300_799,
    253_402_300_800,
];

fn message(descriptor: &MessageDescriptor, depth: u32, rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    if descriptor.name() == "Any" && rng.bool() {
        let name = rng
            .choice(["app.Every", "app.Old", "google.protobuf.Duration", "google.protobuf.Value"])
            .unwrap();
        let inner = descriptor.parent_pool().get_message_by_name(name).unwrap();
        let value = message(&inner, depth + 1, rng);
        let value = if rng.bool() {
            value
        } else {
            DynamicMessage::decode(inner, &*value).unwrap().encode_to_vec()
        };
        return lodger::prost_types::Any { type_url: format!("x/{name}"), value }.encode_to_vec();
    }
    let fields =
        descriptor.fields().map(|it| (it.number(), it.kind(), it.is_group(), it.cardinality()));
    let extensions =
        descriptor.extensions().map(|it| (it.number(), it.kind(), false, it.cardinality()));
    let mut fields = Vec::from_iter(fields.chain(extensions));
    rng.shuffle(&mut fields);
    let chance = if depth == 0 { 0.2 } else { (2.0 / fields.len() as f64).min(0.7) };
    for (number, kind, is_group, cardinality) in fields {
        let is_needed = cardinality == Cardinality::Required;
        let is_allowed = depth < 5 || kind.as_message().is_none();
        let count =
            if is_needed || is_allowed && rng.f64() < chance { 1 + rng.u8(..5) / 3 } else { 0 };
        for _ in 0..count {
            field(number, &kind, is_group, depth, rng, &mut out);
        }
    }
    out
}

fn field(number: u32, kind: &Kind, is_group: bool, depth: u32, rng: &mut Rng, out: &mut Vec<u8>) {
    let bits = if rng.bool() {
        rng.choice(BITS).unwrap()
    } else {
        rng.u64(..) >> (rng.u8(..2) * rng.u8(..64))
    };
    let bytes = match kind {
        Kind::Message(inner) => message(inner, depth + 1, rng),
        Kind::String => rng.choice(TEXTS).unwrap().into(),
        _ => bits.to_be_bytes()[rng.usize(..=8)..].into(),
    };
    encode_key(number, if is_group { WireType::StartGroup } else { kind.wire_type() }, out);
    match (kind, kind.wire_type()) {
        _ if is_group => {
            out.extend(bytes);
            encode_key(number, WireType::EndGroup, out);
        }
        (Kind::Bool, _) => encode_varint(bits & 1, out),
        (Kind::Int32 | Kind::Enum(_), _) => {
            encode_varint(i64::from(bits as i32).cast_unsigned(), out)
        }
        (Kind::Uint32 | Kind::Sint32, _) => encode_varint(u64::from(bits as u32), out),
        (_, WireType::Varint) => encode_varint(bits, out),
        (_, WireType::ThirtyTwoBit) => out.extend((bits as u32).to_le_bytes()),
        (_, WireType::SixtyFourBit) => out.extend(bits.to_le_bytes()),
        _ => {
            encode_varint(bytes.len() as u64, out);
            out.extend(bytes);
        }
    }
}

fn descriptor() -> MessageDescriptor {
    record_type(&every(), "Every").unwrap().message.clone()
}

fn record(encoded: &[u8]) -> AnyRecord {
    AnyRecord::from_protobuf(&every(), "Every", encoded).unwrap()
}

/// It doesn't shrink, since a smaller seed makes no smaller record.
#[derive(Clone, Debug)]
struct Seed(u64);

impl Arbitrary for Seed {
    fn arbitrary(generator: &mut Gen) -> Self {
        Self(u64::arbitrary(generator) ^ u64::arbitrary(generator))
    }
}

fn check(tests: u64, property: fn(Seed)) {
    let generator = Gen::from_size_and_seed(100, 19);
    QuickCheck::new().rng(generator).tests(tests).quickcheck(property);
}

#[test]
fn json_gives_the_same_bits() {
    check(3000, |Seed(seed)| {
        let saved = record(&message(&descriptor(), 0, &mut Rng::with_seed(seed)));
        // A `Value` sorts the fields, and widens each float.
        for json in [
            serde_json::to_string(&saved).unwrap(),
            serde_json::to_value(&saved).unwrap().to_string(),
        ] {
            let read = AnyRecord::from_json(&every(), "Every", &json).expect(&json);
            assert!(read.encoded() == saved.encoded(), "{json}\n{read:?}");
        }
    });
}

#[test]
fn a_record_means_what_prost_reflect_makes_of_its_bytes_and_of_its_json() {
    check(1500, |Seed(seed)| {
        let decode = |bytes: &[u8]| DynamicMessage::decode(descriptor(), bytes).unwrap();
        let given = message(&descriptor(), 0, &mut Rng::with_seed(seed));
        let saved = record(&given);
        let json = serde_json::to_string(&saved).unwrap();
        // It drops a -0.0 where it can, and no NaN equals another.
        let settled = |message: DynamicMessage| decode(&message.encode_to_vec());
        let meant = settled(decode(&given));
        if meant != meant.clone() {
            return;
        }
        assert!(settled(decode(saved.encoded())) == meant, "{json}");

        // It reads a float by way of a double.
        let json = serde_json::to_value(&saved).unwrap();
        let has_our_form =
            ["{\"@protobuf", "@number", "@type"].iter().any(|it| json.to_string().contains(it));
        match DynamicMessage::deserialize(descriptor(), &json) {
            _ if has_our_form => {}
            Ok(theirs) => assert!(settled(theirs) == meant, "{json}"),
            // It takes no other number for a `NullValue`, only identifiers in a field mask, and no empty `Any`.
            Err(error) => assert!(
                ["expected null", "field mask", "'@type'"]
                    .iter()
                    .any(|it| error.to_string().contains(it)),
                "{error}: {json}"
            ),
        }
    });
}

#[test]
fn csv_gives_the_same_bits_and_has_no_formula() {
    let records =
        |store: &RecordStore| Vec::from_iter(store.iter(Query::of(["Every"])).map(Result::unwrap));
    let [from, to] = [(); 2].map(|()| store(every()));
    let mut rng = Rng::with_seed(19);
    for id in 0..1500 {
        let mut encoded = message(&descriptor(), 0, &mut rng);
        prost::encoding::int32::encode(1, &id, &mut encoded);
        from.save(&record(&encoded)).unwrap();
    }
    let writer = CsvWriter::new(&every(), "Every").unwrap();
    let saved = records(&from);
    let csv = writer.header() + &String::from_iter(saved.iter().map(|it| writer.line(it).unwrap()));
    Import::of("Every").run(source(&csv), &to).unwrap();
    let read = records(&to);
    assert_eq!(read.len(), 1500);
    for (saved, read) in saved.iter().zip(&read) {
        assert!(saved.encoded() == read.encoded(), "{saved:?}\n{read:?}");
    }

    let mut parser = csv_core::Reader::new();
    let mut rest = csv.as_bytes();
    let mut cell = vec![0; 1 << 20];
    while !rest.is_empty() {
        let (_, read, written) = parser.read_field(rest, &mut cell);
        let cell = str::from_utf8(&cell[..written]).unwrap();
        assert!(
            !cell.starts_with(['=', '+', '-', '@', '\t', '\r'])
                || cell.parse().is_ok_and(f64::is_finite),
            "{cell}"
        );
        rest = &rest[read..];
    }
}

#[test]
fn bytes_that_are_no_record_are_refused_and_nothing_panics() {
    check(3000, |Seed(seed)| {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = message(&descriptor(), 0, &mut rng);
        let mut json = serde_json::to_vec(&record(&bytes)).unwrap();
        bytes.push(0);
        for text in [&mut bytes, &mut json] {
            let at = rng.usize(..text.len());
            text[at] = rng.choice(*b"\0\x01\x0b\x0c\xff{}[]\"\\,:e-9").unwrap();
        }
        bytes.pop();
        let from_json = AnyRecord::from_json(&every(), "Every", &String::from_utf8_lossy(&json));
        for accepted in
            [AnyRecord::from_protobuf(&every(), "Every", &bytes), from_json].into_iter().flatten()
        {
            DynamicMessage::decode(descriptor(), accepted.encoded()).unwrap();
            serde_json::to_string(&accepted).unwrap();
        }
    });
}
