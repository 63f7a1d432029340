"""The certificate that both ports present."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from chainslo_server.options import CannotStart


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path

    def pems(self) -> tuple[bytes, bytes]:
        return self.key.read_bytes(), self.certificate.read_bytes()


def check_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise CannotStart("--tls-cert and --tls-key go together.")

    def no_prompt() -> NoReturn:
        raise CannotStart(f"{key} is encrypted. Give a key that needs no passphrase.")

    tls = Tls(certificate, key)
    try:
        tls.pems()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, no_prompt)
    except ssl.SSLError:
        raise CannotStart(
            f"{certificate} and {key} are not a PEM certificate and its private key."
        ) from None
    except OSError as error:
        raise CannotStart(f"Cannot read {error.filename}: {error.strerror}.") from None
    return tls
