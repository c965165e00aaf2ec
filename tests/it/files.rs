use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::support::*;

const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn inbox() -> Setup {
    let setup = Setup::new()
        .file("data/inbox/b.txt", "abc")
        .file("data/inbox/a.bin", b"\0\xff")
        .file("data/secret", "abc");
    let setup = setup
        .file("data/inbox/old/copy", "abc")
        .file("data/inbox/old/other", "abd");
    symlink("../secret", setup.path("data/inbox/out")).unwrap();
    symlink(setup.path("data"), setup.path("data/inbox/up")).unwrap();
    symlink("loop", setup.path("data/inbox/loop")).unwrap();
    rustix::fs::mkfifoat(
        rustix::fs::CWD,
        setup.path("data/inbox/pipe"),
        rustix::fs::Mode::RWXU,
    )
    .unwrap();
    setup
}

async fn hash(app: &App, path: &str) -> Value {
    app.call("file_sha256", json!({ "path": path })).await
}

#[tokio::test]
async fn the_listing_has_the_regular_files_by_name() {
    let setup = inbox();
    symlink(
        setup.path("data/inbox/b.txt"),
        setup.path("data/inbox/link"),
    )
    .unwrap();
    std::fs::create_dir(setup.path("data/inbox/new")).unwrap();
    let app = setup.start().await;
    let list = async |root: &str| app.call("inbox_status", json!({ "root": root })).await;
    assert_eq!(text(&list("").await), "a.bin\t2\nb.txt\t3\nlink\t3");
    assert_eq!(text(&list("data/inbox/old/").await), "copy\t3\nother\t3");
    assert_eq!(text(&list("new").await), "(empty)");
    for root in ["b.txt", "up", "absent"] {
        assert_eq!(
            tool_error(&list(root).await),
            format!("Not a directory: {root}")
        );
    }
}

#[tokio::test]
async fn a_path_works_as_people_give_it() {
    let setup = inbox().file("data/inbox/cafe\u{301}", "abc");
    let absolute = setup.path("data/inbox/b.txt").display().to_string();
    let app = setup.start().await;
    for path in [
        "b.txt",
        "./b.txt",
        "data/inbox/b.txt",
        "old/../b.txt",
        " \"b.txt\" ",
        &absolute,
    ] {
        assert_eq!(
            text(&hash(&app, path).await),
            format!("{ABC}  b.txt"),
            "{path}"
        );
    }
    assert_eq!(
        text(&hash(&app, "caf\u{e9}").await),
        format!("{ABC}  cafe\u{301}")
    );
}

#[tokio::test]
async fn nothing_outside_the_roots_is_read() {
    let setup = inbox().file("data/inbox2/x", "abc");
    let secret = setup.path("data/secret").display().to_string();
    let app = setup.start().await;
    for path in [
        "../secret",
        "data/inbox/../secret",
        "data/inbox2/x",
        &secret,
        "out",
        "up/secret",
        "loop",
        "pipe",
        "old",
        "absent",
    ] {
        assert!(
            tool_error(&hash(&app, path).await).starts_with(&format!("Not a file: {path}")),
            "{path}"
        );
        tool_error(&app.call("find_duplicates", json!({ "path": path })).await);
    }
    let folder = secret.trim_end_matches("/secret");
    for path in [
        "secret",
        "inbox/out",
        "inbox/pipe",
        "inbox/%2e%2e/secret",
        "inbox/..%2fsecret",
    ] {
        let reply = app
            .rpc(&request(
                1,
                "resources/read",
                json!({ "uri": format!("file://{folder}/{path}") }),
            ))
            .await;
        assert_eq!(reply["error"]["code"], -32002, "{path}");
    }
}

#[tokio::test]
async fn odd_names_cannot_forge_a_row_and_can_be_given_back() {
    let setup = Setup::new()
        .file("data/inbox/a\t9\nfake", "1")
        .file("data/inbox/a\\t9\\nfake", "22");
    std::fs::write(
        setup
            .path("data/inbox")
            .join(std::ffi::OsStr::from_bytes(b"z\xff")),
        "333",
    )
    .unwrap();
    let app = setup.start().await;
    let listing = text(&app.call("inbox_status", json!({})).await);
    assert_eq!(listing, "a\\t9\\nfake\t1\na\\\\t9\\\\nfake\t2\nz\\xff\t3");
    for (name, _) in listing.lines().filter_map(|line| line.split_once('\t')) {
        assert_eq!(text(&hash(&app, name).await)[66..], *name);
    }
}

#[tokio::test]
async fn duplicates_are_found_by_path_or_hash() {
    let app = inbox().start().await;
    let find = async |arguments| app.call("find_duplicates", arguments).await;
    assert_eq!(text(&find(json!({ "path": "b.txt" })).await), "old/copy");
    assert_eq!(
        text(&find(json!({ "sha256": ABC.to_uppercase() })).await),
        "b.txt\nold/copy"
    );
    assert_eq!(text(&find(json!({ "path": "old/other" })).await), "(none)");
    assert_has(tool_error(&find(json!({})).await), "exactly one");
    assert_has(
        tool_error(&find(json!({ "sha256": "abc" })).await),
        "64 hex digits",
    );
}

