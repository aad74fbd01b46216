//! Files from the Hugging Face hub, in the cache that its other clients use.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

use crate::{Context, Error, PendingFile, Result, write_file};

const DEFAULT_TIMEOUT_S: u64 = 30;
/// The slowest line that a download is given time for.
const SLOWEST_BYTES_PER_S: u64 = 20_000;

/// Where files come from and where they are kept.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
    timeout: Duration,
}

impl Hub {
    /// Follows `HF_ENDPOINT`, `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN`, `HF_TOKEN_PATH`,
    /// `HF_HUB_DISABLE_IMPLICIT_TOKEN`, `HF_HUB_OFFLINE` and `HF_HUB_DOWNLOAD_TIMEOUT`.
    pub fn from_environment() -> Self {
        let setting = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let is_on = |name| {
            setting(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
        };
        let user = std::env::home_dir().unwrap_or_default();
        let place = |name| {
            setting(name).map(|path| {
                path.strip_prefix("~/").map_or_else(|| PathBuf::from(&path), |rest| user.join(rest))
            })
        };
        let home = place("HF_HOME").unwrap_or_else(|| {
            place("XDG_CACHE_HOME").unwrap_or_else(|| user.join(".cache")).join("huggingface")
        });
        let token = setting("HF_TOKEN").or_else(|| {
            std::fs::read_to_string(place("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok()
        });
        Self {
            endpoint: setting("HF_ENDPOINT")
                .unwrap_or_else(|| "https://huggingface.co".into())
                .trim_end_matches('/')
                .into(),
            cache: place("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: token
                .map(|token| token.trim().to_string())
                .filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            offline: is_on("HF_HUB_OFFLINE"),
            timeout: Duration::from_secs(
                setting("HF_HUB_DOWNLOAD_TIMEOUT")
                    .and_then(|seconds| seconds.parse::<u32>().ok())
                    .map_or(DEFAULT_TIMEOUT_S, u64::from),
            ),
        }
    }

    /// The path of a file on a repository's main branch, downloaded unless it is in the cache.
    ///
    /// `progress` hears each count of new bytes, with the total. A download is kept only if it is
    /// whole and `is_sound` accepts it.
    pub fn file(
        &self,
        repository: &str,
        name: &str,
        is_sound: impl Fn(&Path) -> bool,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<PathBuf> {
        let folder = self.cache.join(format!("models--{}", repository.replace('/', "--")));
        let (reference, snapshot) =
            (folder.join("refs/main"), |commit: &str| folder.join("snapshots").join(commit).join(name));
        if let Some(cached) = std::fs::read_to_string(&reference)
            .ok()
            .map(|commit| snapshot(commit.trim()))
            .filter(|path| path.is_file())
        {
            return Ok(cached);
        }
        let address = format!("{}/{repository}/resolve/main/{name}", self.endpoint);
        let failed = |cause: &dyn std::fmt::Display| Error::Download {
            name: repository.into(),
            cause: cause.to_string(),
        };
        if self.offline {
            return Err(failed(&"it is not in the cache, and HF_HUB_OFFLINE is set"));
        }

        // Only the hub's own answer, before it redirects to storage, names the commit.
        let answer = self
            .request(self.agent().head(&address))
            .config()
            .max_redirects(0)
            .build()
            .call()
            .map_err(|cause| failed(&cause))?;
        let header = |name: &str| answer.headers().get(name).and_then(|value| value.to_str().ok());
        let commit = header("x-repo-commit")
            .filter(|commit| !commit.is_empty() && commit.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .unwrap_or("main");
        let total: u64 = header("x-linked-size")
            .or(header("content-length"))
            .and_then(|size| size.parse().ok())
            .unwrap_or(0);
        let patience = self.timeout + Duration::from_secs(total.max(100 << 20) / SLOWEST_BYTES_PER_S);
        let download = self
            .request(self.agent().get(&address))
            .config()
            .timeout_recv_body(Some(patience))
            .build()
            .call();
        let mut body = download.map_err(|cause| failed(&cause))?.into_body().into_reader();

        let (path, mut bytes) = (snapshot(commit), vec![0; 1 << 20]);
        let pending = PendingFile::create(&path)?;
        while let count @ 1.. = body.read(&mut bytes).map_err(|cause| failed(&cause))? {
            pending.file().write_all(&bytes[..count]).writing(&path)?;
            progress(count as u64, total);
        }
        if !is_sound(pending.path()) {
            return Err(failed(&"what arrived is not the file"));
        }
        pending.commit()?;
        write_file(&reference, commit.as_bytes())?;
        Ok(path)
    }

    /// Trusts the system's certificates, and follows the usual proxy settings.
    fn agent(&self) -> ureq::Agent {
        #[allow(deprecated, reason = "the other provider can need cmake to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider)
            .build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .user_agent(concat!("leukos/", env!("CARGO_PKG_VERSION")));
        config.timeout_connect(Some(self.timeout)).timeout_recv_response(Some(self.timeout)).build().into()
    }

    /// The token goes to the endpoint alone: it is dropped on a redirect.
    fn request<Body>(&self, request: ureq::RequestBuilder<Body>) -> ureq::RequestBuilder<Body> {
        self.token
            .iter()
            .fold(request, |request, token| request.header("authorization", format!("Bearer {token}")))
    }
}
