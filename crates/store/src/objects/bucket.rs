//! The client of one S3 bucket, and the meaning of its errors.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::client::SpawnedReqwestConnector;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use crate::error::{Error, Refusal, Result};
use crate::fleet::Fleet;
use crate::fleet::client::{describe_with_causes, runtime};

#[derive(Clone)]
pub struct Bucket {
    /// `s3://NAME`.
    pub url: String,
    pub client: Arc<dyn ObjectStore>,
}

impl Bucket {
    /// The bucket that holds the fleet's hot tables.
    pub fn for_tables(fleet: &Fleet) -> Result<Self> {
        Self::new(fleet, &fleet.objects.bucket)
    }

    pub(super) fn new(fleet: &Fleet, name: &str) -> Result<Self> {
        // Retry only briefly. A sender is waiting for the write, and will retry by itself.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_retry(retry)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "120s")
            .with_http_connector(SpawnedReqwestConnector::new(runtime().handle().clone()));
        // A bucket with Object Lock refuses an object that comes without a checksum.
        if fleet.checksums.unwrap_or(true) {
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }
        if let Some(region) = &fleet.region {
            builder = builder.with_region(region);
        }
        if let Some(endpoint) = &fleet.endpoint {
            builder = with_endpoint(builder, endpoint)?;
        }
        let url = format!("s3://{name}");
        match builder.build() {
            Ok(client) => Ok(Self {
                url,
                client: Arc::new(client),
            }),
            Err(error) => Err(Refusal::ServiceMisconfigured {
                service: url,
                reason: error.to_string(),
            }
            .into()),
        }
    }

    /// Converts the client's error about the object at `path`.
    pub(super) fn convert_error(&self, path: &Path, error: object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

        // The client passes on S3's XML answer only as text, inside its own message.
        let description = describe_with_causes(&error);
        let code = xml_text(&description, "<Code>");
        let permanent = |reason: String| Error::Service {
            service: self.url.clone(),
            reason,
            is_permanent: true,
        };
        let temporary = |reason: String| Error::Service {
            service: self.url.clone(),
            reason,
            is_permanent: false,
        };
        match (error, code) {
            (_, "NoSuchBucket") => permanent("there is no such bucket; make it first".into()),
            (PermissionDenied { .. } | Unauthenticated { .. }, _) | (_, "AccessDenied") => {
                permanent(format!(
                    "it refused the credentials ({code}); check AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, and that they may list, read, write and delete there"
                ))
            }
            (_, "InvalidRange") => Error::damaged(path, "it is cut short"),
            (NotFound { .. }, _) => Error::damaged(
                path,
                "it is missing, unless it was replaced during this read",
            ),
            // The outer errors repeat the object's key and the client's settings, which help nobody.
            (error, "") => temporary(root_cause(&error).to_string()),
            (_, code) => temporary(format!(
                "it answered {code}: {}",
                xml_text(&description, "<Message>")
            )),
        }
    }
}

fn with_endpoint(builder: AmazonS3Builder, endpoint: &str) -> Result<AmazonS3Builder> {
    let is_plain_http = endpoint.starts_with("http://");
    if !is_plain_http && !endpoint.starts_with("https://") {
        return Err(Refusal::EndpointScheme.into());
    }
    // Without credentials the client would ask Amazon's metadata service for some.
    if builder
        .get_config_value(&AmazonS3ConfigKey::AccessKeyId)
        .is_none()
    {
        return Err(Refusal::NoCredentials {
            endpoint: endpoint.into(),
        }
        .into());
    }
    // The client has two settings for an endpoint. This one takes precedence, so an environment
    // variable cannot redirect the store.
    Ok(builder
        .with_config(
            AmazonS3ConfigKey::S3Endpoint,
            endpoint.trim_end_matches('/'),
        )
        .with_allow_http(is_plain_http))
}

/// The text that follows an opening tag, or nothing.
fn xml_text<'a>(xml: &'a str, tag: &str) -> &'a str {
    let Some((_, rest)) = xml.split_once(tag) else {
        return "";
    };
    rest.split_once('<').map_or("", |(text, _)| text)
}

fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    error.source().map_or(error, root_cause)
}
