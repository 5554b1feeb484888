//! Oracle's Python SDK, given the same config, key and request, writes the same signature as we do.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::mpsc;

use axum::http::{HeaderMap, Method, Uri};
use itertools::Itertools;
use model::catalog::Catalog;
use model::cloud::{Cloud, InstanceQuery};
use oci::{Oci, OciSettings};
use serde_json::{Value, json};

use crate::harness::{have_python, isolated};

const ENCODINGS: [&str; 4] = ["pkcs1", "pkcs8", "pkcs1-encrypted", "pkcs8-encrypted"];

const WRITE_KEYS: &str = r#"
from pathlib import Path
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import rsa

key = rsa.generate_private_key(65537, 2048)
for name, form in [("pkcs1", s.PrivateFormat.TraditionalOpenSSL), ("pkcs8", s.PrivateFormat.PKCS8)]:
    for suffix, lock in [("", s.NoEncryption()), ("-encrypted", s.BestAvailableEncryption(b"open = sesame"))]:
        Path.home().joinpath(name + suffix).write_bytes(key.private_bytes(s.Encoding.PEM, form, lock))
"#;

const SIGN: &str = r#"
import json, sys
import oci

signed = []
for sent in json.loads(sys.argv[1]):
    signer = oci.signer.Signer.from_config(oci.config.from_file(profile_name=sent["profile"]))
    request = oci._vendor.requests.Request(
        sent["method"], sent["url"], headers={"date": sent["date"]}, data=sent["body"].encode()
    )
    signed.append(signer(request.prepare()).headers["authorization"])
print(json.dumps(signed))
"#;

fn python(home: &Path, script: &str, argument: &str) -> Vec<u8> {
    let output = isolated("python3", home).args(["-c", script, argument]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn write_config(home: &Path) {
    let shared = format!(
        "[DEFAULT]\nuser=ocid1.user.oc1..a\ntenancy=ocid1.tenancy.oc1..a\nregion=us-ashburn-1\n\
         fingerprint={}\npass_phrase=open = sesame\n",
        ["ab"; 16].join(":")
    );
    let profiles = ENCODINGS.map(|name| format!("[{name}]\nkey_file=~/{name}\n")).concat();
    fs::create_dir(home.join(".oci")).unwrap();
    fs::write(home.join(".oci/config"), shared + &profiles).unwrap();
}

/// The order of the parameters differs between Oracle's own SDKs.
fn parameters(authorization: &str) -> BTreeMap<&str, &str> {
    let list = authorization.strip_prefix("Signature ").unwrap();
    list.split(',').map(|parameter| parameter.split_once('=').unwrap()).collect()
}

#[tokio::test]
async fn signatures_equal_the_python_sdks_for_every_key_encoding() {
    if !have_python("oci") {
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path();
    python(home, WRITE_KEYS, "");
    write_config(home);

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (record, recorded) = mpsc::channel();
    let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        let header = |name| headers[name].to_str().unwrap();
        let url = format!("http://{}{uri}", header("host"));
        let sent = json!({ "method": method.as_str(), "url": url, "date": header("date"), "body": body });
        record.send((sent, header("authorization").to_owned())).unwrap();
        if method == Method::GET { "[]" } else { r#"{"shapeAvailabilities":[]}"# }
    };
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(handler)).await });

    let (mut requests, mut ours) = (Vec::new(), Vec::new());
    for profile in ENCODINGS {
        let client = |passphrase: Option<&str>| {
            let settings = OciSettings {
                profile: Some(profile.to_owned()),
                endpoint: Some(address.clone()),
                private_key_password: passphrase.map(str::to_owned),
                ..OciSettings::default()
            };
            let environment = [("HOME", home.to_str().unwrap())].into_iter().collect();
            Oci::with_environment(settings, Catalog::builtin(), environment)
        };
        let refusal = client(Some("wrong")).account(None).await.err();
        let is_refused = refusal.is_some_and(|error| error.message.contains("the passphrase is wrong"));
        assert_eq!(is_refused, profile.ends_with("encrypted"));

        let oci = client(None);
        let site = oci.site("iad", Some("ocidv1:compartment:a")).await.unwrap();
        oci.instances(&site, InstanceQuery::AnyFleet).await.unwrap();
        oci.capacity_report(&site, "Uocm:é-AD-1", &["BM.GPU.H100.8".to_owned()]).await.unwrap();
        for (mut sent, authorization) in recorded.try_iter() {
            sent["profile"] = profile.into();
            requests.push(sent);
            ours.push(authorization);
        }
    }
    assert_eq!(requests.iter().map(|sent| &sent["method"]).collect_vec(), ["GET", "POST"].repeat(4));

    let theirs: Vec<String> =
        serde_json::from_slice(&python(home, SIGN, &Value::from(requests).to_string())).unwrap();
    for (ours, theirs) in ours.iter().zip_eq(&theirs) {
        assert_eq!(parameters(ours), parameters(theirs));
    }
}
