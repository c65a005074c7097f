//! Feeds real `object_store` errors to the retry policy, from a loopback server with one fixed answer.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use batchwell_column::ErrorKind;
use object_store::{
    ClientConfigKey, GetOptions, ObjectStore, RetryConfig, aws::AmazonS3Builder, http::HttpBuilder,
};

use super::*;

#[derive(Clone, Copy)]
enum Protocol {
    Http,
    S3,
}

/// Starts a server that answers every request with `head` and `body`, and returns its URL.
fn serve(head: &str, body: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = format!(
        "HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = BufReader::new(&stream).lines().map_while(Result::ok);
            request.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = stream.write_all(answer.as_bytes());
        }
    });
    url
}

/// The error of a range request that gets this answer.
fn failure(protocol: Protocol, head: &str, body: &str) -> object_store::Error {
    #[allow(deprecated, reason = "the other provider needs cmake on some systems")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (url, once) = (serve(head, body), RetryConfig { max_retries: 0, ..RetryConfig::default() });
    let store: Box<dyn ObjectStore> = match protocol {
        Protocol::Http => {
            let builder = HttpBuilder::new().with_config(ClientConfigKey::AllowHttp, "true");
            Box::new(builder.with_url(url).with_retry(once).build().unwrap())
        }
        Protocol::S3 => {
            let builder = AmazonS3Builder::new().with_skip_signature(true).with_allow_http(true);
            let builder = builder.with_endpoint(url).with_bucket_name("bucket");
            Box::new(builder.with_retry(once).build().unwrap())
        }
    };
    let options = GetOptions { range: Some((0..1).into()), ..GetOptions::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(store.get_opts(&"data".into(), options)).unwrap_err()
}

fn judged(cause: object_store::Error) -> (Error, bool) {
    Retries::new(0, &[]).judge(cause.into())
}

#[test]
fn the_status_decides_the_kind_and_whether_to_retry() {
    for (code, kind, is_retried) in [
        (400, ErrorKind::Io, false),
        (403, ErrorKind::Permission, false),
        (404, ErrorKind::NotFound, false),
        (412, ErrorKind::Stale, false),
        (416, ErrorKind::Io, false),
        (429, ErrorKind::Io, true),
        (503, ErrorKind::Io, true),
    ] {
        for protocol in [Protocol::Http, Protocol::S3] {
            let cause = failure(protocol, &format!("{code} Any"), "");
            assert_eq!(status(&cause), Some(code), "{cause}");
            let (error, retries) = judged(cause);
            assert_eq!((error.kind(), retries), (kind, is_retried), "{error}");
        }
    }
}

#[test]
fn only_the_code_of_an_answer_is_shown() {
    let body = "<Error><Code>SlowDown</Code><Request>quoted</Request></Error>";
    let (error, _) = judged(failure(Protocol::S3, "503 Any", body));
    assert_eq!(error.to_string(), "HTTP 503 SlowDown");
}

#[test]
fn a_server_that_ignores_ranges_is_not_retried() {
    let head = "200 OK\r\nETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT";
    for protocol in [Protocol::Http, Protocol::S3] {
        let (error, retries) = judged(failure(protocol, head, "all of it"));
        assert!(!retries && error.to_string().contains("does not serve ranges"), "{error}");
    }
}

#[test]
fn a_broken_redirect_is_not_retried() {
    for head in ["301 Moved", "302 Found\r\nLocation: /data"] {
        let (error, retries) = judged(failure(Protocol::Http, head, ""));
        assert!(!retries, "{error}");
    }
}
