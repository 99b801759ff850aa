//! Which certificates an `https://` daemon may present.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::ClientError;

/// Trusts the system's authorities, which are read at the first call.
pub(crate) fn system() -> TlsConnector {
    static SYSTEM: LazyLock<TlsConnector> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        // One that is unreadable matters only if the daemon's chain needs it, and then it shows.
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        connector(roots)
    });
    SYSTEM.clone()
}

/// Trusts only the certificates in a PEM file.
pub(crate) fn file(path: &Path) -> Result<TlsConnector, ClientError> {
    let read = || {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(&fs::read(path)?) {
            let certificate = certificate.map_err(io::Error::other)?;
            roots.add(certificate).map_err(io::Error::other)?;
        }
        if roots.is_empty() {
            return Err(io::Error::other("it holds no certificate"));
        }
        Ok(connector(roots))
    };
    let path = path.to_owned();
    read().map_err(|cause| ClientError::BadCaFile { path, cause })
}

/// What usually mends a failed handshake.
pub(crate) fn remedy(error: &io::Error) -> &'static str {
    use CertificateError::{BadSignature, NotValidForNameContext, Other, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(fault)) => match fault {
            UnknownIssuer | BadSignature => {
                "if a private authority issued it, name that one's certificate in SOTTOVEC_CA_FILE"
            }
            NotValidForNameContext { .. } => "put a name that the certificate has in the URL",
            // `openssl req -x509` makes an authority's certificate unless told otherwise.
            Other(_) => "give the daemon a server's certificate, with basicConstraints=CA:FALSE",
            _ => "check this machine's clock, and renew the daemon's certificate",
        },
        _ => "if the daemon was started without --tls-cert, start the URL with http://",
    }
}

fn connector(roots: RootCertStore) -> TlsConnector {
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    Arc::new(config).into()
}
