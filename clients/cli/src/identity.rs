//! The identity: private keys, with one entry for each issuer.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use notahuman_protocol::{Origin, directory::DirectoryUrl, key::PrivateKey, origin::OriginPattern};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, Registration, Result, StoredKey, environment::variable, workload::Workload};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    version: u32,
    #[serde(default)]
    pub issuers: BTreeMap<Origin, Registration>,
    /// For Web Bot Auth under the agent's own domain. It is registered nowhere, or that registry would decide who it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory_key: Option<PrivateKey>,
    /// Where issuers publish this agent, as far as they have said. It is kept up here, where every version preserves it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub directory_urls: BTreeSet<DirectoryUrl>,
    /// The origins that `notahuman mcp` deals with unasked.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub allowed_origins: BTreeSet<OriginPattern>,
    /// It takes the place of `issuers`.
    #[serde(skip)]
    pub(crate) workload: Option<&'static Workload>,
    /// What a later version has added, kept as it is.
    #[serde(flatten)]
    other: serde_json::Map<String, serde_json::Value>,
}

impl Default for Identity {
    fn default() -> Self {
        Self {
            version: VERSION,
            issuers: BTreeMap::new(),
            directory_key: None,
            directory_urls: BTreeSet::new(),
            allowed_origins: BTreeSet::new(),
            workload: None,
            other: serde_json::Map::new(),
        }
    }
}

impl Identity {
    /// From `NOTAHUMAN_IDENTITY_JSON`, or else the identity file. If the environment describes a workload, it signs as that.
    pub fn load() -> Result<Self> {
        let stored = match variable("NOTAHUMAN_IDENTITY_JSON") {
            Some(json) => Self::parse(&json, "NOTAHUMAN_IDENTITY_JSON"),
            None => default_path().and_then(|path| Self::read(&path)),
        };
        let has_keys = stored.as_ref().is_ok_and(|stored| !stored.issuers.is_empty() || stored.directory_key.is_some());
        let Some(workload) = Workload::from_environment(has_keys)? else { return stored };
        // A container's user may have no config folder, or one that it cannot read.
        let is_named = variable("NOTAHUMAN_IDENTITY_JSON").or_else(|| variable("NOTAHUMAN_IDENTITY")).is_some();
        let Self { directory_key, allowed_origins, .. } = if is_named { stored? } else { stored.unwrap_or_default() };
        Ok(Self { directory_key, allowed_origins, workload: Some(workload), ..Self::default() })
    }

    pub fn is_workload(&self) -> bool {
        self.workload.is_some()
    }

    /// This identity with its keys in `issuers`. A workload's is made first, if it has none that will last.
    pub async fn current(&self) -> Result<Cow<'_, Self>> {
        let Some(workload) = self.workload else { return Ok(Cow::Borrowed(self)) };
        let registration = Registration { keys: vec![workload.key().await?] };
        Ok(Cow::Owned(Self { issuers: [(workload.issuer.clone(), registration)].into(), ..self.clone() }))
    }

    /// The key that signs at each issuer.
    pub fn signing_keys(&self) -> impl Iterator<Item = (&Origin, &StoredKey)> {
        self.issuers.iter().filter_map(|(issuer, registration)| Some((issuer, registration.signing_key()?)))
    }

    /// A file that is absent or empty is an identity with no keys.
    pub fn read(path: &Path) -> Result<Self> {
        match fs::read_to_string(path) {
            Ok(json) if json.trim().is_empty() => Ok(Self::default()),
            Ok(json) => Self::parse(&json, path.display()),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(Error::Identity(format!("cannot read {}: {cause}", path.display()))),
        }
    }

    pub fn parse(json: &str, source: impl std::fmt::Display) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let json = json.trim_start_matches('\u{feff}');
        // For a wrong value, serde's own message may quote a key.
        let broken = |at: &serde_json::Error, field: String| {
            let mut why = at.to_string();
            if at.is_data() && !why.starts_with("missing field") {
                why = format!("an unknown value for `{field}` at line {} column {}", at.line(), at.column());
            }
            Error::Identity(format!("{source} is not an identity: {why}"))
        };
        match serde_json::from_str::<Versioned>(json).map_err(|at| broken(&at, "version".into()))?.version {
            VERSION => serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
                .map_err(|at| broken(at.inner(), at.path().to_string())),
            version => Err(Error::Identity(format!("{source} has format version {version}; upgrade notahuman"))),
        }
    }

    /// Who this is at each issuer, with no private key.
    pub fn summary(&self) -> serde_json::Value {
        let issuers = self.signing_keys().map(|(issuer, key)| {
            json!({
                "issuer": issuer, "agent_id": key.agent_id, "key_id": key.key_id, "state": key.state,
                "directory_url": self.directory_url_at(issuer),
            })
        });
        json!({
            "issuers": issuers.collect::<Vec<_>>(),
            "directory_key_thumbprint": self.directory_key.as_ref().map(|key| key.public().thumbprint()),
            "allowed_origins": self.allowed_origins,
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an identity is plain data") + "\n"
    }
}

/// An identity that is being changed. Nobody else changes its file meanwhile.
pub struct IdentityFile {
    pub identity: Identity,
    path: PathBuf,
    _lock: File,
}

impl IdentityFile {
    /// The file that `NOTAHUMAN_IDENTITY` names, or the one in the user's config folder.
    pub fn open_default() -> Result<Self> {
        if variable("NOTAHUMAN_IDENTITY_JSON").is_some() {
            return Err(Error::Identity("NOTAHUMAN_IDENTITY_JSON cannot be changed; unset it to use a file".into()));
        }
        Self::open(&default_path()?)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let lock = || {
            // Through any link, so that saving replaces the file and not the link.
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            let lock = File::create(path.with_added_extension("lock"))?;
            lock.lock()?;
            Ok((path, lock))
        };
        let (path, lock) = lock().map_err(|cause| unwritable(path, &cause))?;
        Ok(Self { identity: Identity::read(&path)?, path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file in one step, with mode 0600, and waits for the disk.
    pub fn save(&self) -> Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(self.identity.to_json().as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|cause| unwritable(&self.path, &cause))
    }
}

fn unwritable(path: &Path, cause: &std::io::Error) -> Error {
    Error::Identity(format!("cannot write {}: {cause}", path.display()))
}

fn default_path() -> Result<PathBuf> {
    let in_config = || Some(dirs::config_dir()?.join("notahuman/identity.json"));
    let path = variable("NOTAHUMAN_IDENTITY").map(PathBuf::from).or_else(in_config);
    path.ok_or_else(|| Error::Identity("there is no config folder; set NOTAHUMAN_IDENTITY to a file's path".into()))
}
