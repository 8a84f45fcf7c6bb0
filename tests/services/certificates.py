"""A throwaway certificate authority, with one certificate for a loopback server and one for its client."""

from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization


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


def _pkcs8_key(certificate: trustme.LeafCert) -> bytes:
    # Java reads no other form of PEM key.
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), password=None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
