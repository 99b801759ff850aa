//! Checks 18 to 27: the policy accepts what an authentic report says.

use crate::report::layout::{guest_policy, platform_info};
use crate::text::{list, quoted};
use crate::{Claims, Policy, VerifyError};

pub(super) fn appraise(claims: &Claims, policy: &Policy) -> Result<(), VerifyError> {
    check_origin(claims, policy)?;
    check_launch(claims, policy)?;
    check_firmware(claims, policy)?;
    check_platform(claims, policy)?;
    check_identity(claims, policy)
}

/// Checks 18 and 19.
fn check_origin(claims: &Claims, policy: &Policy) -> Result<(), VerifyError> {
    if !policy.products.contains(&claims.product) {
        return Err(VerifyError::ProductNotAllowed {
            found: claims.product,
            allowed: policy.products.clone(),
        });
    }
    if !policy.signers.contains(&claims.signer) {
        return Err(VerifyError::SignerNotAllowed {
            found: format!("a {}", claims.signer),
            key: "signers",
            allowed: list(&policy.signers),
        });
    }
    if let Some(provider) = &claims.provider
        && !policy.vlek_providers.contains(provider)
    {
        return Err(VerifyError::SignerNotAllowed {
            found: format!("the VLEK of {}", quoted(provider)),
            key: "vlek_providers",
            allowed: list(policy.vlek_providers.iter().map(|name| quoted(name))),
        });
    }
    if claims.version < policy.min_report_version {
        return Err(VerifyError::ReportTooOld {
            found: claims.version,
            minimum: policy.min_report_version,
        });
    }
    Ok(())
}

/// Checks 20 to 22. The host chooses these at launch, and the measurement does not cover them.
fn check_launch(claims: &Claims, policy: &Policy) -> Result<(), VerifyError> {
    let bits = claims.guest_policy;
    if claims.debug_allowed && !policy.allow_debug {
        return Err(VerifyError::DebugAllowed { guest_policy: bits });
    }
    let refuse = |problem| {
        Err(VerifyError::GuestPolicyNotAllowed {
            guest_policy: bits,
            problem,
        })
    };
    if bits & guest_policy::MIGRATION_AGENT_ALLOWED != 0 {
        return refuse("bit 18, which lets a migration agent export the guest, must be clear");
    }
    if bits & guest_policy::ALWAYS_ONE == 0 {
        return refuse("bit 17 must be set");
    }
    if bits & guest_policy::UNKNOWN != 0 {
        return refuse(
            "bits 26 to 63, which may grant what this build does not know, must be clear",
        );
    }
    // The host can ask for a report too, with data of its choice. Only the VMPL tells it apart.
    if claims.vmpl != policy.vmpl {
        return Err(VerifyError::VmplMismatch {
            found: claims.vmpl,
            wanted: policy.vmpl,
        });
    }
    Ok(())
}

/// Checks 23 and 24. Firmware that was weak at launch may have leaked the guest's keys since.
fn check_firmware(claims: &Claims, policy: &Policy) -> Result<(), VerifyError> {
    for (field, found) in [
        ("reported_tcb", claims.reported_tcb),
        ("committed_tcb", claims.committed_tcb),
        ("launch_tcb", claims.launch_tcb),
        ("current_tcb", claims.current_tcb),
    ] {
        for minimum in policy.min_tcb.applying_to(claims.product, claims.cpu) {
            if let Some(level) = found.first_below(minimum) {
                return Err(VerifyError::TcbTooLow {
                    field,
                    level,
                    found,
                    minimum,
                });
            }
        }
    }
    let required = policy.required_mitigations;
    for (field, found) in [
        ("launch_mitigations", claims.launch_mitigations),
        ("current_mitigations", claims.current_mitigations),
    ] {
        if found & required != required {
            return Err(VerifyError::MitigationMissing {
                field,
                found,
                required,
            });
        }
    }
    Ok(())
}

/// Check 25.
fn check_platform(claims: &Claims, policy: &Policy) -> Result<(), VerifyError> {
    let platform_has = |bit| claims.platform_info & bit != 0;
    let refuse = |found, setting, remedy| {
        Err(VerifyError::PlatformNotAllowed {
            found,
            setting,
            remedy,
        })
    };
    if !policy.allow_smt && claims.guest_policy & guest_policy::SMT_ALLOWED != 0 {
        return refuse(
            "guest_policy allows SMT (bit 16)",
            "allow_smt = false",
            "launch the guest with that bit clear",
        );
    }
    if !policy.allow_smt && platform_has(platform_info::SMT_ON) {
        return refuse(
            "platform_info says that SMT is on (bit 0)",
            "allow_smt = false",
            "turn SMT off in the host's BIOS",
        );
    }
    if policy.require_alias_check && !platform_has(platform_info::ALIAS_CHECK_DONE) {
        return refuse(
            "platform_info lacks the check for aliased memory (bit 5)",
            "require_alias_check = true",
            "update the host's firmware as AMD-SB-3015 says",
        );
    }
    if policy.require_ciphertext_hiding && !platform_has(platform_info::CIPHERTEXT_HIDING) {
        return refuse(
            "platform_info lacks ciphertext hiding (bit 4)",
            "require_ciphertext_hiding = true",
            "turn it on in the host",
        );
    }
    Ok(())
}

/// Checks 26 and 27.
fn check_identity(claims: &Claims, policy: &Policy) -> Result<(), VerifyError> {
    if !policy.measurements.contains(&claims.measurement) {
        return Err(VerifyError::MeasurementMismatch {
            found: hex::encode(claims.measurement),
            allowed: policy.measurements.iter().map(hex::encode).collect(),
        });
    }
    let wanted = match &policy.init_data[..] {
        [] => std::slice::from_ref(&policy.host_data),
        digests => digests,
    };
    if !wanted.contains(&claims.host_data) {
        return Err(VerifyError::HostDataMismatch {
            found: hex::encode(claims.host_data),
            wanted: Vec::from_iter(wanted.iter().map(hex::encode)).join(" or "),
        });
    }
    Ok(())
}
