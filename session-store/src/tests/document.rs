use super::*;

pub(super) const SAMPLE: &str = include_str!("../../../tests/samples/sessions.json");

fn parse(text: &str) -> Document {
    Document::parse(text.as_bytes()).unwrap()
}

#[test]
fn a_store_prints_as_it_was_read() {
    let store = parse(SAMPLE);
    assert_eq!(store.to_string(), SAMPLE);
    assert_eq!(Document::default().to_string(), "{}");
}

#[test]
fn a_patch_changes_only_what_was_patched() {
    let mut store = parse(SAMPLE);
    let key = SessionKey::new("agent:main:main");
    let mut row = store.get(&key).unwrap().clone();
    row.set("totalTokens", 7).unwrap();
    store.insert(key, row);
    assert_eq!(store.to_string(), SAMPLE.replace("50258", "7"));
}

#[test]
fn what_an_editor_leaves_reads_as_the_clean_file() {
    let commas = SAMPLE.replace("\n  }", ",\n  }").replace("\n    ]", ",\n    ]");
    let saved = format!("\u{feff}{}\r\n", commas.replace('\n', "\r\n").replace("  ", "\t"));
    assert_eq!(parse(&saved).to_string(), SAMPLE);
}

#[test]
fn odd_values_survive() {
    let text = r#"{"a":{"n":12345678901234567890123,"s":"\ud83d","t":"\u00e9\/,}","e":[{},[]]},"b":null,"c":{"updatedAt":"soon"}}"#;
    let printed = "{\n  \"a\": {\n    \"n\": 12345678901234567890123,\n    \"s\": \"\\ud83d\",\n    \
        \"t\": \"é/,}\",\n    \"e\": [\n      {},\n      []\n    ]\n  },\n  \"b\": null,\n  \
        \"c\": {\n    \"updatedAt\": \"soon\"\n  }\n}";
    assert_eq!((parse(text).to_string().as_str(), parse(text).len()), (printed, 2));
}

#[test]
fn deep_nesting_costs_neither_the_stack_nor_quadratic_space() {
    let text = format!(r#"{{"a":{{"deep":{}{}}}}}"#, "[".repeat(20_000), "]".repeat(20_000));
    assert!(parse(&text).to_string().len() < 200 * text.len());
}

#[test]
fn a_store_that_is_empty_or_cut_short_is_an_error_with_a_place() {
    for len in (0..SAMPLE.len()).step_by(211).chain([SAMPLE.len() - 1]) {
        let cut = &SAMPLE.as_bytes()[..len];
        let lines = cut.iter().filter(|byte| **byte == b'\n').count() + 1;
        let error = Document::parse(cut).unwrap_err();
        assert!(
            matches!(error, Error::DamagedStore { line, .. } if line == lines),
            "{len}: {error}"
        );
    }
    for text in ["[]", "null", "{} {}", "\0\0\0"] {
        assert!(Document::parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn salvage_loses_only_the_row_that_was_hit() {
    let whole = parse(SAMPLE);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        let place = random.usize(..bytes.len());
        bytes[place] = random.choice(*b"\0\"{[").unwrap();
        let salvaged = Document::salvage(&bytes);
        let intact = whole.iter().filter(|(key, row)| salvaged.get(key) == Some(row)).count();
        assert!(intact + 1 >= whole.len() && salvaged.len() <= whole.len(), "byte {place}");
    }
    let one_line = json::compact(SAMPLE);
    assert_eq!(Document::salvage(&one_line.as_bytes()[..one_line.len() - 1]).to_string(), SAMPLE);
}

#[test]
fn the_newest_spelling_of_a_key_wins_and_removal_takes_them_all() {
    let mut store = parse(r#"{"Agent:a:B":{"updatedAt":9},"agent:a:b":{"updatedAt":2}}"#);
    let key = SessionKey::new("agent:a:b");
    assert_eq!((store.get(&key).unwrap().get("updatedAt"), store.len()), (Some(9), 1));
    store.remove(&key);
    assert_eq!(store.to_string(), "{}");
}

#[test]
fn a_long_skills_prompt_moves_to_the_file_that_other_programs_expect() {
    let sample = parse(SAMPLE).get(&SessionKey::new("agent:main:main")).unwrap().clone();
    let text = include_str!(
        "../../../tests/samples/skills-prompts/sha256/e7/e7fce46c053d8754a64cd5764204aaedd8a6375a4e07a44dc0b10914821aeef4.txt"
    );
    let snapshot = |prompt| serde_json::json!({ "prompt": prompt, "skills": [{ "name": "tides" }], "version": 1 });
    let mut row = sample.clone();
    row.set("skillsSnapshot", snapshot(text)).unwrap();
    let prompt = row.take_skills_prompt().unwrap();
    assert_eq!((prompt.text.as_str(), Some(prompt.name)), (text, sample.skills_prompt_file()));
    assert_eq!(row.to_json(), sample.to_json());

    row.set("skillsSnapshot", snapshot(&"é".repeat(511))).unwrap();
    assert_eq!(row.take_skills_prompt(), None);
}

#[test]
fn half_a_surrogate_pair_in_a_key_is_no_damage() {
    let text = SAMPLE.replacen("agent:main:main", r"agent:main:direct:\ud83d", 1);
    let store = parse(&text);
    assert_eq!((store.len(), store.to_string()), (parse(SAMPLE).len(), text));
}
