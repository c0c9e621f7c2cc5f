//! Reads a component and its signature from a file or the web, up to a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use url::Url;

use super::signature::{self, SUFFIX};
use super::source::is_loopback;
use crate::model::{OrFailed, Problem, Result};

/// Compiling is not sandboxed, and its cost grows with the component.
const MAX_BYTES: u64 = 100 << 20;
const MAX_REDIRECTS: usize = 10;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
pub const USER_AGENT: &str = concat!("lectern/", env!("CARGO_PKG_VERSION"));

pub fn check_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    Err(Problem::invalid(format!("it is too large: the limit for a component is {} MiB", MAX_BYTES >> 20)))
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let reading = || format!("cannot read {}", path.display());
    let metadata = path.metadata().or_failed(reading)?;
    if !metadata.is_file() {
        return Err(Problem::invalid("it is not a file").hint("give the component itself, a .wasm file"));
    }
    check_size(metadata.len())?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)).or_failed(reading)?;
    Ok(bytes)
}

pub fn file_signature(component: &Path) -> Result<Option<String>> {
    let path = signature::beside(component);
    Ok(path.exists().then(|| read_file(&path)).transpose()?.map(text))
}

pub async fn read_url(url: &Url) -> Result<Vec<u8>> {
    get(url).await?.ok_or_else(|| Problem::failed(format!("the server has nothing at {url}")))
}

pub async fn url_signature(component: &Url) -> Result<Option<String>> {
    let mut url = component.clone();
    url.set_path(&format!("{}{SUFFIX}", component.path()));
    Ok(get(&url).await?.map(text))
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// None for a 404.
async fn get(url: &Url) -> Result<Option<Vec<u8>>> {
    let response = client(url)?.get(url.clone()).send().await.map_err(reqwest::Error::without_url);
    let response = response.or_failed(|| format!("cannot fetch {url}"))?;
    match response.status() {
        StatusCode::OK => check_size(response.content_length().unwrap_or(0))?,
        StatusCode::NOT_FOUND => return Ok(None),
        status => return Err(Problem::failed(format!("the server answered {status} for {url}"))),
    }
    collect(response.bytes_stream()).await.map(Some)
}

pub fn client(url: &Url) -> Result<Client> {
    let local = is_loopback(url);
    let redirects = Policy::custom(move |next| {
        if next.previous().len() > MAX_REDIRECTS {
            next.error("too many redirects")
        } else if next.previous().iter().all(|step| step.scheme() == "http") && is_loopback(next.url())
            || next.url().scheme() == "https"
        {
            next.follow()
        } else {
            next.error("it redirects to plain HTTP")
        }
    });
    let builder = Client::builder().user_agent(USER_AGENT).redirect(redirects);
    let builder = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    if local { builder.no_proxy() } else { builder }.build().or_failed(|| "cannot set up HTTPS".into())
}

pub async fn collect<E: Into<anyhow::Error>>(stream: impl Stream<Item = Result<Bytes, E>>) -> Result<Vec<u8>> {
    let (mut stream, mut bytes) = (pin!(stream), Vec::new());
    while let Some(piece) = stream.next().await {
        bytes.extend_from_slice(&piece.or_failed(|| "the download failed".into())?);
        check_size(bytes.len() as u64)?;
    }
    Ok(bytes)
}
