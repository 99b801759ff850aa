//! `import` and `search`.

use std::io;

use serde_json::json;

use crate::support::{Sandbox, assert_contains, failed, json_lines, random_rows, succeeded};

/// The `.ibin` file of the ten rows nearest to each query, by Euclidean distance.
fn truth_file(base: &[Vec<f32>], queries: &[Vec<f32>]) -> Vec<u8> {
    let mut words = vec![queries.len() as u32, 10];
    for query in queries {
        let distance = |&row: &u32| -> f32 {
            let pairs = query.iter().zip(&base[row as usize]);
            pairs.map(|(a, b)| (a - b) * (a - b)).sum()
        };
        let mut rows: Vec<u32> = (0..base.len() as u32).collect();
        rows.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        words.extend(&rows[..10]);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

#[test]
fn a_collection_answers_the_same_after_a_restart() {
    let sandbox = Sandbox::new();
    let (base, queries) = (random_rows(1, 1500, 16), random_rows(2, 30, 16));
    sandbox.write_fbin("queries.fbin", &queries);
    sandbox.write("truth.ibin", truth_file(&base, &queries));
    let search = "search café queries.fbin --truth truth.ibin --json";

    let daemon = sandbox.serve("--resident-limit 0");
    daemon.import("café --distance euclid --backend oblivious", &base);
    let before = json_lines(&succeeded(daemon.run(search)));
    let (summary, answers) = before.split_last().unwrap();
    assert_eq!((answers.len(), &summary["queries"]), (30, &json!(30)));
    assert_eq!(answers[0]["ids"].as_array().unwrap().len(), 10);
    assert_eq!(answers[0]["scores"].as_array().unwrap().len(), 10);
    assert!(summary["recall"].as_f64().unwrap() >= 0.9, "{summary}");
    for figure in ["qps", "p50_ms", "p99_ms"] {
        assert!(summary[figure].as_f64().unwrap() > 0.0, "{summary}");
    }
    daemon.stop();

    let daemon = sandbox.serve("--resident-limit 0");
    let after = json_lines(&succeeded(daemon.run(&format!("{search} --parallel 7"))));
    assert_eq!(after[..30], *answers);
}

#[test]
fn each_distance_and_profile_scores_as_documented() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--resident-limit 0");
    sandbox.write_fbin("query.fbin", &[vec![2.0, 0.0]]);
    let base = [vec![0.0, 0.0], vec![3.0, 4.0], vec![1.0, 0.0]];
    for (arguments, best) in [
        ("a", "0 1 2 1.0000"),
        ("b --distance dot", "0 1 1 6.0000"),
        ("c --distance euclid", "0 1 2 1.0000"),
        ("d --profile paper --hint-bytes 1", "0 1 2 1.0000"),
    ] {
        daemon.import(arguments, &base);
        let table = succeeded(daemon.run(&format!("search {} query.fbin", &arguments[..1])));
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let lines: Vec<_> = table.lines().map(words).collect();
        assert_eq!(lines[..2], ["query rank id score", best], "{arguments}");
        assert_contains(&lines[5], "1 query, ");
    }
    let summary = succeeded(daemon.run("search a query.fbin --json"));
    assert_eq!(json_lines(&summary)[1].get("recall"), None);
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let mut rows = random_rows(3, 50, 8);
    daemon.import("kept", &rows);
    sandbox.write_fbin("good.fbin", &rows);
    sandbox.write_fbin("narrow.fbin", &random_rows(4, 1, 7));
    sandbox.write_fbin("wide.fbin", &random_rows(5, 1, 60_000));
    sandbox.write("cut.fbin", &sandbox.read("good.fbin")[..1000]);
    sandbox.write("one.ibin", truth_file(&rows, &rows[..1]));
    sandbox.write("all.ibin", truth_file(&rows, &rows));
    rows[41][2] = f32::NAN;
    sandbox.write_fbin("nan.fbin", &rows);

    let volume = sandbox.read("home/volume");
    for (command, cause) in [
        ("search kept narrow.fbin", "dimension"),
        ("search kept nan.fbin", "row 41"),
        ("search absent good.fbin", "\"absent\""),
        ("search kept good.fbin --limit 10001", "10000"),
        ("search kept good.fbin --effort 99999", "effort"),
        ("search kept good.fbin --truth one.ibin", "1 of the 50"),
        ("search kept good.fbin --truth all.ibin --limit 11", "@11"),
        ("import new nan.fbin", "row 41"),
        ("import new cut.fbin", "cut off"),
        ("import new wide.fbin", "dimension"),
        ("import new missing.fbin", "missing.fbin"),
        ("import new good.fbin --hint-bytes 9999", "hint"),
        ("import a/b good.fbin", "name"),
        ("import kept narrow.fbin", "already exists"),
        ("search new good.fbin", "\"new\""),
    ] {
        failed(daemon.run(command), 1, cause);
    }
    assert!(sandbox.read("home/volume") == volume);
}

#[test]
fn a_full_volume_refuses_an_import_and_keeps_what_it_has() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--volume-size 16MiB");
    let rows = random_rows(6, 20, 8);
    daemon.import("small", &rows);

    sandbox.write_fbin("large.fbin", &random_rows(7, 20_000, 256));
    failed(daemon.run("import large large.fbin"), 1, "volume is full");
    assert!(sandbox.path("home/volume").metadata().unwrap().len() <= 16 << 20);

    daemon.import("large", &rows);
    let found = succeeded(daemon.run("search small imported.fbin --limit 1 --json"));
    assert_eq!(json_lines(&found)[19]["ids"], json!([19]));
}

