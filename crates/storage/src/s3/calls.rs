//! Single calls to other services, with S3's credentials and settings.

use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use owlake_base::{Result, error};

use super::failure::root_cause;
use super::service::{LazyService, configured_endpoint, is_region_name};
use crate::Role;

#[derive(Debug, Clone, Copy)]
pub struct AwsService {
    /// As in `AWS_ENDPOINT_URL_SNS`.
    pub id: &'static str,
    /// In its host's name and in signatures.
    pub name: &'static str,
    /// How long it may take to answer.
    pub patience: Duration,
}

/// By default, the process's own credentials in the configured region.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    pub region: Option<String>,
    pub role: Option<Role>,
}

#[derive(Debug, Clone)]
pub struct Post {
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Bytes,
}

impl LazyService {
    /// An error means that no answer came.
    pub(crate) async fn call(&self, to: AwsService, caller: &Caller, mut post: Post) -> Result<Answer> {
        let service = self.get().await?;
        let region =
            caller.region.as_deref().filter(|name| is_region_name(name)).unwrap_or(service.default_region.as_ref());
        let url = configured_endpoint(&service.config, to.id)?
            .map_or_else(|| format!("https://{}.{region}.amazonaws.com/", to.name), String::from);
        let unsigned =
            |cause: &dyn std::error::Error| error!(PermissionDenied, "Cannot sign a call to {}: {cause}", to.id);
        let identity =
            service.credentials(caller.role.as_ref()).credentials().await.map_err(|cause| unsigned(&cause))?.into();
        let parameters = SigningParams::builder().identity(&identity).region(region).name(to.name);
        let parameters = parameters
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(|it| unsigned(&it))?;
        let headers = post.headers.iter().map(|(name, value)| (*name, value.as_str()));
        let signed = SignableRequest::new("POST", &url, headers, SignableBody::Bytes(&post.body))
            .and_then(|request| sign(request, &parameters.into()))
            .map_err(|cause| unsigned(&cause))?;
        post.headers.extend(
            signed.into_parts().0.into_parts().0.into_iter().map(|header| (header.name(), header.value().to_owned())),
        );
        self.post(&url, post, to.patience)
            .await
            .map_err(|cause| error!(GenericInsufficientResources, "{} at {url}: {}", to.id, cause.message))
    }

    /// Its errors leave the URL out, since a webhook's is a secret.
    pub(crate) async fn post(&self, url: &str, post: Post, patience: Duration) -> Result<Answer> {
        let failed = |cause: reqwest::Error| {
            error!(GenericInsufficientResources, "no answer came: {}", root_cause(&cause.without_url()))
        };
        let request = self.get().await?.other_http().await.map_err(failed)?.post(url).timeout(patience).body(post.body);
        let reply = post
            .headers
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .send()
            .await
            .map_err(failed)?;
        Ok(Answer { status: reply.status().as_u16(), body: reply.bytes().await.map_err(failed)? })
    }
}
