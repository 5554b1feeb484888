use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use model::cloud::{Cloud, Fault, InstanceQuery};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{instance, launch, strings};
use crate::http::LARGEST_REPLY;
use crate::mock::*;

#[tokio::test]
async fn paging_goes_on_through_empty_pages_and_throttling() {
    let mut is_throttled = true;
    let mock = Mock::start(move |seen| match seen.query("page").as_deref() {
        None => with_header("opc-next-page", "a b&c=+", ok(json!([instance("a", "RUNNING")]))),
        Some("a b&c=+") => with_header("opc-next-page", "last", ok(json!([]))),
        _ if std::mem::take(&mut is_throttled) => refuse(429, "TooManyRequests", "Slow down."),
        _ => ok(json!([instance("a", "RUNNING"), instance("b", "TERMINATED")])),
    })
    .await;
    let found = mock.oci().instances(&site(), InstanceQuery::FleetId("fleet")).await.unwrap();
    assert_eq!(found.iter().map(|node| &node.id).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(mock.routes(), ["GET instances"; 4]);
}

#[tokio::test]
async fn a_page_token_that_repeats_is_an_error() {
    let mock = Mock::start(|_| with_header("opc-next-page", "again", ok(json!([])))).await;
    let error = mock.oci().instances(&site(), InstanceQuery::AnyFleet).await.unwrap_err();
    assert!(error.message.contains("repeats a page token"));
    assert_eq!(mock.seen().len(), 2);
}

#[tokio::test]
async fn a_launch_is_sent_once_whatever_comes_back() {
    let replies: [(fn() -> Response, Fault); 8] = [
        (|| refuse(500, "InternalError", "Out of host capacity."), Fault::Capacity),
        (|| refuse(429, "TooManyRequests", "Too many requests for the user"), Fault::Throttled),
        (|| refuse(503, "ServiceUnavailable", ""), Fault::Unanswered),
        (|| (StatusCode::NOT_FOUND, "<html>shape X not found</html>").into_response(), Fault::Unanswered),
        (|| "<html>Log in</html>".into_response(), Fault::Unanswered),
        (|| r#"{"id": "a", "sha"#.into_response(), Fault::Unanswered),
        (
            || (" ".repeat(LARGEST_REPLY) + &instance("a", "RUNNING").to_string()).into_response(),
            Fault::Unanswered,
        ),
        (
            || (StatusCode::TEMPORARY_REDIRECT, [("location", "/elsewhere")]).into_response(),
            Fault::Unanswered,
        ),
    ];
    for (reply, fault) in replies {
        let mock = Mock::start(move |_| with_header("opc-request-id", "request-7", reply())).await;
        let error = mock.oci().launch(&launch()).await.unwrap_err();
        assert_eq!((error.fault, mock.seen().len()), (fault, 1), "{error}");
        assert_eq!(error.message.contains("request-7"), fault != Fault::Capacity, "{error}");
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_off_or_never_comes_is_unanswered() {
    for falls_silent in [false, true] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let oci = oci_at(&format!("http://{}", listener.local_addr().unwrap()), api_key_settings(), &[]);
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{").await.unwrap();
            if falls_silent {
                tokio::time::pause();
                std::future::pending::<()>().await;
            }
        });
        assert_eq!(oci.launch(&launch()).await.unwrap_err().fault, Fault::Unanswered);
    }
}

#[tokio::test]
async fn an_id_stays_one_path_segment() {
    let mock = Mock::start(|_| StatusCode::NO_CONTENT.into_response()).await;
    mock.oci().terminate(&site(), &strings(&["../a b?c#%"])).await.unwrap();
    for id in ["", ".", ".."] {
        assert_eq!(mock.oci().terminate(&site(), &strings(&[id])).await.unwrap_err().fault, Fault::Mistake);
    }
    assert_eq!(mock.routes(), ["DELETE instances/..%2Fa%20b%3Fc%23%25"]);
}