#[test]
fn a_table_is_imported_with_its_payloads_and_searched_by_filter() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--resident-limit 0");
    let table =
        "Birds\r\nkey;kind;x0;x1\r\n7;owl;0,5;1\r\n8;hen;1;1\r\n9;owl;9;9\r\n9;owl;3;-1,5\r\n";
    sandbox.write("t.CSV", table);
    let import = daemon.run("import c t.CSV --id-column key --distance manhattan");
    let notes = String::from_utf8(import.stderr.clone()).unwrap();
    assert_contains(&succeeded(import), "4 vectors of dimension 2");
    assert_contains(&notes, "note: the vectors are read from columns x0..x1");
    assert_contains(
        &notes,
        "note: ids repeat, and the last row of each counts, which leaves 3",
    );

    sandbox.write("q.tsv", "0\t1\n");
    failed(daemon.run("search c q.tsv"), 1, "--header no");
    let search = |filter| {
        daemon.run(&format!(
            "search c q.tsv --header no --json --filter {filter}"
        ))
    };
    let found = succeeded(search(
        r#"{"must":[{"key":"kind","match":{"value":"owl"}}]}"#,
    ));
    assert_eq!(
        json_lines(&found)[0],
        json!({"ids": [7, 9], "scores": [0.5, 5.5]})
    );
    failed(search(r#"{"mist":[]}"#), 1, "mist");

    sandbox.write(
        "long.csv",
        format!("vector,text\n[1],a\n[2],{}", "x".repeat(300_000)),
    );
    failed(
        daemon.run("import d long.csv"),
        1,
        "line 3: the payload takes",
    );
    succeeded(daemon.run("import d long.csv --ignore-column text"));
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for (command, cause) in [
        ("", "Usage"),
        ("import c v.fbin --url localhost:0", "http://"),
        ("import c v.fbin --backend other", "oblivious"),
        ("import c v.csv --separator ab", "`tab`"),
        ("search c v.fbin --filter [1]", "JSON object"),
        ("search c v.fbin --limit 0", "--limit"),
        ("search c v.fbin --parallel 0", "--parallel"),
        ("serve --listen 127.0.0.1:0 --volume-size big", "4GiB"),
        ("serve --listen 127.0.0.1:0 --volume-size 512", "1MiB"),
        ("serve --listen 127.0.0.1:0 --memory 512", "1MiB"),
        ("serve --listen 127.0.0.1:0 --delta-limit 0", "1KiB"),
        ("serve --listen 127.0.0.1:0 --resident-limit some", "16MiB"),
        ("export c v.npy", ".jsonl"),
        ("tune c v.fbin --recall 95", "0.95"),
        ("serve --listen 127.0.0.1", "port"),
    ] {
        failed(sandbox.run(command), 2, cause);
    }
}

#[test]
fn the_url_may_come_from_the_environment_and_the_output_may_be_closed() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("c", &random_rows(8, 5, 4));
    for format in ["", "--json"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut search = sandbox.command(&format!("search c imported.fbin {format}"));
        search.env("SOTTOVEC_URL", format!("http://{}", daemon.address));
        let output = search.stdout(writer).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert!(output.status.success());
    }
}
