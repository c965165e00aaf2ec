//! Reads the certificates of a `ca_file`.

use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::expand::Expander;
use super::file;

/// Reads the certificates that a `ca_file` names.
pub(super) fn certificates(
    ca_file: &Option<String>,
    expander: Expander,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let Some(path) = expander.expand_unless_blank(ca_file)? else {
        return Ok(Vec::new());
    };
    read_certificates(Path::new(&path)).map_err(|why| format!("ca_file: {why}"))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = file::read(path)?;
    let unusable = || {
        format!(
            "{} holds no certificate in PEM form, or a damaged one",
            path.display()
        )
    };
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.map_err(|_| unusable())?;
    let (_, damaged) = RootCertStore::empty().add_parsable_certificates(found.clone());
    if found.is_empty() || damaged > 0 {
        return Err(unusable());
    }
    Ok(found)
}