#[tokio::test]
async fn a_root_may_be_a_symlink_overlap_another_or_be_missing() {
    let setup = inbox().set("files.roots", "absent,linked,data/inbox/old");
    symlink("data/inbox", setup.path("linked")).unwrap();
    let app = setup.start().await;
    let missing = tool_error(&app.call("inbox_status", json!({})).await);
    assert!(
        missing.starts_with("Not a directory: absent") && missing.contains("files.roots"),
        "{missing}"
    );
    assert_eq!(
        text(
            &app.call("find_duplicates", json!({ "path": "linked/b.txt" }))
                .await
        ),
        "linked/old/copy"
    );
}

#[tokio::test]
async fn a_hash_stops_with_its_call_and_other_sizes_are_not_hashed() {
    let setup = inbox().set("tools.timeout_secs", 2);
    std::fs::File::create(setup.path("data/inbox/huge"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    let app = setup.start().await;
    // These fill every hashing slot, which the last call gets only if they have let go.
    for reply in futures_util::future::join_all((0..4).map(|_| hash(&app, "huge"))).await {
        assert_has(tool_error(&reply), "timed out");
    }
    assert_eq!(
        text(
            &app.call("find_duplicates", json!({ "path": "b.txt" }))
                .await
        ),
        "old/copy"
    );
}

#[tokio::test]
async fn long_lists_say_what_was_left_out_or_are_paged() {
    let app = (0..1003)
        .fold(Setup::new(), |setup, n| {
            setup.file(&format!("data/inbox/{n:04}"), "")
        })
        .start()
        .await;
    assert!(
        text(&app.call("inbox_status", json!({})).await)
            .ends_with("0999\t0\n(3 more files left out)")
    );
    assert!(
        text(&app.call("find_duplicates", json!({ "path": "0000" })).await)
            .ends_with("1000\n(2 more files left out)")
    );
    let first = app.rpc(&request(1, "resources/list", json!({}))).await;
    let rest = app
        .rpc(&request(
            1,
            "resources/list",
            json!({ "cursor": first["result"]["nextCursor"] }),
        ))
        .await;
    assert_eq!(
        (
            &rest["result"]["resources"][0]["name"],
            rest["result"].get("nextCursor")
        ),
        (&json!("1000"), None)
    );
    // The walk behind this cursor has been used up, so the page is found afresh.
    let cursor = json!({ "cursor": first["result"]["nextCursor"] });
    assert_eq!(app.rpc(&request(1, "resources/list", cursor)).await, rest);
}

#[tokio::test]
async fn files_are_resources_up_to_a_size() {
    let app = inbox()
        .file("data/inbox/z large", vec![b'x'; 9 << 20])
        .start()
        .await;
    let listed = app.rpc(&request(1, "resources/list", json!({}))).await;
    let listed = listed["result"]["resources"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(listed.iter().map(|file| file["name"].clone())),
        json!(["a.bin", "b.txt", "old/copy", "old/other", "z large"])
    );
    let read = async |index: usize| {
        app.rpc(&request(
            1,
            "resources/read",
            json!({ "uri": listed[index]["uri"] }),
        ))
        .await
    };
    assert_eq!(read(0).await["result"]["contents"][0]["blob"], "AP8=");
    assert_eq!(read(1).await["result"]["contents"][0]["text"], "abc");
    assert_has(
        read(4).await["error"].to_string(),
        "larger than 8388608 bytes",
    );
}

#[tokio::test]
async fn prompts_take_their_arguments() {
    let app = Setup::new().start().await;
    assert_eq!(
        app.rpc(&request(1, "prompts/list", json!({}))).await["result"]["prompts"][1]["name"],
        "check_inbox"
    );
    let get = async |arguments| {
        app.rpc(&request(
            1,
            "prompts/get",
            json!({ "name": "research_site", "arguments": arguments }),
        ))
        .await
    };
    assert_has(
        get(json!({ "url": "a.test", "question": "Why?" })).await["result"]["messages"].to_string(),
        "a.test:\\n\\nWhy?",
    );
    assert_has(
        get(json!({ "url": "a.test" })).await["error"].to_string(),
        "`question`",
    );
}

#[tokio::test]
async fn disabling_the_tools_hides_the_files_and_prompts() {
    let app = inbox().set("tools.disabled", "*").start().await;
    for kind in ["tools", "resources", "prompts"] {
        assert_eq!(
            app.rpc(&request(1, &format!("{kind}/list"), json!({})))
                .await["result"][kind],
            json!([])
        );
    }
}
