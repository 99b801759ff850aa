//! The processor generations, and the versions of their firmware.

use std::fmt;
use std::str::FromStr;

/// A generation of EPYC processors. Each has its own root certificate.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Product {
    /// The third generation.
    Milan,
    /// The fourth generation, with Siena.
    Genoa,
    /// The fifth generation.
    Turin,
}

impl Product {
    pub(crate) const ALL: [Self; 3] = [Self::Milan, Self::Genoa, Self::Turin];

    /// How much of a report's `chip_id` names the chip. The rest is zeros.
    #[doc(hidden)]
    pub fn hardware_id_bytes(self) -> usize {
        match self {
            Self::Milan | Self::Genoa => 64,
            Self::Turin => 8,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Milan => "Milan",
            Self::Genoa => "Genoa",
            Self::Turin => "Turin",
        }
    }

    /// The family that CPUID gives for this product.
    pub(crate) fn family(self) -> u8 {
        match self {
            Self::Milan | Self::Genoa => 0x19,
            Self::Turin => 0x1A,
        }
    }

    pub(crate) fn has_model(self, model: u8) -> bool {
        match self {
            Self::Milan => matches!(model, 0x00..=0x0F),
            Self::Genoa => matches!(model, 0x10..=0x1F | 0xA0..=0xAF),
            Self::Turin => matches!(model, 0x00..=0x11),
        }
    }

    /// Whether its TCB has a level for the FMC, which also moves the other levels.
    pub(crate) fn has_fmc(self) -> bool {
        self == Self::Turin
    }

    /// The common name of the intermediate that issues this product's keys of one kind.
    pub(crate) fn intermediate_name(self, signer: Signer) -> String {
        match signer {
            Signer::Vcek => format!("SEV-{self}"),
            Signer::Vlek => format!("SEV-VLEK-{self}"),
        }
    }
}

/// The name as AMD writes it in certificates and URLs, such as `Genoa`.
impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes the name in any case.
impl FromStr for Product {
    type Err = UnknownProduct;

    fn from_str(name: &str) -> Result<Self, UnknownProduct> {
        Self::ALL
            .into_iter()
            .find(|product| product.name().eq_ignore_ascii_case(name))
            .ok_or(UnknownProduct)
    }
}

/// A name that is not a [`Product`].
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("no such product is known; use milan, genoa or turin")]
#[non_exhaustive]
pub struct UnknownProduct;

/// The kind of key that signs a report. "VEK" stands for either.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Signer {
    /// A key of one chip at one TCB.
    Vcek,
    /// A key that AMD issues to a cloud provider for one TCB.
    Vlek,
}

impl Signer {
    pub(crate) const ALL: [Self; 2] = [Self::Vcek, Self::Vlek];
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Vcek => "VCEK",
            Self::Vlek => "VLEK",
        })
    }
}

/// What CPUID says of a processor.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Cpu {
    /// The base and extended family, added.
    pub family: u8,
    /// The base and extended model, joined.
    pub model: u8,
    /// The revision of that model.
    pub stepping: u8,
}

impl Cpu {
    pub(crate) fn product(self) -> Option<Product> {
        Product::ALL
            .into_iter()
            .find(|product| product.family() == self.family && product.has_model(self.model))
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "family {:#04x}, model {:#04x}, stepping {}",
            self.family, self.model, self.stepping
        )
    }
}

/// The security patch level of each part of the trusted computing base.
///
/// It has no `Ord`: a newer microcode does not make up for an older bootloader.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Tcb {
    /// The secure processor's first mutable code. Only Turin has it.
    pub fmc: Option<u8>,
    /// The secure processor's bootloader.
    pub bootloader: u8,
    /// The secure processor's operating system.
    pub tee: u8,
    /// The SNP firmware.
    pub snp: u8,
    /// The lowest microcode among the cores.
    pub microcode: u8,
}

impl Tcb {
    pub(crate) fn from_bytes(bytes: [u8; 8], product: Product) -> Self {
        let (fmc, [bootloader, tee, snp]) = if product.has_fmc() {
            (Some(bytes[0]), [bytes[1], bytes[2], bytes[3]])
        } else {
            (None, [bytes[0], bytes[1], bytes[6]])
        };
        Self {
            fmc,
            bootloader,
            tee,
            snp,
            microcode: bytes[7],
        }
    }

    pub(crate) fn to_bytes(self, product: Product) -> [u8; 8] {
        let Self {
            fmc,
            bootloader,
            tee,
            snp,
            microcode,
        } = self;
        if product.has_fmc() {
            [fmc.unwrap_or(0), bootloader, tee, snp, 0, 0, 0, microcode]
        } else {
            [bootloader, tee, 0, 0, 0, 0, snp, microcode]
        }
    }

    /// The name of the first level that falls short of its minimum.
    pub(crate) fn first_below(self, minimum: Self) -> Option<&'static str> {
        [
            ("fmc", self.fmc < minimum.fmc),
            ("bootloader", self.bootloader < minimum.bootloader),
            ("tee", self.tee < minimum.tee),
            ("snp", self.snp < minimum.snp),
            ("microcode", self.microcode < minimum.microcode),
        ]
        .into_iter()
        .find_map(|(level, is_below)| is_below.then_some(level))
    }
}

impl fmt::Display for Tcb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(fmc) = self.fmc {
            write!(f, "fmc={fmc} ")?;
        }
        write!(
            f,
            "bootloader={} tee={} snp={} microcode={}",
            self.bootloader, self.tee, self.snp, self.microcode
        )
    }
}
