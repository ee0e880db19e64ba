//! Pulling one layer from an OCI registry.
//!
//! The `oci-client` crate would read tokens, manifests and error bodies with no limit, and report a token server's
//! outage as a refused credential.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use reqwest::header::{HeaderMap, HeaderValue, LINK, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::access;
use super::access::DownloadAccess;
use super::artifact::Artifact;
use super::cache::{Arriving, DownloadCache};
use super::checksum::Checksum;
use super::error::DownloadError;
use super::http::{self, Http, HttpResponse};
use super::version::{self, VersionRequest};

const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const CHART_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const CONTENTS_LAYER: &str = "application/fleet.file";
const TAG_PAGE_LIMIT: usize = 1000;
/// How many manifests of an image index are searched for the chart.
const MANIFEST_LIMIT: usize = 32;

/// A manifest, or an image index.
#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Layer>>,
    manifests: Option<Vec<ListedManifest>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedManifest {
    digest: String,
    artifact_type: Option<String>,
    platform: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    annotations: Option<BTreeMap<String, String>>,
}

/// One repository of a registry.
pub struct Registry<'a> {
    http: &'a Http,
    access: &'a DownloadAccess,
    /// `<scheme>://<host>/v2/<repository>/`
    base: Url,
    repository: String,
    /// What followed the repository in the URL.
    tag: Option<String>,
    digest: Option<String>,
    /// What the registry last asked for.
    credential: Option<HeaderValue>,
}

impl<'a> Registry<'a> {
    pub fn new(http: &'a Http, access: &'a DownloadAccess, url: &Url) -> Result<Self, DownloadError> {
        let cut = |text: &str, at| {
            text.split_once(at).map_or((text.to_owned(), None), |(a, b)| (a.into(), Some(b.to_owned())))
        };
        let (path, digest) = cut(url.path(), '@');
        let (path, tag) = cut(&path, ':');
        let repository = path.split('/').filter(|step| !step.is_empty()).collect::<Vec<_>>().join("/");
        if repository.is_empty() || !repository.split('/').all(is_name) {
            return Err(DownloadError::Address("an oci:// URL must name a repository after its host".into()));
        }
        let host = url.host_str().map(|host| if host == "docker.io" { "registry-1.docker.io" } else { host });
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let scheme = if access.plain_http { "http" } else { "https" };
        let base = format!("{scheme}://{}{port}/v2/{repository}/", host.unwrap_or_default());
        let base = http::parse_url(&base, "the registry")?;
        Ok(Self { http, access, base, repository, tag, digest, credential: None })
    }

    pub async fn open_chart(mut self, version: &str, kept: &DownloadCache) -> Result<Arriving, DownloadError> {
        let version = version.trim();
        let mut reference = self.choose(version).await?;
        let may_lack_its_build = self.tag.is_none() && reference == version && !version.contains('_');
        let manifest = match self.manifest(&reference).await {
            Err(absent @ DownloadError::NotFound(_)) if may_lack_its_build => {
                reference = match self.newest(&VersionRequest::parse(version)?).await {
                    // A credential may be good for pulling but not for listing.
                    Err(error) if !matches!(error, DownloadError::Unreachable { .. }) => return Err(absent),
                    found => found?,
                };
                self.manifest(&reference).await?
            }
            manifest => manifest?,
        };
        let layer = self.chart_layer(manifest).await?;
        let layer =
            layer.ok_or_else(|| DownloadError::NotFound(format!("{} is no Helm chart", self.name(&reference))))?;
        self.open(&layer, None, kept).await
    }

