//! Where each setting comes from: the block, the CLI's variables, Oracle's provider's, then the profile.

use std::path::PathBuf;

use aws_lc_rs::rsa::KeyPair;

use super::config_file::{self, DEFAULT_PROFILE, Profile, bare};
use super::key;
use crate::files::{read_text, shown};
use crate::settings::{Environment, OciSettings, given};

const USUAL_FILE: &str = "~/.oci/config";
const UNREADABLE: &str = "Check the path, and that this user may read the file.";

/// One setting under its several names.
pub struct Setting {
    argument: fn(&OciSettings) -> &Option<String>,
    /// In the block, and after `TF_VAR_` and `OCI_`.
    name: &'static str,
    /// After `OCI_CLI_`.
    cli: &'static str,
    /// In a profile.
    key: &'static str,
}

impl Setting {
    const fn new(
        argument: fn(&OciSettings) -> &Option<String>,
        name: &'static str,
        cli: &'static str,
        key: &'static str,
    ) -> Self {
        Self { argument, name, cli, key }
    }
}

pub const AUTH: Setting = Setting::new(|block| &block.auth, "auth", "AUTH", "");
pub const TENANCY: Setting = Setting::new(|block| &block.tenancy_ocid, "tenancy_ocid", "TENANCY", "tenancy");
pub const USER: Setting = Setting::new(|block| &block.user_ocid, "user_ocid", "USER", "user");
pub const FINGERPRINT: Setting =
    Setting::new(|block| &block.fingerprint, "fingerprint", "FINGERPRINT", "fingerprint");
pub const REGION: Setting = Setting::new(|_| &None, "region", "REGION", "region");
pub const TOKEN_FILE: Setting =
    Setting::new(|_| &None, "security_token_file", "SECURITY_TOKEN_FILE", "security_token_file");
const KEY: Setting = Setting::new(|block| &block.private_key, "private_key", "KEY_CONTENT", "");
const KEY_FILE: Setting =
    Setting::new(|block| &block.private_key_path, "private_key_path", "KEY_FILE", "key_file");
const PASSPHRASE: Setting =
    Setting::new(|block| &block.private_key_password, "private_key_password", "PASSPHRASE", "pass_phrase");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Block,
    Cli,
    Provider,
    Profile,
    DefaultProfile,
}

pub struct Found<'a> {
    pub value: &'a str,
    /// For messages: the argument, the variable, or the file and line.
    pub origin: String,
    layer: Layer,
}

pub struct Sources<'a> {
    settings: &'a OciSettings,
    environment: &'a Environment,
    file: Option<(PathBuf, Profile)>,
}

impl<'a> Sources<'a> {
    pub fn without_file(settings: &'a OciSettings, environment: &'a Environment) -> Self {
        Self { settings, environment, file: None }
    }

    pub fn with_file(mut self) -> Result<Self, String> {
        let environment = self.environment;
        let named = given(&self.settings.config_file).or(environment.get("OCI_CLI_CONFIG_FILE"));
        let usual = [Some(USUAL_FILE), environment.get("OCI_CONFIG_FILE"), Some("~/.oraclebmc/config")];
        let path = named.map(|path| environment.expand(path.trim())).or_else(|| {
            usual.into_iter().flatten().map(|path| environment.expand(path)).find(|path| path.exists())
        });
        let path = match path {
            // The sandbox's file stands in for the user's own, even where a module names that.
            Some(path) if environment.is_sandboxed() && path == environment.expand(USUAL_FILE) => {
                environment.get("OCI_CONFIG_FILE").map(PathBuf::from)
            }
            path => path,
        };
        let Some(path) = path else {
            return match self.chosen_profile() {
                Some(name) if !self.has_api_key() => Err(format!(
                    "The profile {name:?} is chosen, but there is no ~/.oci/config. Set the oci block's config_file."
                )),
                _ => Ok(self),
            };
        };
        let text = read_text(&path).map_err(|cause| format!("{cause}. {UNREADABLE}"));
        let profile = text.and_then(|text| {
            config_file::profile(&text, self.profile_name())
                .map_err(|cause| format!("{}: {cause}.", shown(&path)))
        });
        match profile {
            Ok(profile) => self.file = Some((path, profile)),
            // A file that nobody named, and that signing does not need, is no reason to stop.
            Err(_) if named.is_none() && self.chosen_profile().is_none() && self.has_api_key() => {}
            Err(cause) => return Err(cause),
        }
        Ok(self)
    }

