//! TLS for the runners that serve `wss://` and the clients that connect to it.

use std::{
    io,
    path::Path,
    sync::{Arc, LazyLock},
};

use color_eyre::eyre::{Result, eyre};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig,
    SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client::TlsStream};

use crate::{socket::Stream, text};

type Certificate = CertificateDer<'static>;

static SYSTEM_ROOTS: LazyLock<Vec<Certificate>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

pub enum ConnectError {
    /// The certificate or the protocol was rejected, so trying again will not help.
    Refused(String),
    /// The connection was lost during the handshake, so another try may succeed.
    Broken(String),
}

/// The advice in error messages, which differs between a runner and a rosbridge.
#[derive(Clone, Copy)]
pub struct ErrorAdvice {
    /// The command-line flag that supplies a certificate to trust.
    pub ca_flag: &'static str,
    /// What to suggest when the server may not be using TLS at all.
    pub if_plain: &'static str,
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds quickly on a robot"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn certificates(path: &Path) -> Result<Vec<Certificate>> {
    let text = text::read_small_file(path)?;
    match Certificate::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(eyre!("{} holds no whole PEM certificate (BEGIN CERTIFICATE)", path.display())),
    }
}

pub fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain = certificates(certificate)?;
    let text = text::read_small_file(key)?;
    let (certificate, key) = (certificate.display(), key.display());
    let secret = PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| eyre!("{key} holds no unencrypted PEM private key (BEGIN PRIVATE KEY)"))?;
    let builder = ServerConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions();
    match builder.and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret)) {
        Ok(config) => Ok(Arc::new(config).into()),
        Err(Error::InconsistentKeys(_)) => Err(eyre!("{key} is not the key of {certificate}")),
        Err(error) => Err(eyre!("cannot use {certificate} with {key}: {error}")),
    }
}

/// Performs the client's handshake. It trusts the certificates in `ca`, or else the system's.
pub async fn connect<S: Stream>(
    stream: S,
    host: &str,
    ca: Option<&Path>,
    advice: ErrorAdvice,
) -> Result<TlsStream<S>, ConnectError> {
    let trusted = ca.map_or_else(|| Ok(SYSTEM_ROOTS.clone()), certificates);
    let verifier = trusted
        .and_then(|trusted| Verifier::new(trusted, advice.ca_flag))
        .map_err(|error| ConnectError::Refused(format!("{error:#}")))?;
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| ConnectError::Refused(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    let name = ServerName::try_from(host.to_owned());
    let name = name.map_err(|_| ConnectError::Refused(format!("`{host}` is not a host name")))?;
    let connector = TlsConnector::from(Arc::new(config));
    connector.connect(name, stream).await.map_err(|error| explain(error, advice))
}

fn explain(error: io::Error, ErrorAdvice { ca_flag, if_plain }: ErrorAdvice) -> ConnectError {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::InvalidCertificate(cause)) => ConnectError::Refused(match cause {
            CertificateError::UnknownIssuer
            | CertificateError::BadSignature
            | CertificateError::Other(_) => format!(
                "its certificate is not trusted: give that certificate, or its issuer's, with {ca_flag}"
            ),
            CertificateError::NotValidForNameContext { expected, presented } => {
                // rustls gives each as `DnsName("amr-7")` or `IpAddress(10.0.0.7)`.
                let names = presented.iter().filter_map(|name| name.split(['(', ')']).nth(1));
                let names = Vec::from_iter(names.map(|name| name.trim_matches('"')));
                format!(
                    "its certificate is for {}, not {}: dial a name that it has, or make one with \
                     this in its subjectAltName",
                    if names.is_empty() { "no name".into() } else { names.join(", ") },
                    expected.to_str()
                )
            }
            _ => format!("its certificate is not valid: {cause}"),
        }),
        Some(cause) => ConnectError::Refused(format!("TLS failed ({cause}): {if_plain}")),
        None => ConnectError::Broken(format!("it hung up during the TLS handshake: {if_plain}")),
    }
}

/// Applies the standard checks, with one exception. `openssl req -x509` marks a self-signed
/// certificate as a CA, and webpki rejects a CA certificate as a server's own. This verifier
/// accepts such a certificate if it is exactly one of those trusted.
#[derive(Debug)]
struct Verifier {
    standard: Arc<WebPkiServerVerifier>,
    trusted: Vec<Certificate>,
}

impl Verifier {
    fn new(trusted: Vec<Certificate>, ca_flag: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let standard =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let standard = standard.map_err(|_| {
            eyre!("there is no usable certificate to trust: give one with {ca_flag}")
        })?;
        Ok(Self { standard, trusted })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.standard.verify_server_cert(own, intermediates, name, ocsp, now) {
            // webpki checks the dates before it rejects a CA, so only the name is left to check.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.trusted.contains(own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
