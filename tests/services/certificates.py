"""Throwaway certificates for loopback servers and their clients, and a trust store for Java."""

import ssl
import warnings
from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12


@dataclass(frozen=True)
class Certificates:
    ca: Path
    server_key_and_cert: Path
    client_cert: Path
    client_key: Path


def issue_certificates(directory: Path) -> Certificates:
    files = Certificates(*(directory / name for name in ("ca.pem", "server.pem", "client.pem", "client.key")))
    authority = trustme.CA()
    server = authority.issue_cert("127.0.0.1", "localhost")
    client = authority.issue_cert("client.test", common_name="client")
    files.ca.write_bytes(authority.cert_pem.bytes())
    files.server_key_and_cert.write_bytes(_pkcs8_key(server) + server.cert_chain_pems[0].bytes())
    files.client_cert.write_bytes(client.cert_chain_pems[0].bytes())
    files.client_key.write_bytes(_pkcs8_key(client))
    return files


def system_trust_store() -> bytes | None:
    """The authorities that this system trusts, as a PKCS #12 store for Java, or None if Python cannot list them."""
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    if not authorities:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some old roots have a serial number of zero.
        certificates = [x509.load_der_x509_certificate(der) for der in authorities]
    entries = [pkcs12.PKCS12Certificate(cert, b"%d" % index) for index, cert in enumerate(certificates)]
    return pkcs12.serialize_java_truststore(entries, serialization.NoEncryption())


def _pkcs8_key(certificate: trustme.LeafCert) -> bytes:
    # Java reads no other form of PEM key.
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), password=None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
