//! What a guest shows of itself. Nothing here is trusted until it has been verified.

use std::time::SystemTime;

use crate::VerifyError;
use crate::x509::Crl;

/// AMD's certificates have less than 2 KiB.
pub(crate) const CERTIFICATE_BYTES_MAX: usize = 8 * 1024;
/// AMD's CRLs have less than 1 KiB.
const CRL_BYTES_MAX: usize = 64 * 1024;

/// A report, and what vouches for the key that signed it. It never carries a root.
#[derive(Clone, Debug)]
pub struct Evidence {
    /// The report, as the firmware wrote it.
    pub report: Vec<u8>,
    /// Its certificates.
    pub endorsements: Endorsements,
}

/// The certificates and the revocation list that go with a report, each in DER.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endorsements {
    /// The VCEK or VLEK, whose key signs reports.
    pub vek: Option<Vec<u8>>,
    /// The ASK or ASVK that signed it. Without one, the product's built-in ASK is used.
    pub intermediate: Option<Vec<u8>>,
    /// The product's list of revoked intermediates.
    pub crl: Option<Vec<u8>>,
}

impl Endorsements {
    /// Fills each part that is missing from `other`.
    #[doc(hidden)]
    pub fn or(self, other: Self) -> Self {
        Self {
            vek: self.vek.or(other.vek),
            intermediate: self.intermediate.or(other.intermediate),
            crl: self.crl.or(other.crl),
        }
    }

    /// When the CRL runs out, if there is one that parses. Its signature is **not verified**.
    #[doc(hidden)]
    pub fn crl_end(&self) -> Option<SystemTime> {
        let der = self.crl.as_ref().filter(|der| der.len() <= CRL_BYTES_MAX)?;
        Some(*Crl::parse(der).ok()?.validity().end())
    }

    /// Refuses a certificate of more than 8 KiB, or a CRL of more than 64 KiB.
    #[doc(hidden)]
    pub fn check_sizes(&self) -> Result<(), VerifyError> {
        for (part, der, bytes_max) in [
            ("VEK", &self.vek, CERTIFICATE_BYTES_MAX),
            ("intermediate", &self.intermediate, CERTIFICATE_BYTES_MAX),
            ("CRL", &self.crl, CRL_BYTES_MAX),
        ] {
            let bytes = der.as_ref().map_or(0, Vec::len);
            if bytes > bytes_max {
                let problem = format!("has {bytes} bytes, but may have {bytes_max} at most");
                return Err(VerifyError::Malformed { part, problem });
            }
        }
        Ok(())
    }
}
