//! RSA private keys in PEM: PKCS#1 and PKCS#8, each plain or encrypted.

use aes::{Aes128, Aes192, Aes256};
use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::KeyPair as _;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipher, BlockDecryptMut, KeyInit, KeyIvInit};
use des::TdesEde3;
use itertools::Itertools;
use md5::{Digest, Md5};
use pem::Pem;
use pkcs8::EncryptedPrivateKeyInfo;

/// Each reads on from the name of the key's file or argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error(
        "holds no complete PEM block from \"-----BEGIN PRIVATE KEY-----\" to its END line. Copy or download it again"
    )]
    NotPem,
    #[error("is damaged between its BEGIN and END lines. Copy or download it again")]
    Damaged,
    #[error("is a public key or a certificate. Give the private key")]
    Public,
    #[error("is an SSH key. Give the API signing key")]
    Ssh,
    #[error("is not an RSA key of 2048 to 8192 bits. Make one with `oci setup keys`, and add it to the user")]
    NotRsa,
    #[error(
        "is encrypted, and no passphrase is set. Set pass_phrase in the profile, or private_key_password"
    )]
    MissingPassphrase,
    #[error("cannot be decrypted: the passphrase is wrong")]
    WrongPassphrase,
    #[error(
        "is encrypted with an unsupported cipher. Convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`"
    )]
    Cipher,
}

/// A passphrase for a key that needs none is ignored, since profiles inherit it.
pub fn parse(text: &str, passphrase: Option<&str>) -> Result<KeyPair, KeyError> {
    let blocks = pem::parse_many(tidy(text)).map_err(|_| KeyError::Damaged)?;
    let Some(block) = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY")) else {
        return Err(if blocks.is_empty() { KeyError::NotPem } else { KeyError::Public });
    };
    let passphrase = passphrase.ok_or(KeyError::MissingPassphrase);
    match (block.tag(), block.headers().get("DEK-Info")) {
        ("OPENSSH PRIVATE KEY", _) => Err(KeyError::Ssh),
        ("ENCRYPTED PRIVATE KEY", _) => {
            let passphrase = passphrase?;
            let sealed = EncryptedPrivateKeyInfo::try_from(block.contents()).map_err(|_| KeyError::Cipher)?;
            sealed.encryption_algorithm.pbes2().ok_or(KeyError::Cipher)?;
            from_der(sealed.decrypt(passphrase).map_err(|_| KeyError::WrongPassphrase)?.as_bytes())
        }
        ("RSA PRIVATE KEY" | "PRIVATE KEY", Some(scheme)) => {
            // One wrong passphrase in 256 leaves valid padding.
            from_der(&decrypt_legacy(block, scheme, passphrase?)?).map_err(|_| KeyError::WrongPassphrase)
        }
        ("RSA PRIVATE KEY" | "PRIVATE KEY", None) => from_der(block.contents()),
        _ => Err(KeyError::NotRsa),
    }
}

/// Undoes indentation, blank lines, and line ends that a variable holds as `\n`.
fn tidy(text: &str) -> String {
    let text = text.replace("\\r", "").replace("\\n", "\n");
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    // One blank line must stay, to end an encrypted key's headers.
    lines
        .map(|line| if line.starts_with("DEK-Info:") { format!("{line}\n") } else { line.to_owned() })
        .join("\n")
}

fn from_der(der: &[u8]) -> Result<KeyPair, KeyError> {
    KeyPair::from_pkcs8(der).or_else(|_| KeyPair::from_der(der)).map_err(|_| {
        if pkcs8::Document::try_from(der).is_ok() { KeyError::NotRsa } else { KeyError::Damaged }
    })
}

fn decrypt_legacy(block: &Pem, scheme: &str, passphrase: &str) -> Result<Vec<u8>, KeyError> {
    let (cipher, vector) = scheme.split_once(',').ok_or(KeyError::Damaged)?;
    let vector = hex::decode(vector.trim()).map_err(|_| KeyError::Damaged)?;
    let decrypt = match cipher.trim() {
        "AES-128-CBC" => decrypt_cbc::<Aes128>,
        "AES-192-CBC" => decrypt_cbc::<Aes192>,
        "AES-256-CBC" => decrypt_cbc::<Aes256>,
        "DES-EDE3-CBC" => decrypt_cbc::<TdesEde3>,
        _ => return Err(KeyError::Cipher),
    };
    decrypt(block.contents(), passphrase, &vector)
}

fn decrypt_cbc<C>(sealed: &[u8], passphrase: &str, vector: &[u8]) -> Result<Vec<u8>, KeyError>
where
    C: BlockCipher + BlockDecryptMut + KeyInit,
{
    // OpenSSL's derivation: chained MD5, salted with the start of the vector.
    let salt = vector.get(..8).ok_or(KeyError::Damaged)?;
    let first = Md5::new().chain_update(passphrase).chain_update(salt).finalize();
    let second = Md5::new().chain_update(first).chain_update(passphrase).chain_update(salt).finalize();
    let key: Vec<u8> = first.into_iter().chain(second).take(C::key_size()).collect();
    cbc::Decryptor::<C>::new_from_slices(&key, vector)
        .map_err(|_| KeyError::Damaged)?
        .decrypt_padded_vec_mut::<Pkcs7>(sealed)
        .map_err(|_| KeyError::WrongPassphrase)
}

pub fn public_der(key: &KeyPair) -> Option<Vec<u8>> {
    let der: PublicKeyX509Der<'_> = key.public_key().as_der().ok()?;
    Some(der.as_ref().to_vec())
}

/// As the console shows it beside an API key.
pub fn fingerprint(key: &KeyPair) -> Option<String> {
    Some(hex_pairs(&Md5::digest(public_der(key)?)))
}

pub fn hex_pairs(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).join(":")
}
