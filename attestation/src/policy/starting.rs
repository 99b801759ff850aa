//! The policy that an owner starts from.

use super::Policy;

impl Policy {
    /// The text of a commented policy that accepts `measurements` under the owner `host_data`.
    ///
    /// With `sim_root`, the name of a file that holds [`root_pem`](crate::simulator::root_pem), it
    /// trusts the simulator and not AMD. With no measurements it loads only once some are added.
    #[doc(hidden)]
    pub fn starting_text(
        host_data: &[u8; 32],
        measurements: &[[u8; 48]],
        sim_root: Option<&str>,
    ) -> String {
        let trust = match sim_root {
            Some(file) => format!(
                "# SIMULATED: anyone can forge the evidence that this accepts. For tests only.\n\
                 trust = \"simulated\"\n\
                 sim_root = {}",
                toml::Value::from(file)
            ),
            None => "# Only AMD's roots count. They are compiled in.\ntrust = \"amd\"".to_owned(),
        };
        let measurements: String = measurements
            .iter()
            .map(|measurement| format!("    \"{}\",\n", hex::encode(measurement)))
            .collect();
        let host_data = hex::encode(host_data);
        format!(
            r#"# A client sends nothing to a server that fails this policy. The file holds no
# secret, but whoever can change it chooses whom the client trusts.

{trust}

# The images that may run, from their manifests: one line for each image and VM shape.
measurements = [
{measurements}]

# The owner, as a hash of the owner's public key. Launch the guest with this value.
host_data = "{host_data}"

# Milan is left out, because a published attack forges its reports.
products = ["genoa", "turin"]

# The other keys, with their defaults. docs/attestation.md explains them.
# signers = ["vcek"]
# min_report_version = 3
# vmpl = 0
# allow_debug = false
# allow_smt = true
# require_alias_check = true
# require_ciphertext_hiding = false
# required_mitigations = 0
# crl = "require"
# crl_grace_days = 0

# The oldest firmware to accept. These levels are EXAMPLES: replace them with those in AMD's
# security bulletins, and raise them with each new one. A model's line overrides its product's.
[min_tcb]
genoa = {{ bootloader = 10, tee = 0, snp = 27, microcode = 84 }}
"genoa/a0" = {{ bootloader = 10, tee = 0, snp = 27, microcode = 27 }}
turin = {{ fmc = 1, bootloader = 1, tee = 1, snp = 4, microcode = 81 }}
"#
        )
    }
}
