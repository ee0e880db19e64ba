//! Asks Prometheus for the result of one expression.

use std::time::Duration;

use reqwest::Client;
pub use reqwest::Url;
use serde_json::Value;

use crate::api::object::Object;
use crate::api::secret;
use crate::cluster::downstream::Downstream;
use crate::cluster::kubeconfig::proxy_ca_bundle;
use crate::cluster::resource::Kind;
use crate::upstream::download::{self, DownloadAccess};

/// The bundle's corrections wait meanwhile.
const DEADLINE: Duration = Duration::from_secs(5);
/// A longer answer cannot be an empty one, so the rest is not read.
const MAX_ANSWER: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct PrometheusAccess {
    pub url: Option<Url>,
    /// In the agent's namespace, with the keys `token` and `ca.crt`.
    pub secret: Option<String>,
}

/// It takes no login, since the URL is no secret.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("it must be an http or https URL")?;
    if url.password().is_some() {
        Err("put a token into --prometheus-secret, and no login into the URL")
    } else {
        Ok(url)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryResult {
    Empty,
    /// With the value of the first.
    Series(String),
    /// The server does not take the expression, for this reason.
    Rejected(String),
}

pub struct Prometheus {
    client: Client,
    url: Url,
    token: Option<String>,
}

impl Prometheus {
    /// The Secret is read each time, so that a token can be rotated.
    pub async fn connect(access: &PrometheusAccess, cluster: &Downstream) -> Result<Self, String> {
        let mut url = access.url.clone().ok_or("MOORING_PROMETHEUS_URL is not set")?;
        url.path_segments_mut().map_err(|()| "its URL has no path")?.pop_if_empty().extend(["api", "v1", "query"]);
        let mut data = secret::Data::new();
        if let Some(name) = &access.secret {
            let found = cluster.get(&Kind::secrets().one(cluster.agent_namespace(), name)).await;
            data = secret::data(&found.map_err(|error| format!("cannot read the Secret {name}: {error}"))?);
        }
        let roots = [proxy_ca_bundle(), b"\n".to_vec(), data.remove("ca.crt").unwrap_or_default()].concat();
        let client =
            download::client(&DownloadAccess::default().with_extra_roots(&roots)).map_err(|error| error.to_string())?;
        let token = data.get("token").map(|token| String::from_utf8_lossy(token).trim().to_owned());
        Ok(Self { client, url, token })
    }

    /// An error says nothing about the expression, and holds no part of the URL.
    pub async fn query(&self, expression: &str) -> Result<QueryResult, String> {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("query", expression);
        let mut request = self.client.get(url).timeout(DEADLINE);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let (mut response, mut body) = (request.send().await.map_err(download::root_cause)?, Vec::new());
        while body.len() <= MAX_ANSWER
            && let Some(chunk) = response.chunk().await.map_err(download::root_cause)?
        {
            body.extend(chunk);
        }
        read(response.status().as_u16(), &body)
    }
}

fn read(code: u16, body: &[u8]) -> Result<QueryResult, String> {
    if body.len() > MAX_ANSWER && body.starts_with(br#"{"status":"success""#) {
        return Ok(QueryResult::Series("very many series".into()));
    }
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    match (answer.text("/status"), answer["data"]["result"].as_array().map(Vec::as_slice)) {
        ("success", Some([])) => Ok(QueryResult::Empty),
        // A scalar is a time and a value.
        ("success", Some([Value::Number(_), value])) => Ok(QueryResult::Series(value.as_str().unwrap_or("?").into())),
        ("success", Some([first, ..])) => Ok(QueryResult::Series(first["value"][1].as_str().unwrap_or("?").into())),
        ("error", _) if answer["errorType"] == "bad_data" => Ok(QueryResult::Rejected(answer.text("/error").into())),
        ("error", _) => Err(answer.text("/error").into()),
        _ => Err(format!("it answers {code}, and not as Prometheus does")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_of_prometheus_about_the_expression_counts() {
        let result =
            |result: &str| read(200, format!(r#"{{"status":"success","data":{{"result":{result}}}}}"#).as_bytes());
        assert_eq!(result("[]"), Ok(QueryResult::Empty));
        assert_eq!(result(r#"[{"value":[1,"7"]}]"#), Ok(QueryResult::Series("7".into())));
        assert_eq!(result(r#"[1,"0"]"#), Ok(QueryResult::Series("0".into())));
        assert!(result("null").is_err() && read(400, b"<html>").is_err() && read(200, b"{}").is_err());
        assert!(read(503, br#"{"status":"error","errorType":"timeout","error":"late"}"#).is_err());
    }
}