    fn has_api_key(&self) -> bool {
        [TENANCY, USER, FINGERPRINT].iter().all(|setting| self.find(setting).is_some())
            && self.find(&KEY).or(self.find(&KEY_FILE)).is_some()
    }

    fn chosen_profile(&self) -> Option<&'a str> {
        let variables = ["OCI_CLI_PROFILE", "TF_VAR_config_file_profile", "OCI_CONFIG_FILE_PROFILE"];
        given(&self.settings.profile)
            .or_else(|| variables.into_iter().find_map(|name| self.environment.get(name)))
            .map(str::trim)
    }

    pub fn profile_name(&self) -> &'a str {
        self.chosen_profile().unwrap_or(DEFAULT_PROFILE)
    }

    /// The value exactly as it was written.
    fn find(&self, setting: &Setting) -> Option<Found<'_>> {
        if let Some(value) = given((setting.argument)(self.settings)) {
            return Some(Found {
                value,
                origin: format!("The oci block's {}", setting.name),
                layer: Layer::Block,
            });
        }
        let variables = [
            (format!("OCI_CLI_{}", setting.cli), Layer::Cli),
            (format!("TF_VAR_{}", setting.name), Layer::Provider),
            (format!("OCI_{}", setting.name.to_ascii_uppercase()), Layer::Provider),
        ];
        let from_variable = (variables.into_iter())
            .find_map(|(origin, layer)| Some(Found { value: self.environment.get(&origin)?, origin, layer }));
        from_variable.or_else(|| {
            let (path, profile) = self.file.as_ref()?;
            let entry = profile.get(setting.key)?;
            Some(Found {
                value: &entry.value,
                origin: format!("{}: line {}: {}", shown(path), entry.line, setting.key),
                layer: if entry.is_inherited { Layer::DefaultProfile } else { Layer::Profile },
            })
        })
    }

    /// A value that can hold no spaces, quotes or comment.
    pub fn word(&self, setting: &Setting) -> Option<Found<'_>> {
        self.find(setting).map(|found| Found { value: bare(found.value), ..found })
    }

    pub fn missing(&self, setting: &Setting) -> String {
        let Setting { name, cli, key, .. } = setting;
        let elsewhere = match *key {
            "security_token_file" => format!("run `oci session authenticate`, or set OCI_CLI_{cli}"),
            _ => format!("set {name} in the oci block, or OCI_CLI_{cli}"),
        };
        match &self.file {
            Some((path, _)) => {
                format!("{}: [{}] has no {key}. Add it, or {elsewhere}.", shown(path), self.profile_name())
            }
            None => format!(
                "No {key} is set, and there is no ~/.oci/config. Run `oci setup config`, or {elsewhere}."
            ),
        }
    }

    /// Whether a session token is named at least as directly as a user.
    pub fn prefers_session(&self) -> bool {
        self.find(&TOKEN_FILE)
            .is_some_and(|token| self.find(&USER).is_none_or(|user| token.layer <= user.layer))
    }

    /// The text of the file that a setting names, and the file's name for messages.
    pub fn read(&self, setting: &Setting) -> Result<(String, String), String> {
        let found = self.find(setting).ok_or_else(|| self.missing(setting))?;
        // The console's snippet ends in `# TODO`, but a path may hold `#` too.
        let literal = self.environment.expand(found.value.trim());
        let path = if literal.exists() { literal } else { self.environment.expand(bare(found.value)) };
        let text = read_text(&path).map_err(|cause| format!("{}: {cause}. {UNREADABLE}", found.origin))?;
        Ok((text, format!("{}: {}", found.origin, shown(&path))))
    }

    pub fn private_key(&self) -> Result<KeyPair, String> {
        let file_layer = self.find(&KEY_FILE).map(|file| file.layer);
        let (text, origin) = match self.find(&KEY) {
            Some(inline) if file_layer.is_none_or(|layer| inline.layer <= layer) => {
                (inline.value.to_owned(), inline.origin)
            }
            _ => self.read(&KEY_FILE)?,
        };
        let passphrase = self.find(&PASSPHRASE);
        key::parse(&text, passphrase.as_ref().map(|found| found.value)).map_err(|error| match passphrase {
            Some(found) if error == key::KeyError::WrongPassphrase => {
                let is_decorated = bare(found.value) != found.value;
                let hint = if is_decorated {
                    " Quotes, spaces and comments count as part of it."
                } else {
                    " Correct it."
                };
                format!("{origin} {error} ({}).{hint}", found.origin)
            }
            _ => format!("{origin} {error}."),
        })
    }
}
