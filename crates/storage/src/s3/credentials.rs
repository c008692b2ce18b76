//! The AWS credential chain, or a role that it assumes, in the form that `object_store` signs with.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_types::sdk_config::SharedHttpClient;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use owlake_base::{Error, Result, error};
use tokio::sync::Mutex;

use super::failure::root_cause;
use super::principal;

/// Credentials are renewed this long before they expire, so that none lapses between retries.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// Those without an expiry are read again too, since people rotate keys in their profiles.
const MAX_AGE: Duration = Duration::from_secs(900);
/// Even a failure is kept this long, so that the requests waiting for it do not each ask again.
const MIN_AGE: Duration = Duration::from_secs(2);
const STS_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(super) struct CredentialChain {
    source: Source,
    current: Mutex<Option<Lease>>,
}

#[derive(Debug)]
enum Source {
    Own(Region),
    Role { arn: String, assumed_by: Arc<CredentialChain>, config: Box<SdkConfig> },
}

#[derive(Debug)]
struct Lease {
    credential: Result<Arc<AwsCredential>>,
    principal: String,
    renew_at: Instant,
}

impl CredentialChain {
    pub fn new(region: Region) -> Self {
        Self { source: Source::Own(region), current: Mutex::default() }
    }

    /// Nothing is asked of STS until the credentials are first needed.
    pub fn assume(self: Arc<Self>, arn: &str, config: &SdkConfig) -> Arc<Self> {
        let source = Source::Role { arn: arn.to_owned(), assumed_by: self, config: Box::new(config.clone()) };
        Arc::new(Self { source, current: Mutex::default() })
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        let key = self.with_lease(|lease| lease.credential.clone()).await?;
        Ok(Credentials::new(&key.key_id, &key.secret_key, key.token.clone(), None, "chain"))
    }

    /// Whom the credentials stand for.
    pub async fn principal(&self) -> Result<String> {
        self.with_lease(|lease| lease.credential.clone().map(|_| lease.principal.clone())).await
    }

    async fn with_lease<T>(&self, read: impl FnOnce(&Lease) -> T) -> T {
        let mut current = self.current.lock().await;
        let lease = match current.take().filter(|lease| Instant::now() < lease.renew_at) {
            Some(lease) => lease,
            None => self.lease().await,
        };
        read(current.insert(lease))
    }

    async fn lease(&self) -> Lease {
        let loaded = match &self.source {
            Source::Own(region) => own_credentials(region).await.map_err(|cause| explain(&cause)),
            Source::Role { arn, assumed_by, config } => Box::pin(role_credentials(arn, assumed_by, config)).await,
        };
        match loaded {
            Ok((credentials, principal)) => {
                let remaining = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
                let age = credentials.expiry().map_or(MAX_AGE, |end| remaining(end).saturating_sub(RENEWAL_MARGIN));
                let credential = AwsCredential {
                    key_id: credentials.access_key_id().to_owned(),
                    secret_key: credentials.secret_access_key().to_owned(),
                    token: credentials.session_token().map(str::to_owned),
                };
                Lease {
                    credential: validate(credential),
                    principal,
                    renew_at: Instant::now() + age.clamp(MIN_AGE, MAX_AGE),
                }
            }
            Err(cause) => {
                Lease { credential: Err(cause), principal: String::new(), renew_at: Instant::now() + MIN_AGE }
            }
        }
    }
}

#[async_trait]
impl CredentialProvider for CredentialChain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let credential = self.with_lease(|lease| lease.credential.clone()).await;
        credential.map_err(|cause| object_store::Error::Generic { store: "S3", source: Box::new(cause) })
    }
}

async fn own_credentials(region: &Region) -> Result<(Credentials, String), CredentialsError> {
    // The chain starts with the environment too, but building it loads the system's TLS roots.
    if let Ok(credentials) = EnvironmentVariableCredentialsProvider::new().provide_credentials().await {
        let principal = principal::of_environment(&credentials);
        return Ok((credentials, principal));
    }
    let config = ProviderConfig::without_region()
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_http_client(http_client());
    let chain = DefaultCredentialsChain::builder().configure(config).region(region.clone()).build().await;
    let credentials = chain.provide_credentials().await?;
    let principal = principal::of_chain(&credentials).await;
    Ok((credentials, principal))
}

async fn role_credentials(
    arn: &str,
    assumed_by: &CredentialChain,
    config: &SdkConfig,
) -> Result<(Credentials, String)> {
    let config = config.to_builder().http_client(http_client()).build();
    let role = AssumeRoleProvider::builder(arn).session_name("owlake").configure(&config);
    let role = role.build_from_provider(assumed_by.credentials().await?).await;
    let refused = |cause: String| error!(PermissionDenied, "the role {arn} could not be assumed: {cause}");
    match tokio::time::timeout(STS_TIMEOUT, role.provide_credentials()).await {
        Ok(Ok(credentials)) => Ok((credentials, format!("role {arn}"))),
        Ok(Err(cause)) => Err(refused(root_cause(&cause).to_string())),
        Err(_) => Err(refused(format!("STS gave no answer in {} seconds", STS_TIMEOUT.as_secs()))),
    }
}

fn http_client() -> SharedHttpClient {
    aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https()
}

/// The signer panics on what cannot be a header, such as a key pasted with its line ending.
fn validate(credential: AwsCredential) -> Result<Arc<AwsCredential>> {
    if credential.token.iter().chain([&credential.key_id]).any(|text| text.contains(char::is_control)) {
        return Err(error!(PermissionDenied, "the AWS access key or session token holds a control character"));
    }
    Ok(Arc::new(credential))
}

fn explain(cause: &CredentialsError) -> Error {
    match cause {
        CredentialsError::CredentialsNotLoaded(_) => error!(PermissionDenied, "no AWS credentials were found")
            .with_hint("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.".to_owned()),
        _ => error!(PermissionDenied, "the AWS credentials could not be loaded: {}", root_cause(cause)),
    }
}