    /// In an image index, a chart may share its tag with images.
    async fn chart_layer(&mut self, mut manifest: Manifest) -> Result<Option<Layer>, DownloadError> {
        let mut waiting = Vec::new();
        for _ in 0..MANIFEST_LIMIT {
            let mut layers = manifest.layers.take().into_iter().flatten();
            if let Some(layer) = layers.find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str())) {
                return Ok(Some(layer));
            }
            let listed = manifest.manifests.take().into_iter().flatten().rev();
            waiting.extend(listed.filter(|listed| Checksum::parse(&listed.digest).is_some()));
            // The likeliest comes last.
            waiting.sort_by_key(|listed| {
                (listed.artifact_type.as_deref() == Some(CHART_CONFIG), listed.platform.is_none())
            });
            waiting.drain(..waiting.len().saturating_sub(MANIFEST_LIMIT));
            let Some(next) = waiting.pop() else { break };
            match self.manifest(&next.digest).await {
                // A mirror may hold only some of them.
                Err(DownloadError::NotFound(_)) => {}
                found => manifest = found?,
            }
        }
        Ok(None)
    }

    pub async fn open_contents(mut self, name: &str, kept: &DownloadCache) -> Result<Arriving, DownloadError> {
        let is_ours = |layer: &Layer| {
            let id = layer.annotations.as_ref().and_then(|annotations| annotations.get("id"));
            layer.media_type == CONTENTS_LAYER && id.is_some_and(|id| id == name)
        };
        match self.manifest("latest").await?.layers.unwrap_or_default().as_slice() {
            [layer] if is_ours(layer) => self.open(layer, Some(Checksum::of_content(name)), kept).await,
            _ => Err(DownloadError::answer(
                &self.base,
                format!("expected one {CONTENTS_LAYER} layer with the id {name}"),
            )),
        }
    }

    /// The tag or digest to pull. A tag cannot hold `+`, so Helm writes `_`.
    async fn choose(&mut self, version: &str) -> Result<String, DownloadError> {
        if let Some(digest) = &self.digest {
            let malformed = || DownloadError::Address("the digest in the oci:// URL is malformed".into());
            return Checksum::parse(digest).map(|_| digest.clone()).ok_or_else(malformed);
        }
        let as_tag = version.replace('+', "_");
        match self.tag.as_ref().map(|tag| tag.replace('+', "_")) {
            Some(tag) if !is_name(&tag) => Err(DownloadError::Address("the tag in the oci:// URL is malformed".into())),
            Some(tag) if version.is_empty() || tag == as_tag => Ok(tag),
            Some(tag) => Err(DownloadError::Address(format!("the URL's tag {tag:?} is not helm.version {version:?}"))),
            None if version::is_exact(&version.replace('_', "+")) => Ok(as_tag),
            None => self.newest(&VersionRequest::parse(version)?).await,
        }
    }

    async fn newest(&mut self, wanted: &VersionRequest) -> Result<String, DownloadError> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut url, mut best) = (self.url("tags/list")?, None);
        for _ in 0..TAG_PAGE_LIMIT {
            let response = self.get(&url, "application/json").await?;
            let next = next_page(&response);
            let page: Page = Artifact::new(response, None)?.json().await?;
            let tags = page.tags.into_iter().flatten().filter(|tag| is_name(tag)).map(|tag| tag.replace('_', "+"));
            best = wanted.best_tag(best.into_iter().chain(tags));
            let Some(next) = next else {
                let absent = || DownloadError::NotFound(format!("{} has no tag that matches {wanted}", self.name("")));
                return best.map(|version| version.replace('+', "_")).ok_or_else(absent);
            };
            url = next;
        }
        Err(DownloadError::answer(&url, format!("more than {TAG_PAGE_LIMIT} pages of tags")))
    }

    async fn manifest(&mut self, reference: &str) -> Result<Manifest, DownloadError> {
        let url = self.url(&format!("manifests/{reference}"))?;
        let response = match self.get(&url, MANIFESTS).await {
            Err(DownloadError::NotFound(_)) => {
                Err(DownloadError::NotFound(format!("{} does not exist", self.name(reference))))
            }
            other => other,
        }?;
        Artifact::new(response, Checksum::parse(reference))?.json().await
    }

    async fn open(
        &mut self,
        layer: &Layer,
        also: Option<Checksum>,
        kept: &DownloadCache,
    ) -> Result<Arriving, DownloadError> {
        let checksum = Checksum::parse(&layer.digest);
        let checksum = checksum.ok_or_else(|| DownloadError::answer(&self.base, "a layer's digest is malformed"))?;
        let slot = kept.slot(&self.access.reach, &layer.digest, also.into_iter().chain([checksum]).collect()).await;
        let answer = self.send(&self.url(&format!("blobs/{}", layer.digest))?, &slot.headers()).await?;
        slot.receive(answer).await
    }

    async fn get(&mut self, url: &Url, accept: &'static str) -> Result<Response, DownloadError> {
        self.send(url, &http::accepting(accept)).await?.success()
    }

    /// Answers the registry's challenge, once. That of a server to which it redirects is not answered.
    async fn send(&mut self, url: &Url, headers: &HeaderMap) -> Result<HttpResponse, DownloadError> {
        let at_home = |url: &Url| http::shares_credentials(&self.base, url);
        let answer = self.http.get_with(url, self.credential.as_ref().filter(|_| at_home(url)), headers).await?;
        if answer.response.status() != StatusCode::UNAUTHORIZED || !at_home(url) || !at_home(answer.response.url()) {
            return Ok(answer);
        }
        let challenges = answer.response.headers().get_all(WWW_AUTHENTICATE);
        let bearer = challenges
            .iter()
            .filter_map(|header| header.to_str().ok())
            .find(|text| text.split_whitespace().next().is_some_and(|scheme| scheme.eq_ignore_ascii_case("bearer")));
        self.credential = match bearer {
            Some(challenge) => Some(self.token(challenge).await?),
            None => self.access.basic(),
        };
        if self.credential.is_none() {
            return Ok(answer);
        }
        self.http.get_with(url, self.credential.as_ref(), headers).await
    }

    /// The registry names the server that takes the password. Often it is another host.
    async fn token(&self, challenge: &str) -> Result<HeaderValue, DownloadError> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok());
        let mut url = realm.ok_or_else(|| DownloadError::answer(&self.base, "its challenge names no token server"))?;
        let credential = self.access.basic();
        if credential.is_some() && url.scheme() == "http" && !self.access.plain_http {
            return Err(DownloadError::answer(&self.base, "its token server would take the password without TLS"));
        }
        // A registry behind a proxy or a mirror may know the repository by another name.
        let usual = format!("repository:{}:pull", self.repository);
        let scopes = parameter(challenge, "scope").filter(|scopes| !scopes.trim().is_empty()).unwrap_or(&usual);
        url.query_pairs_mut()
            .extend_pairs(parameter(challenge, "service").map(|service| ("service", service)))
            .extend_pairs(scopes.split_whitespace().map(|scope| ("scope", scope)));
        let response = self.http.get(&url, credential.as_ref(), "application/json").await?.success()?;
        let grant: Grant = Artifact::new(response, None)?.json().await?;
        let token = [grant.token, grant.access_token].into_iter().flatten().find(|token| !token.is_empty());
        token
            .and_then(|token| access::authorization("Bearer", &token))
            .ok_or_else(|| DownloadError::answer(&url, "no token"))
    }

    fn url(&self, path: &str) -> Result<Url, DownloadError> {
        http::parse_url(&format!("{}{path}", self.base), "the registry")
    }

    fn name(&self, reference: &str) -> String {
        let separator = if reference.contains(':') {
            "@"
        } else if reference.is_empty() {
            ""
        } else {
            ":"
        };
        format!("oci://{}/{}{separator}{reference}", self.base.authority(), self.repository)
    }
}

/// Fit to be one step of a path.
fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.chars().all(|each| each.is_ascii_alphanumeric() || "._-".contains(each))
}

fn parameter<'a>(challenge: &'a str, key: &str) -> Option<&'a str> {
    static PAIR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]+))"#).ok());
    let mut pairs = PAIR.as_ref()?.captures_iter(challenge);
    let pair = pairs.find(|pair| pair.get(1).is_some_and(|name| name.as_str().eq_ignore_ascii_case(key)))?;
    pair.get(2).or(pair.get(3)).map(|value| value.as_str())
}

fn next_page(response: &Response) -> Option<Url> {
    let links = response.headers().get(LINK)?.to_str().ok()?;
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameter(parameters, "rel") == Some("next"))?;
    response.url().join(target).ok()
}
