//! The sandbox's own key and certificates, and the files that give them to a client.

use std::io;
use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKey};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use md5::{Digest, Md5};
use rcgen::{BasicConstraints, Certificate, CertificateParams, DnType, IsCa};
use serde_json::json;
use tempfile::TempDir;

use super::names::{MAIN_TENANCY, MAIN_USER};
use super::refusal::{Checked, Refusal};
use crate::clock::{self, DAY, Millis};

pub struct Keys {
    pub private_pem: String,
    pub public_der: Vec<u8>,
    pub leaf: Certificate,
    pub intermediate: Certificate,
    pub token: String,
}

/// An RSA key is slow to make, so the sandboxes of one process share theirs.
static KEYS: LazyLock<Result<Keys, String>> =
    LazyLock::new(|| Keys::generate().map_err(|error| format!("cannot make the sandbox's OCI key: {error}")));

impl Keys {
    pub fn get() -> Checked<&'static Self> {
        KEYS.as_ref().map_err(|message| Refusal::new("InternalServerError", message))
    }

    fn generate() -> anyhow::Result<Self> {
        let pair = KeyPair::generate(KeySize::Rsa2048)?;
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let private_pem = pem::encode_config(&pem::Pem::new("PRIVATE KEY", pair.as_der()?.as_ref()), layout);

        let authority_key = rcgen::KeyPair::generate()?;
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "Sandbox Identity Intermediate");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let intermediate = authority.self_signed(&authority_key)?;

        let mut leaf = CertificateParams::default();
        leaf.distinguished_name.push(DnType::CommonName, "ocid1.instance.oc1..sandbox");
        // A real subject has several units, and the tenancy is not the first. rcgen keeps one for each DnType.
        leaf.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 11]), "opc-certtype:instance");
        leaf.distinguished_name.push(DnType::OrganizationalUnitName, format!("opc-tenant:{MAIN_TENANCY}"));
        let leaf = leaf.signed_by(&rcgen::KeyPair::from_pem(&private_pem)?, &intermediate, &authority_key)?;

        let public_der = pair.public_key().as_der()?.as_ref().to_vec();
        Ok(Self { private_pem, public_der, leaf, intermediate, token: new_token(clock::now(), 365 * DAY) })
    }
}

/// Clients read a token's claims. The sandbox knows it by its whole text, so the last part is only random.
pub fn new_token(now: Millis, lifetime: Millis) -> String {
    let claims = json!({
        "sub": MAIN_USER,
        "tenant": MAIN_TENANCY,
        "res_tenant": MAIN_TENANCY,
        "res_compartment": MAIN_TENANCY,
        "iat": now / 1000,
        "exp": (now + lifetime) / 1000,
    });
    let parts =
        [json!({ "alg": "RS256" }).to_string(), claims.to_string(), rand::random::<u128>().to_string()];
    parts.iter().map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".")
}

pub fn colon_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).join(":")
}

pub fn fingerprint(public_der: &[u8]) -> String {
    colon_hex(&Md5::digest(public_der))
}

/// An RSA public key in PEM or bare base64, as a SubjectPublicKeyInfo.
pub fn read_public_key(text: &str) -> Option<Vec<u8>> {
    let der = pem::parse(text).map(pem::Pem::into_contents).or_else(|_| BASE64_STANDARD.decode(text)).ok()?;
    Some(PublicKey::from_der(&der).ok()?.as_der().ok()?.as_ref().to_vec())
}

/// A scratch folder with an OCI config file, its key and a session token. It goes when dropped.
pub struct ClientFiles {
    folder: TempDir,
    home: String,
}

impl ClientFiles {
    pub fn write(home: &str) -> io::Result<Self> {
        let explain = |error| format!("cannot write the sandbox's OCI config; check TMPDIR: {error}");
        Self::try_write(home).map_err(|error| io::Error::new(error.kind(), explain(error)))
    }

    fn try_write(home: &str) -> io::Result<Self> {
        let keys = Keys::get().map_err(|refusal| io::Error::other(refusal.message))?;
        let files = Self { folder: tempfile::tempdir()?, home: home.into() };
        let config = format!(
            "[DEFAULT]\nuser={MAIN_USER}\ntenancy={MAIN_TENANCY}\nfingerprint={}\nkey_file={}\nregion={home}\n\n\
             [SESSION]\nsecurity_token_file={}\n",
            fingerprint(&keys.public_der),
            files.path("key.pem"),
            files.path("token"),
        );
        // Oracle's CLI warns about a key without this last line, and about files that others can read.
        let key = format!("{}OCI_API_KEY\n", keys.private_pem);
        for (name, text) in [("config", &config), ("key.pem", &key), ("token", &keys.token)] {
            let private = tempfile::NamedTempFile::new_in(&files.folder)?;
            std::fs::write(&private, text)?;
            private.persist(files.folder.path().join(name))?;
        }
        Ok(files)
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// The credentials are in the file alone, so that naming another file replaces all of them.
    pub fn environment(&self, url: &str) -> Vec<(String, String)> {
        let variables = [
            ("GPUFLEET_OCI_ENDPOINT", format!("{url}/{{region}}")),
            ("OCI_CLI_ENDPOINT", format!("{url}/{}", self.home)),
            ("OCI_METADATA_BASE_URL", format!("{url}/opc/v2")),
            ("OCI_CLI_CONFIG_FILE", self.path("config")),
            ("OCI_CONFIG_FILE", self.path("config")),
        ];
        variables.map(|(name, value)| (name.to_owned(), value)).into()
    }
}
